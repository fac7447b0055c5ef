package server

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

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

// stallTimeout is how long a client may leave one write of an answer unread.
const stallTimeout = time.Minute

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
