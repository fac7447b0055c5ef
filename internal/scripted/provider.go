// Package scripted is a model provider for tests. It speaks the four wire
// formats, and shares no code with the adapters that it tests.
package scripted

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// Request is a call that the provider got.
type Request struct {
	API    string // chat, responses, anthropic or gemini
	Number int    // from 1
	Model  string
	Stream bool
	Header http.Header
	Path   string
	Body   gjson.Result
	// Results has the text of each tool result in the conversation.
	Results []string
	// Done is closed when the caller has gone.
	Done <-chan struct{}
}

// Call is a tool call. Args is a JSON object.
type Call struct{ Name, Args string }

// Answer is what the model says.
type Answer struct {
	Thinking, Text string
	Calls          []Call
	// Tokens that it reports. Input is uncached.
	Input, CacheWrite, Output int
	// Midway, if set, is called in a stream after the text. If it returns false the stream is cut there.
	Midway func() bool
	// Handler, if set, answers in place of all the rest.
	Handler http.HandlerFunc
}

// Provider answers each call as its script says. Like a real one, it refuses a
// conversation in which calls and results do not pair up, or a block comes twice.
type Provider struct {
	Script func(Request) Answer
	// Forget keeps Requests empty, and checks no conversation, for load.
	Forget bool

	mu       sync.Mutex
	requests []Request
	count    int
}

// Requests returns the calls so far.
func (p *Provider) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	req := Request{Header: r.Header, Path: r.URL.RequestURI(), Body: gjson.ParseBytes(body), Done: r.Context().Done()}
	req.Model, req.Stream = req.Body.Get("model").Str, req.Body.Get("stream").Bool()
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/chat/completions"):
		req.API = "chat"
	case strings.HasSuffix(path, "/responses"):
		req.API = "responses"
	case strings.HasSuffix(path, "/messages"):
		req.API = "anthropic"
	case strings.HasSuffix(path, "enerateContent"):
		req.API, req.Stream = "gemini", strings.Contains(path, ":stream")
		req.Model, _, _ = strings.Cut(path[strings.LastIndexByte(path, '/')+1:], ":")
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"input_tokens":1,"data":[],"models":[],"path":%q}`, req.Path)
		return
	}
	if err == nil && !p.Forget {
		req.Results, err = check(req)
	}
	p.mu.Lock()
	p.count++
	if req.Number = p.count; !p.Forget {
		p.requests = append(p.requests, req)
	}
	p.mu.Unlock()
	if err != nil {
		http.Error(w, fmt.Sprintf(`{"error":{"type":"invalid_request_error","message":%q}}`, err), http.StatusBadRequest)
		return
	}
	a := p.Script(req)
	if a.Handler != nil {
		a.Handler(w, r)
		return
	}
	out := &writer{ResponseWriter: w, req: req, answer: a}
	if w.Header().Set("Content-Type", "application/json"); req.Stream {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	map[string]func(){"chat": out.chat, "responses": out.responses, "anthropic": out.anthropic, "gemini": out.gemini}[req.API]()
}
