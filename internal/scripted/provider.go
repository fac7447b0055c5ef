// Package scripted is a model provider for tests. It speaks the four wire
// formats, and shares no code with the adapters that it tests.
package scripted

import (
	"encoding/json"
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

	mu       sync.Mutex
	requests []Request
	count    int
	// Forget keeps Requests empty, for load.
	Forget bool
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

// check returns a conversation's tool results, or what a provider would object to.
func check(req Request) (results []string, err error) {
	var open []string
	seen := map[string]bool{}
	once := func(id string) {
		if id != "" && seen[id] {
			err = fmt.Errorf("%s is in the conversation twice", id)
		}
		seen[id] = true
	}
	answer := func(id string, content gjson.Result) {
		if i := slices.Index(open, id); i >= 0 {
			open = slices.Delete(open, i, i+1)
		} else if !req.Body.Get("previous_response_id").Exists() {
			err = fmt.Errorf("the result of %s has no call", id)
		}
		results = append(results, content.String())
	}
	for _, item := range req.Body.Get("[messages,input,contents].0").Array() {
		role, kind := item.Get("role").Str, item.Get("type").Str
		parts := item.Get("[tool_calls,content,parts].0").Array()
		hasResults := role == "tool" || strings.Contains(item.Raw, `"tool_result"`) || strings.Contains(item.Raw, `"functionResponse"`)
		if role != "" && role != "model" && !hasResults && len(open) > 0 {
			return nil, fmt.Errorf("the call %s has no result", open[0])
		}
		switch once(item.Get("id").Str); {
		case role == "tool":
			answer(item.Get("tool_call_id").Str, item.Get("content"))
		case kind == "function_call":
			open = append(open, item.Get("call_id").Str)
		case kind == "function_call_output":
			answer(item.Get("call_id").Str, item.Get("output"))
		}
		for _, part := range parts {
			switch once(part.Get("signature").Str); {
			case part.Get("function").Exists() || part.Get("type").Str == "tool_use":
				once(part.Get("id").Str)
				open = append(open, part.Get("id").Str)
			case part.Get("type").Str == "tool_result":
				answer(part.Get("tool_use_id").Str, part.Get("content"))
			case part.Get("functionCall").Exists():
				open = append(open, part.Get("functionCall.name").Str)
			case part.Get("functionResponse").Exists():
				answer(part.Get("functionResponse.name").Str, part.Get("functionResponse.response"))
			}
		}
	}
	if len(open) > 0 {
		err = fmt.Errorf("the call %s has no result", open[0])
	}
	return results, err
}

type object = map[string]any

type writer struct {
	http.ResponseWriter
	req    Request
	answer Answer
	events int
}

func (w *writer) id(prefix string, i int) string {
	return fmt.Sprintf("%s_%d_%d", prefix, w.req.Number, i)
}

func (w *writer) whole(body object) { _ = json.NewEncoder(w).Encode(body) }

// event sends one event of a stream. A name is also its type.
func (w *writer) event(name string, data object) {
	if name != "" {
		data["type"] = name
		fmt.Fprintf(w, "event: %s\n", name)
	}
	if w.req.API == "responses" {
		data["sequence_number"] = w.events
	}
	w.events++
	text, _ := json.Marshal(data) // it holds only plain values
	if w.req.API == "gemini" {
		fmt.Fprintf(w, "data: %s\r\n\r\n", text)
	} else {
		fmt.Fprintf(w, "data: %s\n\n", text)
	}
	w.ResponseWriter.(http.Flusher).Flush()
}

func (w *writer) midway() {
	if w.answer.Midway != nil && !w.answer.Midway() {
		panic(http.ErrAbortHandler)
	}
}

func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}
