package transcripts

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type format int

const (
	unknownFormat  format = iota
	runsFormat            // each record is a run
	messagesFormat        // each record is a message of one run
	claudeFormat
	codexFormat
)

// errUnknownRecord is the cause for a record that is JSON, but of no known shape.
var errUnknownRecord = errors.New(`found no "messages", "traj" or "role", and no line of Claude Code or Codex`)

// A shape has the fields that tell the formats apart.
type shape struct {
	Type     text `json:"type"`
	Role     kind `json:"role"`
	Messages kind `json:"messages"`
	Traj     kind `json:"traj"`
	Message  kind `json:"message"`
	Payload  kind `json:"payload"`
}

// kind notes what kind of value a field has, and skips it.
type kind jsontext.Kind

func (k *kind) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*k = kind(dec.PeekKind())
	return dec.SkipValue()
}

// formatOf says what file a record belongs in, or else why it cannot tell.
func formatOf(rec record) (format, error) {
	switch f := listFormat(rec); f {
	case messagesFormat:
		return runsFormat, nil
	case runsFormat, claudeFormat, codexFormat:
		return f, nil
	case unknownFormat:
	}
	var s shape
	var err error
	if jsontext.Value(rec.data).Kind() == '{' {
		err = decode(rec, &s)
	} else {
		err = decode(rec, new(kind))
	}
	switch {
	case err != nil:
		return unknownFormat, err
	case s.format() == unknownFormat:
		return unknownFormat, &lineError{rec.line, errUnknownRecord}
	}
	return s.format(), nil
}

func (s shape) format() format {
	switch {
	case s.Role != 0 && s.Messages != '[' && s.Traj != '[':
		return messagesFormat
	case s.Messages != 0 || s.Traj != 0:
		return runsFormat
	case s.Payload == '{' && isCodexType(s.Type):
		return codexFormat
	case isClaudeLine(s):
		return claudeFormat
	}
	return unknownFormat
}

// listFormat returns the format of the first element, if rec is a list.
func listFormat(rec record) format {
	dec := newDecoder(rec.data)
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '[' {
		return unknownFormat
	}
	var s shape
	_ = json.UnmarshalDecode(dec, &s) // a broken one may yet show its format
	return s.format()
}

func isContainer(data []byte) bool {
	first := jsontext.Value(data).Kind()
	return first == '{' || first == '['
}
