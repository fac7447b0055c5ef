package providers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/schemas"
)

// messages is Anthropic's Messages API.
type messages struct{}

func (messages) list() string { return "messages" }

const (
	leastThinking = 1024 // the API's own floor for budget_tokens, which must be below max_tokens
	advisorOutput = 32_000
)

func (messages) describe(r *Request) error {
	r.State = r.get("thread").String()
	r.Tier, r.Regional = tier(r.get("speed").Str), r.get("inference_geo").Str == "us"
	if r.get("thinking").Get("budget_tokens").Exists() {
		r.LeastCap = leastThinking + leastThinking/4
	}
	r.HostedTools = r.get("mcp_servers").Get("#").Int()
	r.get("tools").ForEach(func(_, tool gjson.Result) bool {
		switch kind := tool.Get("type").Str; {
		case strings.HasPrefix(kind, "web_search"):
			searches := count(tool, "max_uses")
			if searches == 0 {
				searches = assumedSearches
			}
			r.HostedTools, r.Searches = r.HostedTools+1, r.Searches+searches
		case strings.HasPrefix(kind, "web_fetch") || strings.HasPrefix(kind, "code_execution"):
			r.HostedTools++
		case strings.HasPrefix(kind, "advisor"):
			advisor := Advisor{tool.Get("model").Str, count(tool, "max_tokens")}
			if advisor.OutputCap == 0 {
				advisor.OutputCap = advisorOutput
			}
			r.HostedTools, r.Advisors = r.HostedTools+1, append(r.Advisors, advisor)
		}
		return true
	})
	return readCap(r.get("max_tokens"), &r.OutputCap)
}

func (messages) withCap(r *Request, tokens int64) *Request {
	if thinking := r.get("thinking"); count(thinking, "budget_tokens") >= tokens {
		r = r.with("thinking", set(thinking.Raw, "budget_tokens", itoa(max(tokens*3/4, leastThinking))))
	}
	return r.with("max_tokens", itoa(tokens))
}

func (messages) fromModel(item gjson.Result) bool { return item.Get("role").Str == "assistant" }

func (messages) results(item gjson.Result) (found []resultPart) {
	for _, block := range item.Get("content").Array() {
		if block.IsObject() && block.Get("type").Str == "tool_result" {
			found = append(found, resultPart{block.Get("tool_use_id").Str, block})
		}
	}
	return found
}

func (messages) readResult(block gjson.Result) (content gjson.Result, failed bool) {
	return block.Get("content"), block.Get("is_error").Bool()
}

func (messages) note(text string) string {
	return `{"role":"user","content":[{"type":"text","text":` + quote(text) + `}]}`
}

func (messages) result(call ToolCall, r *ToolResult) string {
	return fmt.Sprintf(`{"type":"tool_result","tool_use_id":%s,"is_error":%t,"content":%s}`, quote(call.ID), r.Failed, r.content())
}

func (messages) nesting() (calls, results string) { return "content", "content" }

func (messages) read(body gjson.Result, reply *Reply) {
	reply.ID, reply.Model = body.Get("id").Str, body.Get("model").Str
	blocks := body.Get("content").Array()
	reply.Text, reply.turn = textOf(body.Get(`content.#(type=="text")#`)), []string{`{"role":"assistant","content":` + array(raws(blocks)) + `}`}
	for i, block := range blocks {
		if block.Get("type").Str == "tool_use" {
			reply.Calls = append(reply.Calls, ToolCall{
				ID: block.Get("id").Str, Name: block.Get("name").Str, Args: arguments(block.Get("input")),
				index: i, path: "content." + itoa(i), raw: block.Raw,
			})
		}
	}
	usage := body.Get("usage")
	if !usage.IsObject() {
		return
	}
	// The top level leaves out compaction and advisors. The iterations have everything.
	parts := usage.Get("iterations").Array()
	if len(parts) == 0 {
		parts = []gjson.Result{usage}
	}
	for _, part := range parts {
		reply.Uses = append(reply.Uses, prices.Use{
			Model: part.Get("model").Str, Tier: tier(usage.Get("speed").Str), Regional: usage.Get("inference_geo").Str == "us",
			CacheWrite1h: count(part, "cache_creation.ephemeral_1h_input_tokens"),
			Tokens: schemas.Tokens{
				InputUncached: count(part, "input_tokens"), Output: count(part, "output_tokens"),
				CacheRead: count(part, "cache_read_input_tokens"), CacheWrite: count(part, "cache_creation_input_tokens"),
			},
		})
	}
	reply.Uses[0].Searches = count(usage, "server_tool_use.web_search_requests")
	reply.Unbilled = body.Get("stop_reason").Str == "refusal" && len(blocks) == 0 && len(parts) == 1
}

