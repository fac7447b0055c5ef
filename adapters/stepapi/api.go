// Package stepapi gives programs in any language the protocol of reins.Step
// over HTTP: an intent before each effect, its result after, and replay after a
// crash. openapi.yaml describes it.
package stepapi

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/runtoken"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

//go:embed openapi.yaml
var openAPI []byte

// Routes, for http.ServeMux.
const (
	// Pattern is that of an API, which checks run tokens itself.
	Pattern = "POST " + runtoken.Pattern + "/{operation}"
	// MintPattern is that of Mint, which must be mounted behind an operator's token.
	MintPattern = "POST /api/v1/run-urls"
	// OpenAPIPattern is that of ServeOpenAPI.
	OpenAPIPattern = "GET /api/v1/step-api.yaml"
)

// API is the handler of Pattern. Set its fields before it serves.
type API struct {
	Host   *engine.Host
	Signer *runtoken.Signer
	// URL is where clients reach the server, with no slash at the end.
	URL string
	// Stopping, once closed, ends the requests that only wait.
	Stopping <-chan struct{}
}

// ServeOpenAPI serves the API's description.
func ServeOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI) // a client that has gone needs no answer
}

// InSession is the part of a request that says which start of the run it belongs to.
type InSession struct {
	Session string `json:"session,omitzero"`
}

func (s InSession) session() string { return s.Session }

// badRequest is a fault in what a client sent.
type badRequest struct{ error }

func badf(format string, args ...any) error { return badRequest{fmt.Errorf(format, args...)} }

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch operation := r.PathValue("operation"); operation {
	case "start":
		serve(a, w, r, a.start)
	case "begin":
		serve(a, w, r, a.begin)
	case "finish":
		serve(a, w, r, a.finish)
	case "resolve":
		serve(a, w, r, a.resolve)
	case "record":
		serve(a, w, r, a.record)
	case "spawn":
		serve(a, w, r, a.spawn)
	case "watch":
		serve(a, w, r, a.watch)
	case "end":
		serve(a, w, r, a.end)
	default:
		write(w, http.StatusNotFound, Error{"no_operation", fmt.Sprintf("there is no operation %q", schemas.Clip(operation, 40))})
	}
}

func serve[In interface{ session() string }, Out any](a *API, w http.ResponseWriter, r *http.Request,
	operation func(context.Context, *engine.Remote, In) (Out, error),
) {
	var in In
	var run *engine.Remote
	key, err := a.Signer.Check(r)
	if err == nil {
		err = read(r, &in)
	}
	if err == nil {
		run, err = a.Host.Open(r.Context(), key, in.session())
	}
	if err != nil {
		fail(w, err)
		return
	}
	defer run.Close()
	if out, err := operation(r.Context(), run, in); err != nil {
		fail(w, err)
	} else {
		write(w, http.StatusOK, out)
	}
}

// read refuses a field that it does not know: a misspelt effect or limit must not pass for none.
func read[T any](r *http.Request, into *T) error {
	const limit = schemas.MaxPayload + 1<<20
	data, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err == nil && len(data) > limit {
		err = fmt.Errorf("it is larger than %d MiB", schemas.MaxPayload>>20)
	}
	if err == nil && len(data) > 0 {
		err = schemas.UnmarshalWith(data, into, json.RejectUnknownMembers(true))
	}
	if err != nil {
		return badf("the request's body: %w", err)
	}
	return nil
}

func write[T any](w http.ResponseWriter, status int, value T) {
	data, err := schemas.Marshal(value)
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // a client that has gone needs no answer
}

// Error is the body of an answer whose status is not 200.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

func fail(w http.ResponseWriter, err error) {
	status, code := http.StatusInternalServerError, "failed"
	switch {
	case errors.Is(err, runtoken.ErrInvalid):
		status, code = http.StatusUnauthorized, "invalid_token"
	case errors.As(err, new(badRequest)) || errors.As(err, new(engine.SpecError)):
		status, code = http.StatusBadRequest, "invalid_request"
	case errors.Is(err, engine.ErrTakenOver):
		status, code, err = http.StatusConflict, "taken_over", errors.New("the session is not the run's latest: another has started it")
	case errors.Is(err, engine.ErrNotRemote):
		status, code = http.StatusConflict, "id_taken"
	case errors.Is(err, engine.ErrRemoved) || errors.Is(err, journal.ErrNoRun):
		status, code = http.StatusGone, "removed"
	case errors.Is(err, journal.ErrFull):
		status, code = http.StatusInsufficientStorage, "full"
	case errors.Is(err, journal.ErrUnavailable) || errors.Is(err, journal.ErrClosed):
		status, code = http.StatusServiceUnavailable, "unavailable"
	}
	write(w, status, Error{code, schemas.Clip(err.Error(), 4<<10)})
}

// Bounds on how long a request waits for the run to change.
const defaultWait, longestWait = 20 * time.Second, 5 * time.Minute

var errWaited = errors.New("the request has waited long enough")

// waiting returns a context that ends after wait, or when the server stops.
func (a *API) waiting(ctx context.Context, wait *time.Duration, least time.Duration) (context.Context, context.CancelFunc) {
	limit := defaultWait
	if wait != nil {
		limit = min(max(*wait, least), longestWait)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-a.Stopping:
		case <-time.After(limit):
		case <-ctx.Done():
		}
		cancel(errWaited)
	}()
	return ctx, func() { cancel(nil) }
}
