package gateway

import (
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/reins/reins/adapters/providers"
)

// outlet writes to the client. It sends nothing until it must, so that a halt
// can still have its own status, and keeps the connection alive while an answer is held back.
type outlet struct {
	w        http.ResponseWriter
	provider providers.Provider
	api      providers.API
	patience time.Duration

	mu      sync.Mutex
	status  int
	header  http.Header
	stream  bool
	started bool
	closed  bool
	broken  bool // the client must see a cut connection
	timer   *time.Timer
}

// expect notes the answer that the client will probably get, and starts keeping it waiting.
func (o *outlet) expect(status int, header http.Header, stream bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.started {
		o.status, o.header, o.stream = status, header, stream
	}
	if o.timer == nil && !o.closed {
		o.timer = time.AfterFunc(o.patience, o.keepAlive)
	}
}

func (o *outlet) keepAlive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.status != http.StatusOK:
	case o.stream:
		o.put(providers.KeepAlive(o.api), true)
	default:
		o.put([]byte(" "), true) // JSON may begin with spaces
	}
}

func (o *outlet) write(data []byte, flush bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.put(data, flush)
}

// put ignores errors: a client that has gone ends the request's context.
func (o *outlet) put(data []byte, flush bool) {
	if o.closed || (len(data) == 0 && !o.started) {
		return
	}
	o.start()
	_, _ = o.w.Write(data)
	if flush {
		_ = http.NewResponseController(o.w).Flush()
		o.timer.Reset(o.patience)
	}
}

func (o *outlet) start() {
	if !o.started {
		o.started = true
		maps.Copy(o.w.Header(), o.header)
		o.w.WriteHeader(o.status)
	}
}

// whole sends an answer that is not a stream.
func (o *outlet) whole(status int, header http.Header, body []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.closed:
	case !o.started:
		o.status, o.header = status, endToEnd(header)
		o.header.Set("Content-Length", strconv.Itoa(len(body)))
		o.start()
		o.put(body, false)
	case status == http.StatusOK && !o.stream:
		o.put(body, false)
	default:
		o.broken = true // the status is spent, and the client's retry will get the right one
	}
	o.closed = true
}

func (o *outlet) streaming() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.started && o.stream
}

// fail gives the client an error in its provider's form.
func (o *outlet) fail(p *providers.Problem) {
	if o.streaming() {
		o.write(p.Events(o.api), false)
	} else {
		o.whole(p.Response(o.provider))
	}
}

// cut ends an answer as the provider did: without an end.
func (o *outlet) cut() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.put(nil, true)
	o.broken, o.closed = true, true
}

// close reports whether the connection must be cut. Nothing is written after it.
func (o *outlet) close() (broken bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed = true; o.timer != nil {
		o.timer.Stop()
	}
	if !o.broken && o.status != 0 {
		o.start()
	}
	return o.broken
}