func (messages) assembler() assembler {
	return &messagesAssembler{message: "{}", byIndex: map[int64]*block{}}
}

type messagesAssembler struct {
	message string
	blocks  []*block
	byIndex map[int64]*block
	ended   bool
}

type block struct {
	start  string
	pieces map[string]*strings.Builder // by the field of the deltas
}

func (a *messagesAssembler) add(data gjson.Result) (decisive bool) {
	switch data.Get("type").Str {
	case "message_start":
		a.message = setIn(data.Get("message"), "role", `"assistant"`)
		for _, whole := range data.Get("message.content").Array() {
			a.blocks = append(a.blocks, &block{start: whole.Raw})
			decisive = decisive || whole.Get("type").Str == "tool_use"
		}
	case "content_block_start":
		b := &block{setIn(data.Get("content_block"), "type", data.Get("content_block.type").Raw), map[string]*strings.Builder{}}
		a.blocks, a.byIndex[data.Get("index").Int()] = append(a.blocks, b), b
		return data.Get("content_block.type").Str == "tool_use"
	case "content_block_delta":
		if b := a.byIndex[data.Get("index").Int()]; b != nil {
			b.add(data.Get("delta"))
		}
	case "message_delta": // its figures are totals, and those that it leaves out stand
		data.Get("usage").ForEach(func(key, value gjson.Result) bool {
			if value.Type != gjson.Null {
				a.message = set(a.message, "usage."+gjson.Escape(key.Str), value.Raw)
			}
			return true
		})
		a.message, a.ended = set(a.message, "stop_reason", quote(data.Get("delta.stop_reason").Str)), true
	case "error":
		a.message = set(a.message, "error", setIn(data.Get("error"), "message", quote(data.Get("error.message").Str)))
		return true
	}
	return decisive || a.ended
}

func (b *block) add(delta gjson.Result) {
	delta.ForEach(func(key, value gjson.Result) bool {
		if key.Str == "citation" {
			b.start = set(b.start, "citations", array(append(raws(gjson.Get(b.start, "citations").Array()), value.Raw)))
		} else if key.Str != "type" && value.Type == gjson.String {
			if b.pieces[key.Str] == nil {
				b.pieces[key.Str] = &strings.Builder{}
			}
			b.pieces[key.Str].WriteString(value.Str)
		}
		return true
	})
}

func (a *messagesAssembler) body() (string, bool) {
	blocks := make([]string, len(a.blocks))
	for i, b := range a.blocks {
		blocks[i] = b.start
		for _, name := range slices.Sorted(maps.Keys(b.pieces)) {
			if text := b.pieces[name].String(); name != "partial_json" {
				blocks[i] = set(blocks[i], gjson.Escape(name), quote(gjson.Get(b.start, gjson.Escape(name)).Str+text))
			} else if gjson.Valid(text) {
				blocks[i] = set(blocks[i], "input", text)
			} else if text != "" { // cut off at the cap
				blocks[i] = set(blocks[i], "input", `{"partial_json":`+quote(text)+`}`)
			}
		}
	}
	return set(a.message, "content", array(blocks)), a.ended
}

func (messages) splice(s *Splice, raw []byte) []byte {
	data, ok := s.renumber(string(raw), "index")
	start := gjson.Get(data, "type").Str == "message_start"
	if !ok || (start && s.continued) {
		return nil
	}
	if start {
		s.opened = true
		s.blocks += int(gjson.Get(data, "message.content.#").Int())
	}
	return []byte(data)
}

// unfoldStart returns a message_start that comes with whole blocks as events that
// can be edited one by one. For any other event it returns nil.
func unfoldStart(e Event) (parts []Event) {
	data := gjson.Parse(view(e.data))
	blocks := data.Get("message.content")
	if data.Get("type").Str != "message_start" || !blocks.IsArray() || !blocks.Get("0").Exists() {
		return nil
	}
	add := func(kind, fields string) {
		data := compact([]byte(`{"type":"` + kind + `",` + fields + `}`))
		parts = append(parts, Event{fmt.Appendf(nil, "event: %s\ndata: %s\n\n", kind, data), data})
	}
	add("message_start", `"message":`+set(data.Get("message").Raw, "content", "[]"))
	for i, block := range blocks.Array() {
		add("content_block_start", `"index":`+itoa(i)+`,"content_block":`+block.Raw)
		add("content_block_stop", `"index":`+itoa(i))
	}
	return parts
}
