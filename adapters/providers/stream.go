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
func NewStream(api API, r io.Reader) *Stream {
	return &Stream{formats[api], bufio.NewReader(r), formats[api].assembler()}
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
	return e, s.assembler.add(gjson.ParseBytes(e.data)), nil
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

// Splice makes one stream for a client out of several replies, and leaves out the
// calls that are withheld. Where none is, events keep their bytes.
type Splice struct {
	format    format
	hideUsage bool

	round    int
	edited   bool
	id       string       // of the first reply
	dropped  map[int]bool // by index in this reply
	indexes  map[int]int  // the client's, by this reply's
	blocks   int          // that the client has had
	earlier  int          // blocks of earlier replies
	sequence int
	items    []string // that the client has had whole, for the Responses API
	kept     int      // items of earlier replies

	chatCalls   chatCalls // of this reply
	geminiCalls int
}

// NewSplice returns a Splice for the client's own request.
func NewSplice(r *Request) *Splice {
	return &Splice{format: r.format, hideUsage: r.lacksUsage(), indexes: map[int]int{}}
}

// Event returns the bytes that the client should have for an event.
func (s *Splice) Event(e Event) []byte {
	if len(e.data) == 0 || string(e.data) == done {
		return e.Raw
	}
	data := s.format.splice(s, e.data)
	switch {
	case data == nil:
		return nil
	case bytes.Equal(data, e.data):
		return e.Raw
	}
	var out []byte
	for line := range bytes.Lines(e.Raw) {
		if bytes.HasPrefix(line, []byte("event:")) {
			out = append(out, line...)
		}
	}
	return append(append(append(out, "data: "...), data...), "\n\n"...)
}

// Drop leaves out, from now on, the calls of this reply that are withheld.
func (s *Splice) Drop(reply *Reply, withheld Withheld) {
	s.dropped = map[int]bool{}
	for i, call := range reply.Calls {
		if withheld[i] != nil {
			s.dropped[call.index], s.edited = true, true
		}
	}
}

// NextReply ends this reply where the client stands, and returns how many of its blocks the client has had.
func (s *Splice) NextReply() (shown int) {
	shown = s.blocks - s.earlier
	s.round, s.edited, s.dropped, s.indexes, s.earlier, s.kept = s.round+1, true, nil, map[int]int{}, s.blocks, len(s.items)
	s.chatCalls, s.geminiCalls = nil, 0
	return shown
}

// renumber gives the block at path the client's index. It reports false for one that is dropped.
func (s *Splice) renumber(data, path string) (string, bool) {
	v := gjson.Get(data, path)
	old := int(v.Int())
	if !v.Exists() || s.dropped[old] {
		return data, !v.Exists()
	}
	index, known := s.indexes[old]
	if !known {
		index, s.indexes[old] = s.blocks, s.blocks
		s.blocks++
	}
	if s.edited {
		data = set(data, path, itoa(index))
	}
	return data, true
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
