package providers

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// chat is OpenAI Chat Completions.
type chat struct{}

func (chat) list() string { return "messages" }

func (chat) describe(r *Request) error {
	if r.get("functions").IsArray() {
		return errors.New("it uses the old field functions, whose calls Reins cannot guard: use tools")
	}
	r.Tier = tier(r.get("service_tier").Str)
	if r.get("web_search_options").IsObject() {
		r.HostedTools, r.Searches = 1, 1
	}
	old := int64(NoCap)
	err := errors.Join(readCap(r.get("max_tokens"), &old), readCap(r.get("max_completion_tokens"), &r.OutputCap), readCap(r.get("n"), &r.Choices))
	r.OutputCap, r.Choices = max(r.OutputCap, old), max(r.Choices, 1)
	return err
}

// withCap keeps to the client's own field. Reasoning models refuse the old one,
// and compatible services may not know the new.
func (chat) withCap(r *Request, tokens int64) *Request {
	old, current := r.get("max_tokens").Type == gjson.Number, r.get("max_completion_tokens").Type == gjson.Number
	if !old && !current {
		name := strings.ToLower(strings.TrimPrefix(r.Model, "ft:"))
		current = strings.HasPrefix(name, "gpt-") || strings.HasPrefix(name, "chatgpt-") || (len(name) > 1 && name[0] == 'o' && name[1] <= '9')
		old = !current
	}
	if old {
		r = r.with("max_tokens", itoa(tokens))
	}
	if current {
		r = r.with("max_completion_tokens", itoa(tokens))
	}
	return r
}

func (chat) fromModel(item gjson.Result) bool { return item.Get("role").Str == "assistant" }

func (chat) results(item gjson.Result) []resultPart {
	if item.Get("role").Str != "tool" {
		return nil
	}
	return []resultPart{{item.Get("tool_call_id").Str, item}}
}

func (chat) readResult(item gjson.Result) (content gjson.Result, failed bool) {
	return item.Get("content"), false
}

func (chat) note(text string) string { return `{"role":"user","content":` + quote(text) + `}` }

func (chat) result(call ToolCall, r *ToolResult) string {
	return fmt.Sprintf(`{"role":"tool","tool_call_id":%s,"content":%s}`, quote(call.ID), r.unmarked())
}

func (chat) nesting() (calls, results string) { return "tool_calls", "" }

func (chat) read(body gjson.Result, reply *Reply) {
	reply.ID, reply.Model, reply.Uses = body.Get("id").Str, body.Get("model").Str, openAIUse(body)
	if strings.Contains(reply.Model, "-search-") && reply.Uses != nil {
		reply.Uses[0].Searches = 1
	}
	for c, choice := range body.Get("choices").Array() {
		message := choice.Get("message")
		reply.Text += textOf(message.Get("content"))
		if c == 0 {
			reply.turn = []string{remove(message.Raw, "annotations")}
		}
		for i, call := range message.Get("tool_calls").Array() {
			tool := ToolCall{ID: call.Get("id").Str, index: i, path: fmt.Sprintf("choices.%d.message.tool_calls.%d", c, i), raw: call.Raw}
			if custom := call.Get("custom"); custom.IsObject() {
				tool.Name, tool.Args = custom.Get("name").Str, []byte(quote(custom.Get("input").Str))
			} else {
				tool.Name, tool.Args = call.Get("function.name").Str, arguments(call.Get("function.arguments"))
			}
			reply.Calls = append(reply.Calls, tool)
		}
	}
}

func (chat) assembler() assembler {
	return &chatAssembler{top: map[string]string{}, text: map[string]*strings.Builder{}}
}

type chatAssembler struct {
	top      map[string]string
	text     map[string]*strings.Builder // the message's fields that come in pieces
	calls    chatCalls
	finished bool
}

type chatCall struct {
	index      int64
	first      gjson.Result
	name, args strings.Builder
}

