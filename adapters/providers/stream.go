package providers

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/tidwall/gjson"
)

// Event is one server-sent event.
type Event struct {
	Raw  []byte // as it came, with its blank line
	data []byte
}

// Stream reads a streamed reply.
type Stream struct {
	format    format
	in        *bufio.Reader
	assembler assembler
}

// assembler builds, from a stream's events, the body that would have come without streaming.
type assembler interface {
	// add reports whether the event starts a tool call or ends the reply.
	add(data gjson.Result) (decisive bool)
	body() (body string, complete bool)
}

// NewStream returns a reader of the events in r.
func NewStream(api API, r io.Reader) *Stream { return newStream(formats[api], r) }

func newStream(f format, r io.Reader) *Stream { return &Stream{f, bufio.NewReader(r), f.assembler()} }

// readStream returns what a stream amounts to, as far as it can be read.
func readStream(f format, data []byte) *Reply {
	for s := newStream(f, bytes.NewReader(data)); ; {
		if _, _, err := s.Next(); err != nil {
			return s.Reply()
		}
	}
}

// Next returns the next event. decisive is true if the client may act on it:
// it starts a tool call, or ends the reply. At the end it returns io.EOF.
func (s *Stream) Next() (e Event, decisive bool, err error) {
	for err == nil {
		var line []byte
		line, err = s.in.ReadBytes('\n')
		e.Raw = append(e.Raw, line...)
		line = bytes.TrimRight(line, "\r\n")
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			e.data = append(e.data, data...)
		} else if len(line) == 0 {
			break
		}
	}
	if err != nil && (len(e.Raw) == 0 || !errors.Is(err, io.EOF)) {
		return Event{}, false, err
	}
	e.data = bytes.TrimSpace(e.data)
	switch {
	case len(e.data) == 0:
		return e, false, nil
	case string(e.data) != done && !gjson.ValidBytes(e.data):
		// What cannot be read might be a tool call to a client that reads it otherwise.
		return Event{}, false, errors.New("an event of the stream is not JSON")
	}
	return e, s.assembler.add(gjson.Parse(view(e.data))), nil
}

// done is the data that ends a stream of Chat Completions.
const done = "[DONE]"

// Buffered reports whether more of the stream has already arrived.
func (s *Stream) Buffered() bool { return s.in.Buffered() > 0 }

// Reply returns what the events so far amount to.
func (s *Stream) Reply() *Reply {
	body, complete := s.assembler.body()
	reply := readReply(s.format, body)
	reply.Cut = !complete && reply.Error == ""
	return reply
}

// KeepAlive returns bytes that a client of the API skips in a stream.
func KeepAlive(api API) []byte {
	switch api {
	case Messages:
		return []byte("event: ping\ndata: {\"type\": \"ping\"}\n\n")
	case Gemini:
		return []byte("\r\n\r\n")
	default:
		return []byte(": keep-alive\n")
	}
}
