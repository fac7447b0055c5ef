package providers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/schemas"
)

// responses is the OpenAI Responses API.
type responses struct{}

func (responses) list() string { return "input" }

// assumedSearches is how often a search tool is taken to run, where a request does not bound it.
const assumedSearches = 3

func (f responses) describe(r *Request) error {
	if input := gjson.Parse(view(r.raw("input"))); input.Type == gjson.String {
		r.items = []string{f.note(input.Str)}
	}
	conversation := r.get("conversation")
	r.State = r.get("previous_response_id").Str + conversation.String() + r.get("prompt").String()
	r.Final, r.Tier, r.LeastCap = conversation.Type != gjson.Null, tier(r.get("service_tier").Str), 16
	r.Background = r.get("background").Bool()
	for _, kind := range r.get("tools").Get("#.type").Array() {
		switch name, _, _ := strings.Cut(kind.Str, "_preview"); name {
		case "web_search", "file_search":
			r.HostedTools, r.Searches = r.HostedTools+1, r.Searches+assumedSearches
		case "mcp", "code_interpreter", "image_generation":
			r.HostedTools++
		}
	}
	return readCap(r.get("max_output_tokens"), &r.OutputCap)
}

func (responses) withCap(r *Request, tokens int64) *Request {
	return r.with("max_output_tokens", itoa(tokens))
}

func (responses) fromModel(item gjson.Result) bool {
	if role := item.Get("role").Str; role != "" {
		return role == "assistant"
	}
	return !strings.HasSuffix(item.Get("type").Str, "_output")
}

func (responses) results(item gjson.Result) []resultPart {
	if !strings.HasSuffix(item.Get("type").Str, "_output") {
		return nil
	}
	return []resultPart{{either(item, "call_id", "id").Str, item}}
}

func (responses) readResult(item gjson.Result) (content gjson.Result, failed bool) {
	return either(item, "output", "tools"), item.Get("status").Str == "failed"
}

func (responses) note(text string) string { return chat{}.note(text) }

func (responses) result(call ToolCall, r *ToolResult) string {
	kind := gjson.Get(call.raw, "type").Str
	item := fmt.Sprintf(`{"type":%s,"call_id":%s,"output":%s}`, quote(kind+"_output"), quote(call.ID), r.unmarked())
	switch result := gjson.ParseBytes(r.Result); {
	case kind == "apply_patch_call" && r.Failed:
		return set(item, "status", `"failed"`)
	case kind == "apply_patch_call":
		return set(item, "status", `"completed"`)
	case kind == "shell_call" && r.Failed && !result.IsArray():
		return set(item, "output", `[{"stdout":"","stderr":`+r.content()+`,"outcome":{"type":"exit","exit_code":1}}]`)
	case (kind == "shell_call" && result.IsArray()) || (kind == "computer_call" && result.IsObject()):
		return set(item, "output", result.Raw)
	}
	return item
}

func (responses) nesting() (calls, results string) { return "", "" }

// resendable returns output items as input. Where the provider stores nothing,
// an id refers to nothing, and reasoning is of use only with its content.
func (r *Request) resendable(items []string, shown int) (kept []string, stillShown int) {
	if r.get("store").Type != gjson.False {
		return items, shown
	}
	for i, item := range items {
		if gjson.Get(item, "type").Str != "reasoning" {
			item = remove(item, "id")
		} else if gjson.Get(item, "encrypted_content").Str == "" {
			continue
		}
		if kept = append(kept, item); i < shown {
			stillShown++
		}
	}
	return kept, stillShown
}

// mayRunOnClient reports whether an output item is a call that needs a result.
func mayRunOnClient(item gjson.Result) bool {
	kind := item.Get("type").Str
	return kind == "function_call" || (strings.HasSuffix(kind, "_call") && item.Get("call_id").Str != "")
}

// imageModel prices the image tool, whose model a response does not name.
const imageModel = "gpt-image-1"

