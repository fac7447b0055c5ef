package transcripts

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// messagesSource is the source of a message list that names none.
const messagesSource = "messages"

// A message is an OpenAI Chat Completions or Anthropic message.
type message struct {
	Role      string  `json:"role"`
	Content   content `json:"content"`
	Timestamp moment  `json:"timestamp"`

	// From the assistant.
	ID           text           `json:"id"`
	Model        text           `json:"model"`
	Usage        *usage         `json:"usage"`
	Refusal      text           `json:"refusal"`
	ToolCalls    list[toolCall] `json:"tool_calls"`
	FunctionCall *function      `json:"function_call"` // the form before tool_calls

	// From a tool.
	ToolCallID text `json:"tool_call_id"`
	Name       text `json:"name"`
	IsError    flag `json:"is_error"`
}

type toolCall struct {
	ID       text      `json:"id"`
	Function *function `json:"function"`
	Custom   *function `json:"custom"`
}

type function struct {
	Name      string    `json:"name"`
	Arguments arguments `json:"arguments"`
	Input     arguments `json:"input"` // of a custom tool
}

func (f *function) call(id text) call {
	if f.Arguments == nil {
		return call{string(id), f.Name, f.Input}
	}
	return call{string(id), f.Name, f.Arguments}
}

// UnmarshalJSONFrom reads a list of messages as the whole run.
func (b *builder) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*b = builder{}
	return each(dec, func() error { return json.UnmarshalDecode(dec, &nextMessage{b}) })
}

// nextMessage adds a message as it is decoded, so that errors carry its place.
type nextMessage struct{ to *builder }

func (n *nextMessage) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var m message
	if err := json.UnmarshalDecode(dec, &m); err != nil {
		return err
	}
	return cmp.Or(n.to.add(&m), n.to.checkLength())
}

func (b *builder) add(m *message) error {
	at := m.Timestamp.time
	switch role := strings.ToLower(strings.TrimSpace(m.Role)); role {
	case "system", "developer":
		b.say(System, at, m.Content.texts...)
	case "user":
		if !m.Content.present {
			return errors.New(`the user's message has no "content"`)
		}
		b.hear(at, &m.Content, nil)
	case "assistant":
		return b.reply(b.ask(string(m.Model), at), at, m)
	case "tool", "function":
		if len(m.Content.results) == 0 {
			b.settle(at, result{string(m.ToolCallID), string(m.Name), m.Content.String(), bool(m.IsError)})
		} else {
			b.hear(at, &m.Content, nil)
		}
	case "":
		return errors.New(`the message has no "role"`)
	default:
		return fmt.Errorf("the role %s is not system, developer, user, assistant or tool", quote(m.Role))
	}
	return nil
}

// hear adds a message in the user's role. Its results go to their calls, and
// texts that start with one of the program's marks are not the user speaking.
func (b *builder) hear(at time.Time, c *content, marks []string) {
	for _, r := range c.results {
		b.settle(at, r)
	}
	var last *turn
	for _, s := range c.texts {
		kind := User
		if hasMark(s, marks...) {
			kind = System
		}
		if last == nil || last.Kind != kind {
			last = b.say(kind, at)
		}
		last.texts = append(last.texts, s)
	}
}

func hasMark(s string, marks ...string) bool {
	s = strings.TrimSpace(s)
	return slices.ContainsFunc(marks, func(mark string) bool { return strings.HasPrefix(s, mark) })
}

// reply adds an assistant's message to the turn that it is, or is a piece of.
func (b *builder) reply(t *turn, at time.Time, m *message) error {
	if m.Content.foreign {
		return errors.New(`a tool call is in neither OpenAI's form ("tool_calls") nor Anthropic's ("tool_use")`)
	}
	calls := m.Content.calls
	for i, c := range m.ToolCalls {
		f := cmp.Or(c.Function, c.Custom)
		if f == nil {
			return fmt.Errorf(`tool call %d has no "function"`, i+1)
		}
		calls = append(calls, f.call(c.ID))
	}
	if m.FunctionCall != nil && len(calls) == 0 {
		calls = append(calls, m.FunctionCall.call(""))
	}
	m.Content.say(string(m.Refusal))
	b.answer(t, at, m.Content.texts, calls...)
	t.use(m.Usage.tokens())
	return nil
}

// messageLog reads a file with a message per line.
type messageLog struct {
	run     builder
	content digest
}

func (l *messageLog) add(rec record) error {
	if err := decode(rec, &nextMessage{&l.run}); err != nil {
		return err
	}
	l.content.add(rec.data)
	return nil
}

func (l *messageLog) transcripts() []*Transcript {
	return []*Transcript{l.run.transcript(messagesSource+"/"+l.content.String(), messagesSource, "")}
}
