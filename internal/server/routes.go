package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/tokens"
	"github.com/reins/reins/schemas"
)

// Bounds on a request's body.
const (
	MaxOperatorBody = 1 << 20
	MaxAgentBody    = 128 << 20
)

const (
	answerTimeout = time.Minute
	// stallTimeout is how long a client may leave one write of an answer unread.
	stallTimeout = time.Minute
)

// Public mounts a handler that needs no token, so it must show nothing from the
// journal. Patterns are those of http.ServeMux.
func (s *Server) Public(pattern string, h http.Handler) { s.mux.Handle(pattern, brief(h, 0)) }

// Agent mounts a handler that checks run tokens itself. It may take large
// bodies, and stream or wait for as long as it likes.
func (s *Server) Agent(pattern string, h http.Handler) {
	s.mux.Handle(pattern, http.MaxBytesHandler(h, MaxAgentBody))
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

func brief(h http.Handler, maxBody int64) http.Handler {
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
		defer cancel()
		w.Header().Set("Cache-Control", "no-store")
		h.ServeHTTP(w, r.WithContext(ctx))
	}), maxBody)
}

// screen turns away what a page of another site could make a browser send.
func (s *Server) screen(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
		switch host := (&url.URL{Host: r.Host}).Hostname(); {
		case !s.answersTo(host):
			Fail(w, http.StatusMisdirectedRequest, fmt.Errorf("this server does not answer to the name %q: if it should, start it with --url", host))
		case s.crossSite(r):
			Fail(w, http.StatusForbidden, errors.New("requests from other sites are refused"))
		default:
			out := impatient{w, http.NewResponseController(w)}
			next.ServeHTTP(out, r)
			out.arm() // for what the server has yet to flush
		}
	})
}

// answersTo defeats DNS rebinding, which needs a name that a stranger controls.
func (s *Server) answersTo(host string) bool {
	return net.ParseIP(host) != nil || strings.EqualFold(host, "localhost") || strings.EqualFold(host, s.url.Hostname()) ||
		(s.certificate != nil && s.certificate.current().Leaf.VerifyHostname(host) == nil)
}

// crossSite reports whether a browser sent the request for another origin. A
// link may be followed from anywhere: it carries no token.
func (s *Server) crossSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin := r.Header.Get("Origin")
		_, host, _ := strings.Cut(origin, "://")
		return origin != "" && host != r.Host && origin != s.URL()
	}
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
}

// impatient bounds each write rather than the whole answer, which may be a long stream.
type impatient struct {
	http.ResponseWriter
	control *http.ResponseController
}

// The deadlines can fail only on a closed connection, which the write then reports.
func (w impatient) arm()    { _ = w.control.SetWriteDeadline(time.Now().Add(stallTimeout)) }
func (w impatient) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w impatient) Write(data []byte) (int, error) {
	w.arm()
	defer w.disarm()
	return w.ResponseWriter.Write(data)
}

func (w impatient) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w impatient) Flush() { _ = w.FlushError() } // http.Flusher has no error to give

func (w impatient) Unwrap() http.ResponseWriter { return w.ResponseWriter }
