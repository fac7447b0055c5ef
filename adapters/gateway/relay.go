package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

// relay carries one request of a client to the provider, and the answer back.
type relay struct {
	table     *prices.Table
	transport http.RoundTripper
	upstream  *http.Request // but for its body
	out       *outlet
	keys      keyStriker

	req    *providers.Request // the client's own
	splice *providers.Splice
	// prepared returns the body of req as a step's arguments, until the first model call has taken it.
	prepared func() *engine.Arguments
	// shelved returns the body of req, if req is Bare.
	shelved func(context.Context) ([]byte, error)
}

func newRelay(table *prices.Table, transport http.RoundTripper, upstream *http.Request, out *outlet) *relay {
	return &relay{table: table, transport: transport, upstream: upstream, out: out, keys: strikerOf(upstream, shortestRealKey)}
}

// route returns what the request is. It refuses one whose cost cannot be known.
func (x *relay) route(client *http.Request) (providers.Route, error) {
	probe := *client
	probe.URL = x.upstream.URL
	route := providers.Classify(&probe)
	if x.out.api = route.API; route.Billing != providers.Unmetered {
		return route, nil
	}
	p := stop(codeUnmetered, fmt.Sprintf("%s %s may be billed, and its cost cannot be metered, so it is refused. "+
		"Chat Completions, Responses, Embeddings, Messages and generateContent can be, over HTTP or server-sent events.",
		client.Method, schemas.Clip(probe.URL.Path, 200)))
	if client.Header.Get("Upgrade") != "" {
		p.Status = http.StatusUpgradeRequired // on which Codex falls back to HTTP
	}
	return route, p
}

// parse reads the body of a metered request. With ahead, it is made ready for the journal meanwhile.
func (x *relay) parse(route providers.Route, ahead bool) error {
	body, err := readRequest(x.upstream)
	if err == nil && ahead {
		x.prepared = sync.OnceValue(func() *engine.Arguments { return engine.Prepare(x.arguments(body)) })
		go x.prepared()
	}
	if err == nil {
		x.req, err = providers.ParseRequest(route, body)
	}
	if err != nil {
		return stop(codeInvalid, "The request cannot be metered: "+err.Error()+".")
	}
	x.splice = providers.NewSplice(x.req)
	return nil
}

func (x *relay) arguments(body []byte) []byte { return x.storable(providers.OneLine(body)) }

// modelCall returns the step for a request, but for its arguments, and the meter that fits it to the budget.
func (x *relay) modelCall(req *providers.Request, now time.Time) (*engine.Call, *meter) {
	m := newMeter(x.table, x.address(), now, req)
	return &engine.Call{Kind: schemas.KindModel, Name: stepName(req.Model), Fit: m.fit}, m
}

func (x *relay) address() string {
	u := x.upstream.URL
	return u.Scheme + "://" + u.Host + u.Path
}

func stepName(name string) string { return cmp.Or(schemas.Clip(name, engine.MaxName-16), "(no name)") }

// send makes a request of the provider. A redirect is an error: following it
// would take the key elsewhere, and passing it on would take the client past the meter.
func (x *relay) send(req *http.Request) (*http.Response, error) {
	resp, err := x.transport.RoundTrip(req)
	if err == nil && resp.StatusCode/100 == 3 && resp.StatusCode != http.StatusNotModified {
		resp.Body.Close()
		return nil, redirected(resp.StatusCode)
	}
	return resp, err
}

type redirected int

func (e redirected) Error() string {
	return fmt.Sprintf("the upstream answered with a redirect (%d), which is not followed: correct its base URL", int(e))
}

// forward passes on a request that costs nothing.
func (x *relay) forward() error {
	resp, err := x.send(x.upstream)
	if err != nil {
		return upstreamProblem(err.Error())
	}
	defer resp.Body.Close()
	for name, values := range endToEnd(resp.Header) {
		x.out.w.Header()[name] = values
	}
	x.out.w.WriteHeader(resp.StatusCode)
	if _, err := io.Copy(x.out.w, resp.Body); err != nil {
		x.out.cut()
	}
	return nil
}

