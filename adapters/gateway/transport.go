package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/providers"
)

// Transport is an http.RoundTripper for the providers' own SDKs. Each call that
// is made with a run's context becomes a model step of that run: it is held,
// capped and priced as in the gateway, and on a resume it gets its recorded
// response back. Nudges and warnings are added to the conversation.
//
// Each tool call in an answer is a step too, which ends when a later request
// brings its result. The loop guards, switches and approvals apply before the
// agent is given the call. A resumed agent is not given a finished call again:
// the model has the recorded result, and the agent the answer that followed.
//
// A halt, or a call that needs a person, comes back as an error response that the
// SDK does not retry. Return the SDK's error, and the run ends or parks with that
// reason. Close a stream before the run's next step. The zero Transport is ready.
type Transport struct {
	// Base makes the requests. It defaults to a copy of http.DefaultTransport.
	Base http.RoundTripper
	// Prices defaults to the built-in table.
	Prices *prices.Table
	// OwnTools names the tools whose calls the Transport leaves alone, because the
	// agent runs them with reins.Step or sends back no result. "*" stands for all.
	OwnTools []string
}

var builtinPrices prices.Table

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	reader, writer := io.Pipe()
	w := &pipeWriter{PipeWriter: writer, header: http.Header{}, status: make(chan int, 1)}
	out := &outlet{w: w, provider: providers.OpenAI, patience: math.MaxInt64}
	x := newRelay(cmp.Or(t.Prices, &builtinPrices), cmp.Or(t.Base, sharedTransport), outbound(r, r.URL), out)
	route, err := x.route(r)
	if err == nil && route.Billing != providers.Metered {
		return x.transport.RoundTrip(r)
	}
	if out.provider = route.API.Provider(); err == nil {
		x.upstream.Body = r.Body
		err = x.parse(route, false)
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
			err = x.turn(r.Context(), &agentTurn{relay: x, reading: reading, ownTools: t.OwnTools})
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
