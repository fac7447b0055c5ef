package reins

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/reins/reins/internal/engine"
)

// The headers that Middleware reads.
const (
	RunHeader            = "Reins-Run"
	IdempotencyKeyHeader = "Idempotency-Key"
)

// SetHeaders marks a request, made inside a step, with its run and idempotency key.
func SetHeaders(ctx context.Context, header http.Header) {
	tenant, id := engine.Identity(ctx)
	header.Set(RunHeader, url.PathEscape(tenant)+"/"+url.PathEscape(id))
	header.Set(IdempotencyKeyHeader, IdempotencyKey(ctx))
}

// Middleware takes from the limit before each request reaches next. amount says
// what a request is for, and may be nil if only calls are counted; if it reads
// the body it must put it back. A request past the limit gets 403, one without
// the two headers or with a bad amount 400, and any 503 while the journal is away.
func (l *ToolLimit) Middleware(amount func(*http.Request) (int64, error), next http.Handler) http.Handler {
	if amount == nil && (l.config.PerRun.Amount > 0 || l.config.PerDay.Amount > 0) {
		amount = func(*http.Request) (int64, error) {
			return 0, errors.New("the limit caps an amount, and its middleware was given no way to read one")
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		use := ToolUse{Run: r.Header.Get(RunHeader), Key: r.Header.Get(IdempotencyKeyHeader)}
		var err error
		if amount != nil {
			if use.Amount, err = amount(r); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
		}
		switch err = l.Take(r.Context(), use); {
		case err == nil:
			next.ServeHTTP(w, r)
		case errors.Is(err, ErrToolLimit):
			http.Error(w, err.Error(), http.StatusForbidden)
		case errors.Is(err, errBadUse):
			http.Error(w, err.Error()+" (from the headers "+RunHeader+" and "+IdempotencyKeyHeader+")", http.StatusBadRequest)
		default:
			l.store.Logger.Warn("A tool's limit cannot be checked, so the call is refused.", "limit", l.config.Name, "error", err)
			http.Error(w, "the tool's limit cannot be checked now", http.StatusServiceUnavailable)
		}
	})
}