func (responses) read(body gjson.Result, reply *Reply) {
	status, output := body.Get("status").Str, body.Get("output").Array()
	reply.ID, reply.Model, reply.Pending = body.Get("id").Str, body.Get("model").Str, status == "queued" || status == "in_progress"
	reply.turn = raws(output)
	kinds, answered := map[string]int64{}, map[string]bool{}
	for _, item := range output {
		kind := item.Get("type").Str
		if kinds[kind]++; strings.HasSuffix(kind, "_output") {
			answered[item.Get("call_id").Str] = true // the provider ran it
		}
	}
	for i, item := range output {
		kind, id := item.Get("type").Str, item.Get("call_id").Str
		if kind == "message" {
			reply.Text += textOf(item.Get("content"))
		}
		if !mayRunOnClient(item) || answered[id] {
			continue
		}
		call := ToolCall{ID: id, Name: item.Get("name").Str, index: i, path: "output." + itoa(i), raw: item.Raw}
		if call.Name == "" {
			call.Name = strings.TrimSuffix(kind, "_call")
		}
		if call.Args = arguments(either(item, "arguments", "action", "actions", "operation")); kind == "custom_tool_call" {
			call.Args = []byte(quote(item.Get("input").Str))
		}
		reply.Calls = append(reply.Calls, call)
	}
	if reply.Uses = openAIUse(body); reply.Uses == nil {
		return
	}
	reply.Uses[0].Searches, reply.Uses[0].FileSearches = kinds["web_search_call"], kinds["file_search_call"]
	if body.Get("tool_usage.web_search.num_requests").Exists() {
		reply.Uses[0].Searches = count(body, "tool_usage.web_search.num_requests")
	}
	if image := body.Get("tool_usage.image_gen"); count(image, "output_tokens") > 0 {
		tokens := schemas.Tokens{InputUncached: count(image, "input_tokens"), Output: count(image, "output_tokens")}
		reply.Uses = append(reply.Uses, prices.Use{Model: imageModel, Tokens: tokens, ImageOutput: tokens.Output})
	}
}

func (responses) assembler() assembler { return &responsesAssembler{} }

type responsesAssembler struct {
	response, failure gjson.Result
	items             []string
	text              strings.Builder // of the item in progress
	ended             bool
}

func endsResponse(kind string) bool {
	return kind == "response.completed" || kind == "response.incomplete" || kind == "response.failed"
}

func (a *responsesAssembler) add(data gjson.Result) (decisive bool) {
	switch kind := data.Get("type").Str; {
	case kind == "response.output_item.added":
		item := data.Get("item")
		return mayRunOnClient(item) || item.Get("call_id").Exists()
	case kind == "response.output_item.done":
		a.items = append(a.items, data.Get("item").Raw)
		a.text.Reset()
		return mayRunOnClient(data.Get("item"))
	case strings.HasSuffix(kind, ".delta"):
		a.text.WriteString(data.Get("delta").Str)
	case kind == "error":
		a.failure = either(data, "error", "@this")
		return true
	case data.Get("response").IsObject():
		a.response, a.ended = data.Get("response"), a.ended || endsResponse(kind)
		return a.ended || slices.ContainsFunc(a.response.Get("output").Array(), mayRunOnClient)
	}
	return a.ended
}

func (a *responsesAssembler) body() (string, bool) {
	body, items := setIn(a.response, "object", `"response"`), a.items
	if !a.ended {
		body = remove(body, "status")
		items = append(slices.Clip(items), `{"type":"message","content":`+quote(a.text.String())+`}`)
	}
	// Some services leave the output out of the last event.
	if int64(len(items)) > a.response.Get("output.#").Int() {
		body = set(body, "output", array(items))
	}
	if a.failure.Exists() && !a.response.Get("error").IsObject() {
		body = set(body, "error", a.failure.Raw)
	}
	return body, a.ended
}

func (responses) splice(s *Splice, raw []byte) []byte {
	data, ok := s.renumber(string(raw), "output_index")
	kind := gjson.Get(data, "type").Str
	switch response := gjson.Get(data, "response"); {
	case !ok:
		return nil
	case response.Exists() && !endsResponse(kind):
		if s.opened = true; s.continued {
			return nil
		}
	case kind == "response.output_item.done":
		s.items = append(s.items, gjson.Get(data, "item").Raw)
	case endsResponse(kind) && s.edited:
		items := slices.Clone(s.items[:s.kept])
		for i, item := range response.Get("output").Array() {
			if !s.dropped[i] {
				items = append(items, item.Raw)
			}
		}
		data = set(data, "response.output", array(items))
	}
	if s.edited && gjson.Get(data, "sequence_number").Exists() {
		data = set(data, "sequence_number", itoa(s.sequence))
	}
	s.sequence++
	return []byte(data)
}

// plain is a route of OpenAI's that reports usage, and has no tools or cap.
type plain struct {
	responses
	writes bool
}

// compactionOutput is a guess at the tokens in a conversation's summary.
const compactionOutput = 8000

func (plain) list() string { return "" }

func (f plain) describe(r *Request) error {
	r.HasTools, r.FixedOutput, r.OutputCap, r.State = false, true, 0, r.get("previous_response_id").Str
	if f.writes {
		r.OutputCap = compactionOutput
	}
	return nil
}

func (plain) read(body gjson.Result, reply *Reply) {
	reply.Model, reply.Uses = body.Get("model").Str, openAIUse(body)
}
