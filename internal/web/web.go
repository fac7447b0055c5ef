// Package web is the operators' HTTP API and web page.
//
// The page is a static shell whose script holds the token, fetches views that
// the server renders, and posts to the same API that outside systems use. There
// is no cookie, so a browser sends the token to no other site or port.
package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/internal/server"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Site serves one journal.
type Site struct {
	store *journal.Store
	index *index.View
	trees *trees
}

// Mount adds the API and the page to a server. They answer once Run is called.
func Mount(s *server.Server, store *journal.Store) *Site {
	site := &Site{store: store, index: index.NewView(store), trees: newTrees(store)}
	site.mountAPI(s)
	site.mountActions(s)
	site.mountPages(s)
	return site
}

// Run keeps what the Site holds in memory up to date, until ctx ends.
func (s *Site) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { s.index.Run(ctx) })
	tasks.Go(func() { s.trees.expire(ctx) })
	// A busy tenant's ledger takes a while to read the first time. If this fails, the fleet's page tries again.
	tasks.Go(func() { _, _ = operator.Operator{Store: s.store}.Tenants(ctx) })
	tasks.Wait()
}

// operator acts in the name of the request's token.
func (s *Site) operator(r *http.Request, tenant string) operator.Operator {
	return operator.Operator{Store: s.store, Name: server.Caller(r).Name, Tenant: tenant}
}

// payloadSize is how much of a payload is sent unless the request says whole=1.
const payloadSize = 64 << 10

var errMayNotReveal = errors.New("a read-only token may not reveal secrets")

// reportOptions reads how much of a run's payloads a request wants to see.
func (s *Site) reportOptions(r *http.Request) (report.Options, error) {
	q := r.URL.Query()
	o := report.Options{Fleet: s.store.Fleet(), Now: s.store.Now(), PayloadSize: payloadSize, Reveal: isSet(q.Get("reveal"))}
	if isSet(q.Get("whole")) {
		o.PayloadSize = schemas.MaxPayload
	}
	if o.Reveal && server.Caller(r).ReadOnly {
		return o, errMayNotReveal
	}
	return o, nil
}

func isSet(value string) bool {
	set, _ := strconv.ParseBool(value) // anything else is false
	return set
}

// badRequest is a request that cannot be understood.
type badRequest struct{ error }

func (e badRequest) Unwrap() error { return e.error }

func badRequestf(format string, args ...any) error { return badRequest{fmt.Errorf(format, args...)} }

// number reads a parameter that is a whole number from 0 to most.
func number(r *http.Request, name string, fallback, most int) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > most {
		return 0, badRequestf("%s must be a whole number from 0 to %d", name, most)
	}
	return n, nil
}

// window returns up to size items, from an offset that may lie past the end.
func window[T any](items []T, from, size int) []T {
	items = items[min(from, len(items)):]
	return items[:min(size, len(items))]
}

func statusOf(err error) int {
	for _, known := range []struct {
		err    error
		status int
	}{
		{errMayNotReveal, http.StatusForbidden},
		{journal.ErrNoRun, http.StatusNotFound},
		{operator.ErrAnswered, http.StatusConflict},
		{operator.ErrEnded, http.StatusConflict},
		{engine.ErrRemoved, http.StatusGone},
		{journal.ErrFull, http.StatusInsufficientStorage},
		{journal.ErrUnavailable, http.StatusServiceUnavailable},
		{journal.ErrClosed, http.StatusServiceUnavailable},
		{context.DeadlineExceeded, http.StatusServiceUnavailable},
	} {
		if errors.Is(err, known.err) {
			return known.status
		}
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge
	case errors.As(err, new(badRequest)):
		return http.StatusBadRequest
	case errors.As(err, new(*replay.DamageError)):
		return http.StatusInternalServerError
	}
	return http.StatusUnprocessableEntity
}
