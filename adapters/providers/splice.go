package providers

import (
	"bytes"
	"errors"
	"slices"

	"github.com/tidwall/gjson"
)

// Splice makes one stream for a client out of several replies, and leaves out the
// calls that are withheld. Where none is, events keep their bytes.
type Splice struct {
	format    format
	hideUsage bool

	opened    bool // the client has had the event that opens a reply
	continued bool // and had it from an earlier reply
	edited    bool
	id        string       // of the first reply
	dropped   map[int]bool // by index in this reply
	indexes   map[int]int  // the client's, by this reply's
	blocks    int          // that the client has had
	earlier   int          // blocks of earlier replies
	sequence  int
	items     []string // that the client has had whole, for the Responses API
	kept      int      // items of earlier replies

	chatCalls   chatCalls // of this reply
	geminiCalls int
}

// NewSplice returns a Splice for the client's own request.
func NewSplice(r *Request) *Splice {
	return &Splice{format: r.format, hideUsage: r.lacksUsage(), indexes: map[int]int{}}
}

// Event returns the bytes that the client should have for an event.
func (s *Splice) Event(e Event) (out []byte) {
	if len(e.data) == 0 || string(e.data) == done {
		return e.Raw
	}
	if s.format == (messages{}) && s.edited {
		if parts := unfoldStart(e); parts != nil {
			for _, part := range parts {
				out = append(out, s.Event(part)...)
			}
			return out
		}
	}
	data := s.format.splice(s, e.data)
	switch {
	case data == nil:
		return nil
	case bytes.Equal(data, e.data):
		return e.Raw
	}
	for line := range bytes.Lines(e.Raw) {
		if bytes.HasPrefix(line, []byte("event:")) {
			out = append(out, line...)
		}
	}
	return append(append(append(out, "data: "...), data...), "\n\n"...)
}

// Rest returns the bytes for the end of a reply, from its first decisive event
// on, less the calls that are withheld. It fails if the client would then find other calls than the rest.
func (s *Splice) Rest(events []Event, reply *Reply, withheld Withheld) (out []byte, err error) {
	var allowed []ToolCall
	s.dropped = map[int]bool{}
	for i, call := range reply.Calls {
		if withheld[i] == nil {
			allowed = append(allowed, call)
		} else {
			s.dropped[call.index], s.edited = true, true
		}
	}
	for _, e := range events {
		out = append(out, s.Event(e)...)
	}
	if !s.edited {
		return out, nil
	}
	same := func(a, b ToolCall) bool { return a.Name == b.Name && bytes.Equal(a.Args, b.Args) }
	if !slices.EqualFunc(readStream(s.format, out).Calls, allowed, same) {
		return nil, errors.New("a tool call that is withheld cannot be taken out of its stream")
	}
	return out, nil
}

// NextReply ends this reply where the client stands, and returns how many of its blocks the client has had.
func (s *Splice) NextReply() (shown int) {
	shown = s.blocks - s.earlier
	s.continued, s.edited, s.dropped, s.indexes, s.earlier, s.kept = s.opened, true, nil, map[int]int{}, s.blocks, len(s.items)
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