// ask calls the model. The client is given what it cannot act on, as that comes.
// streaming, if set, is called when the answer turns out to be a stream.
func (x *relay) ask(ctx context.Context, req *providers.Request, streaming func()) *answer {
	began := time.Now()
	var unconnected atomic.Bool
	out := x.upstream.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { unconnected.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { unconnected.Store(false) },
	}))
	forget := setBody(out, req.Parts())
	resp, err := x.send(out)
	forget()
	a := &answer{reply: &providers.Reply{}, err: err}
	if err == nil {
		if streaming != nil && x.req.Stream {
			streaming()
		}
		a = x.read(resp, x.req.API, x.req.Stream)
	}
	a.sent, a.took = !unconnected.Load() && !errors.As(err, new(redirected)), time.Since(began)
	if a.err != nil && ctx.Err() != nil {
		a.err = interrupted{context.Cause(ctx)}
	}
	return a
}

// read takes in a response, live or recorded.
func (x *relay) read(resp *http.Response, api providers.API, wantsStream bool) *answer {
	defer resp.Body.Close()
	kind := resp.Header.Get("Content-Type")
	a := &answer{status: resp.StatusCode, header: endToEnd(resp.Header), reply: &providers.Reply{}, sent: true}
	if a.status/100 == 2 {
		a.status = http.StatusOK
	}
	a.stream = a.status == http.StatusOK && x.splice != nil && (strings.Contains(kind, "event-stream") || (wantsStream && !strings.Contains(kind, "json")))
	if x.out.expect(a.status, a.header, a.stream); a.stream {
		x.pump(a, providers.NewStream(api, io.LimitReader(resp.Body, maxAnswer)))
		return a
	}
	if a.body, a.err = readAll(resp.Body, resp.ContentLength, maxAnswer); a.err == nil {
		var unreadable error
		if a.reply, unreadable = providers.ParseReply(api, a.body); a.status == http.StatusOK {
			a.err = unreadable
		}
	}
	return a
}

// pump passes on a stream up to its first tool call or its end, and holds the rest.
func (x *relay) pump(a *answer, stream *providers.Stream) {
	for {
		event, decisive, err := stream.Next()
		if err != nil {
			if a.reply = stream.Reply(); !errors.Is(err, io.EOF) {
				a.err = err
			}
			return
		}
		a.body = append(a.body, event.Raw...)
		if decisive || a.held != nil {
			if a.held == nil {
				x.out.write(nil, true)
			}
			a.held = append(a.held, event)
		} else {
			x.out.write(x.splice.Event(event), !stream.Buffered())
		}
	}
}

// replay is ask for an answer that is recorded.
func (x *relay) replay(data []byte) (*answer, error) {
	resp, err := recorded(data)
	if err != nil {
		return nil, err
	}
	return x.read(resp, x.req.API, x.req.Stream), nil
}

// peek reads a recorded answer, and gives the client none of it.
func (x *relay) peek(data []byte) (*answer, error) {
	silent := *x
	silent.out, silent.splice = &outlet{closed: true}, providers.NewSplice(x.req)
	return silent.replay(data)
}

// account returns an answer as it is stored, and what it cost.
func (x *relay) account(a *answer, m *meter) ([]byte, engine.Report, error) {
	report := m.settle(a)
	data, err := a.record()
	if f := report.Failure; f != nil { // it may quote even a short key
		keys := strikerOf(x.upstream, shortestKey)
		data, f.Message = keys.strike(data), string(keys.strike([]byte(f.Message)))
	}
	return x.storable(data), report, err
}

// storable strikes the request's key out of JSON, where a tool that printed its environment may have put it.
func (x *relay) storable(data []byte) []byte { return x.keys.strike(data) }