func (a *chatAssembler) add(data gjson.Result) (decisive bool) {
	if data.Raw == done {
		a.finished = true
		return true
	}
	data.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "id", "model", "service_tier", "usage", "error":
			if value.Type != gjson.Null && value.Raw != `""` {
				a.top[key.Str] = value.Raw
			}
		case "choices":
			for _, choice := range value.Array() {
				decisive = a.addChoice(choice) || decisive
			}
		}
		return true
	})
	return decisive || a.top["error"] != ""
}

func (a *chatAssembler) addChoice(choice gjson.Result) (decisive bool) {
	choice.Get("delta").ForEach(func(key, value gjson.Result) bool {
		if value.Type == gjson.String && key.Str != "role" {
			if a.text[key.Str] == nil {
				a.text[key.Str] = &strings.Builder{}
			}
			a.text[key.Str].WriteString(value.Str)
		} else if key.Str == "tool_calls" {
			for _, piece := range value.Array() {
				a.addCall(piece)
			}
		}
		return true
	})
	a.finished = a.finished || choice.Get("finish_reason").Str != ""
	return a.finished || len(a.calls) > 0
}

// chatCalls are the calls of a stream, in the order in which they began.
type chatCalls []*chatCall

// ordinal returns which call a piece belongs to, and adds the call if it is new.
func (calls *chatCalls) ordinal(piece gjson.Result) int {
	index, id := piece.Get("index").Int(), piece.Get("id").Str
	for i, known := range slices.Backward(*calls) {
		// Some compatible services give every call the same index.
		if known.index == index && (id == "" || id == known.first.Get("id").Str) {
			return i
		}
	}
	*calls = append(*calls, &chatCall{index: index, first: piece})
	return len(*calls) - 1
}

func (a *chatAssembler) addCall(piece gjson.Result) {
	i := a.calls.ordinal(piece)
	call := a.calls[i]
	if name := either(piece, "function.name", "custom.name").Str; name != call.name.String() {
		call.name.WriteString(name)
	}
	call.args.WriteString(either(piece, "function.arguments", "custom.input").String())
}

func (a *chatAssembler) body() (string, bool) {
	message := `{"role":"assistant","content":null}`
	for _, name := range slices.Sorted(maps.Keys(a.text)) {
		message = set(message, gjson.Escape(name), quote(a.text[name].String()))
	}
	var calls []string
	for _, call := range a.calls {
		kind, args := "function", "arguments"
		if call.first.Get("custom").IsObject() {
			kind, args = "custom", "input"
		}
		raw := set(remove(call.first.Raw, "index"), "type", quote(kind))
		calls = append(calls, set(set(raw, kind+".name", quote(call.name.String())), kind+"."+args, quote(call.args.String())))
	}
	if calls != nil {
		message = set(message, "tool_calls", array(calls))
	}
	body := `{"choices":[{"message":` + message + `}]}`
	for name, value := range a.top {
		body = set(body, name, value)
	}
	return body, a.finished
}

func (chat) splice(s *Splice, raw []byte) []byte {
	data := string(raw)
	if s.hideUsage && gjson.Get(data, "choices.#").Int() == 0 && gjson.Get(data, "usage").IsObject() && !gjson.Get(data, "error").Exists() {
		return nil
	}
	if s.id == "" {
		s.id = gjson.Get(data, "id").Str
	}
	const role = "choices.0.delta.role"
	if s.opened = s.opened || gjson.Get(data, role).Str != ""; !s.edited {
		return raw
	}
	// The official SDKs refuse a second id, and join a second role to the first.
	if s.id != "" {
		data = set(data, "id", quote(s.id))
	}
	if s.continued {
		data = remove(data, role)
	}
	const path = "choices.0.delta.tool_calls"
	pieces := gjson.Get(data, path).Array()
	var kept []string
	for _, piece := range pieces {
		call := s.chatCalls.ordinal(piece)
		if piece, ok := s.renumber(set(piece.Raw, "index", itoa(call)), "index"); ok {
			kept = append(kept, piece)
		}
	}
	switch {
	case len(pieces) == 0:
	case kept == nil:
		data = remove(data, path)
	default:
		data = set(data, path, array(kept))
	}
	return []byte(data)
}
