package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/tokens"
	"github.com/reins/reins/schemas"
)

// Bounds on a request's body.
const (
	MaxOperatorBody = 1 << 20
	maxAgentBody    = 128 << 20
)

const answerTimeout = time.Minute

// Public mounts a handler that needs no token, so it must show nothing from the
// journal. Patterns are those of http.ServeMux.
func (s *Server) Public(pattern string, h http.Handler) { s.mux.Handle(pattern, brief(h, 0)) }

// Agent mounts a handler that checks run tokens itself. It may take large
// bodies, and stream or wait for as long as it likes.
func (s *Server) Agent(pattern string, h http.Handler) {
	s.mux.Handle(pattern, http.MaxBytesHandler(h, maxAgentBody))
}

// Operator mounts a handler that needs an operator's token as a bearer token,
// which Caller then describes. A read-only token is good for GET alone.
func (s *Server) Operator(pattern string, h http.Handler) {
	s.mux.Handle(pattern, brief(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		token, err := tokens.Token{}, errNoToken
		if strings.EqualFold(scheme, "Bearer") {
			token, err = s.options.Tokens.Check(r.Context(), strings.TrimSpace(secret))
		}
		switch {
		case errors.Is(err, errNoToken) || errors.Is(err, tokens.ErrUnknown):
			w.Header().Set("WWW-Authenticate", `Bearer realm="reins"`)
			Fail(w, http.StatusUnauthorized, err)
		case err != nil:
			Fail(w, http.StatusServiceUnavailable, err)
		case token.ReadOnly && r.Method != http.MethodGet && r.Method != http.MethodHead:
			Fail(w, http.StatusForbidden, fmt.Errorf("the token %q is read-only", token.Name))
		default:
			h.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, token)))
		}
	}), MaxOperatorBody))
}

var errNoToken = errors.New("send an operator's token in the header Authorization: Bearer TOKEN; 'reins tokens add NAME' makes one")

type callerKey struct{}

// Caller returns the token of the operator who made a request to an Operator route.
func Caller(r *http.Request) tokens.Token {
	token, _ := r.Context().Value(callerKey{}).(tokens.Token)
	return token
}

// Fail answers with a status and {"error": "..."}.
func Fail(w http.ResponseWriter, status int, err error) {
	body, _ := schemas.Marshal(map[string]string{"error": display.Line(err.Error())}) // the text is valid
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, "%s\n", body)
}

// brief bounds a request's body and time, and keeps its answer out of caches.
func brief(h http.Handler, maxBody int64) http.Handler {
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
		defer cancel()
		w.Header().Set("Cache-Control", "no-store")
		h.ServeHTTP(w, r.WithContext(ctx))
	}), maxBody)
}

// route passes a request to its handler. One that has none is refused in JSON, as any other is.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	if _, pattern := s.mux.Handler(r); pattern == "" {
		w = unrouted{w}
	}
	s.mux.ServeHTTP(w, r)
}

// unrouted keeps the status and headers of http.ServeMux's own answer, and replaces
// its text. It does not repeat the path, which may hold a run's token.
type unrouted struct{ http.ResponseWriter }

func (w unrouted) WriteHeader(status int) {
	err := errors.New("there is no such route")
	if status == http.StatusMethodNotAllowed {
		err = fmt.Errorf("this route takes only %s", w.Header().Get("Allow"))
	}
	Fail(w.ResponseWriter, status, err)
}

func (unrouted) Write(text []byte) (int, error) { return len(text), nil }
