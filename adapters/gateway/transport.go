package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
)

// Transport is an http.RoundTripper for the providers' own SDKs. Each call that
// is made with a run's context becomes a model step of that run: it is held,
// capped and priced as in the gateway, and on a resume it gets its recorded
// response back. Nudges and warnings are added to the conversation.
//
// Run each tool with reins.Step, which is where the guards and approvals on
// tools apply. Close a stream before the run's next step.
//
// A halt comes back as an error response that the SDK does not retry. Return the
// SDK's error, and the run ends with the halt's reason. The zero Transport is ready.
type Transport struct {
	// Base makes the requests. It defaults to a copy of http.DefaultTransport.
	Base http.RoundTripper
	// Prices defaults to the built-in table.
	Prices *prices.Table
}

var builtinPrices prices.Table

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	reader, writer := io.Pipe()
	w := &pipeWriter{PipeWriter: writer, header: http.Header{}, status: make(chan int, 1)}
	out := &outlet{w: w, provider: providers.OpenAI, patience: time.Duration(1<<63 - 1)}
	x := &relay{table: cmp.Or(t.Prices, &builtinPrices), transport: cmp.Or(t.Base, sharedTransport), upstream: outbound(r, r.URL), out: out}
	route, err := x.route(r)
	if err == nil && route.Billing != providers.Metered {
		return x.transport.RoundTrip(r)
	}
	if out.provider = route.API.Provider(); err == nil {
		x.upstream.Body = r.Body
		err = x.parse(route)
	}
	if r.Body != nil {
		r.Body.Close()
	}
	reading, stopReading := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer stopReading(nil)
		if err == nil {
			err = x.turn(r.Context(), &stepTurn{relay: x, reading: reading})
		}
		if err != nil {
			out.fail(problemOf(err))
		}
		if out.close() {
			writer.CloseWithError(io.ErrUnexpectedEOF)
		}
		_ = writer.Close() // a pipe always closes
	}()
	// A body that nobody reads must not keep the step from ending.
	unwatch := context.AfterFunc(r.Context(), func() { writer.CloseWithError(context.Cause(r.Context())) })
	body := &pipeBody{reader, sync.OnceFunc(func() {
		stopReading(errors.New("the agent closed the stream"))
		_ = reader.Close()
		<-done
		unwatch()
	})}
	status := <-w.status
	return &http.Response{
		StatusCode: status, Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: w.header, Body: body, ContentLength: -1, Request: r,
	}, nil
}

// pipeWriter is an http.ResponseWriter whose client is in this process.
type pipeWriter struct {
	*io.PipeWriter
	header http.Header
	status chan int
}

func (w *pipeWriter) Header() http.Header    { return w.header }
func (w *pipeWriter) WriteHeader(status int) { w.status <- status }

// pipeBody is a response's body. Close returns once the step has ended.
type pipeBody struct {
	io.Reader
	close func()
}

func (b *pipeBody) Close() error {
	b.close()
	return nil
}

// stepTurn is the source of a turn that is one step of a Go agent.
type stepTurn struct {
	*relay
	reading context.Context // ends when the agent closes the body
}

// laneNotes are the nudges and warnings that a lane's conversation has had. A replay makes them again.
type laneNotes struct{ amendments []providers.Amendment }

func (t *stepTurn) answer(ctx context.Context, _ int) (*answer, error) {
	notes, err := engine.Local[laneNotes](ctx)
	if err != nil {
		return nil, err
	}
	if !t.req.FixedOutput {
		if notices := engine.Notices(ctx); notices != nil {
			notes.amendments = append(notes.amendments, t.req.Note(noteText(notices)))
		}
	}
	call, m := t.modelCall(t.req.Amend(notes.amendments), engine.Now(ctx))
	var live atomic.Pointer[answer]
	var data []byte
	call.Decode = func(recorded []byte) error {
		data = recorded
		return nil
	}
	call.Run = func(ctx context.Context) ([]byte, error) {
		if t.out.streaming() {
			return nil, errors.New("the stream timed out after the agent had read a part of it")
		}
		askCtx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(t.reading, func() { cancel(context.Cause(t.reading)) })()
		a := t.ask(askCtx, m.request())
		data, report, err := t.account(a, m)
		if engine.Tell(ctx, report); a.err != nil && ctx.Err() != nil {
			return nil, context.Cause(ctx) // the run has stopped, and makes the call again if it is resumed
		}
		live.Store(a)
		return data, err
	}
	switch err := engine.Step(ctx, call); {
	case data == nil:
		return nil, cmp.Or(err, errors.New("the step has no recorded answer"))
	case live.Load() != nil:
		return live.Load(), nil
	}
	return t.replay(data)
}

func (*stepTurn) gate(_ context.Context, _ int, a *answer) ([]string, error) {
	return make([]string, len(a.calls())), nil
}

func (*stepTurn) refused(context.Context, int, providers.Amendment) error { return nil }
