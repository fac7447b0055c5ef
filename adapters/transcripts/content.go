package transcripts

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxContentDepth bounds results within results, whose text is copied at each level.
const maxContentDepth = 16

// foreignCalls are types of part that would pass for text, and hide a call from the guards.
var foreignCalls = []string{"tool-call", "tool_call", "toolcall", "function_call"}

// content is the body of a message or a result: a string, null, or parts.
type content struct {
	present bool
	texts   []string
	calls   []call
	results []result
	foreign bool // it has a tool call in some other library's form
}

// A call is a model's request for a tool.
type call struct {
	id, name string
	args     arguments
}

// A result answers the call with its id or, without one, with its name.
type result struct {
	id, name string
	text     string
	failed   bool
}

// A part is an element of content, in either provider's form.
type part struct {
	Type      text           `json:"type"`
	Text      text           `json:"text"`
	Refusal   text           `json:"refusal"`
	ID        text           `json:"id"`
	Name      text           `json:"name"`
	Input     arguments      `json:"input"`
	ToolUseID text           `json:"tool_use_id"`
	Content   jsontext.Value `json:"content"`
	IsError   flag           `json:"is_error"`
	ToolUse   kind           `json:"toolUse"` // Amazon Bedrock's
}

func (c *content) String() string { return strings.Join(c.texts, "\n") }

func (c *content) UnmarshalJSONFrom(dec *jsontext.Decoder) error { return c.read(dec, 0) }

func (c *content) read(dec *jsontext.Decoder, depth int) error {
	*c = content{present: true}
	switch {
	case depth > maxContentDepth:
		return fmt.Errorf("tool results are nested more than %d deep", maxContentDepth)
	case dec.PeekKind() == '[':
		return each(dec, func() error { return c.readPart(dec, depth) })
	default:
		return c.readPart(dec, depth)
	}
}

// readPart adds one value. What is not a typed part is data, such as a row
// that a tool returned, and is kept as JSON.
func (c *content) readPart(dec *jsontext.Decoder, depth int) error {
	if dec.PeekKind() != '{' {
		var t text
		err := t.UnmarshalJSONFrom(dec)
		c.say(string(t))
		return err
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	var p part
	if err := json.Unmarshal(raw, &p, lenient); err != nil {
		return errors.New("a part's is_error is neither true nor false") // no other field can fail
	}
	switch name := strings.ToLower(string(p.Type)); name {
	case "text", "input_text", "output_text", "refusal":
		c.say(string(p.Text + p.Refusal))
	case "thinking", "redacted_thinking":
	case "tool_use":
		c.calls = append(c.calls, call{string(p.ID), string(p.Name), p.Input})
	case "tool_result":
		var body content
		if len(p.Content) > 0 {
			err = body.read(newDecoder(p.Content), depth+1)
		}
		c.results = append(c.results, result{id: string(p.ToolUseID), text: body.String(), failed: bool(p.IsError)})
	case "image", "image_url", "input_image", "input_audio", "document", "file", "input_file":
		// The digest lets a guard tell a new screenshot from the same one again.
		c.say(fmt.Sprintf("[%s %s]", name, newDigest().add(raw)))
	default:
		c.foreign = c.foreign || p.ToolUse != 0 || slices.Contains(foreignCalls, name)
		raw, err = compact(raw)
		c.say(string(raw))
	}
	return err
}

func (c *content) say(s string) {
	if s != "" {
		c.texts = append(c.texts, s)
	}
}
