package providers

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/schemas"
)

// gemini is Google's generateContent.
type gemini struct{}

func (gemini) list() string { return "contents" }

// spelling returns the one of a field's two names that has returns true for.
func spelling(camel, snake string, has func(string) bool) string {
	if has(snake) {
		return snake
	}
	return camel
}

func geminiConfig(r *Request) (name string, config gjson.Result) {
	name = spelling("generationConfig", "generation_config", func(name string) bool { return r.raw(name) != nil })
	return name, r.get(name)
}

func (gemini) describe(r *Request) error {
	_, config := geminiConfig(r)
	r.State = r.get("cachedContent").Str + r.get("cached_content").Str
	for _, tool := range r.get("tools").Array() {
		if either(tool, "googleSearch", "google_search", "googleSearchRetrieval", "google_search_retrieval").Exists() {
			r.HostedTools, r.Searches = r.HostedTools+1, r.Searches+assumedSearches
		} else if !either(tool, "functionDeclarations", "function_declarations").Exists() {
			r.HostedTools++
		}
	}
	err := errors.Join(
		readCap(either(config, "maxOutputTokens", "max_output_tokens"), &r.OutputCap),
		readCap(either(config, "candidateCount", "candidate_count"), &r.Choices))
	if r.Choices = max(r.Choices, 1); r.OutputCap == 0 {
		r.OutputCap = NoCap
	}
	return err
}

func (gemini) withCap(r *Request, tokens int64) *Request {
	name, config := geminiConfig(r)
	field := spelling("maxOutputTokens", "max_output_tokens", func(name string) bool { return config.Get(name).Exists() })
	return r.with(name, setIn(config, field, itoa(tokens)))
}

func (gemini) fromModel(item gjson.Result) bool { return item.Get("role").Str == "model" }

func (gemini) results(item gjson.Result) (found []resultPart) {
	for _, part := range item.Get("parts").Array() {
		if result := either(part, "functionResponse", "function_response"); result.IsObject() {
			// Clients make up ids where the model gave none, so calls and results meet by name and order.
			found = append(found, resultPart{result.Get("name").Str, result})
		}
	}
	return found
}

func (gemini) readResult(result gjson.Result) (content gjson.Result, failed bool) {
	response := result.Get("response")
	return response, response.Get("error").Type > gjson.False
}

func (gemini) note(text string) string {
	return `{"role":"user","parts":[{"text":` + quote(text) + `}]}`
}

func (gemini) result(call ToolCall, r *ToolResult) string {
	response := string(r.Result)
	switch {
	case gjson.Parse(response).IsObject():
	case r.Failed:
		response = `{"error":` + response + `}`
	default:
		response = `{"output":` + response + `}`
	}
	part := fmt.Sprintf(`{"functionResponse":{"name":%s,"response":%s}}`, quote(call.Name), response)
	if id := gjson.Get(call.raw, "functionCall.id"); id.Exists() {
		part = set(part, "functionResponse.id", id.Raw)
	}
	return part
}

func (gemini) nesting() (calls, results string) { return "parts", "parts" }

const geminiParts = "candidates.0.content.parts"

func (gemini) read(body gjson.Result, reply *Reply) {
	reply.ID, reply.Model = body.Get("responseId").Str, body.Get("modelVersion").Str
	parts := body.Get(geminiParts).Array()
	reply.turn = []string{`{"role":"model","parts":` + array(raws(parts)) + `}`}
	var text strings.Builder
	for i, part := range parts {
		if call := part.Get("functionCall"); call.IsObject() {
			name := call.Get("name").Str
			reply.Calls = append(reply.Calls, ToolCall{
				ID: name, Name: name, Args: arguments(call.Get("args")), index: len(reply.Calls), path: geminiParts + "." + itoa(i), raw: part.Raw,
			})
		} else if !part.Get("thought").Bool() {
			text.WriteString(part.Get("text").Str)
		}
	}
	reply.Text = text.String()
	usage := body.Get("usageMetadata")
	if !usage.Get("promptTokenCount").Exists() {
		return
	}
	modality := func(list, name string) int64 { return count(usage, list+`.#(modality=="`+name+`").tokenCount`) }
	cached := count(usage, "cachedContentTokenCount")
	use := prices.Use{
		Tokens: schemas.Tokens{
			InputUncached: max(count(usage, "promptTokenCount")-cached, 0) + count(usage, "toolUsePromptTokenCount"), CacheRead: cached,
			Output: count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
		},
		AudioInput:  max(modality("promptTokensDetails", "AUDIO")-modality("cacheTokensDetails", "AUDIO"), 0),
		AudioOutput: modality("candidatesTokensDetails", "AUDIO"), ImageOutput: modality("candidatesTokensDetails", "IMAGE"),
		Searches: count(body, "candidates.0.groundingMetadata.webSearchQueries.#"),
		Tier:     tier(strings.TrimPrefix(strings.ToLower(cmp.Or(usage.Get("serviceTier").Str, "standard")), "service_tier_")),
	}
	if strings.HasPrefix(reply.Model, "gemini-2") { // billed by the prompt, where later models are by the query
		use.Searches = min(use.Searches, 1)
	}
	reply.Uses = []prices.Use{use}
}

func (gemini) assembler() assembler { return &geminiAssembler{top: map[string]string{}} }

type geminiAssembler struct {
	top   map[string]string // the last of each, since a running total may fall
	parts []string
	ended bool
}

func (a *geminiAssembler) add(data gjson.Result) (decisive bool) {
	for _, path := range []string{"responseId", "modelVersion", "usageMetadata", "error", "candidates.0.groundingMetadata"} {
		if v := data.Get(path); v.Exists() && v.Raw != "{}" && (path != "usageMetadata" || v.Get("promptTokenCount").Exists()) {
			a.top[path] = v.Raw
		}
	}
	parts := data.Get(geminiParts).Array()
	a.parts = append(a.parts, raws(parts)...)
	a.ended = a.ended || data.Get("candidates.0.finishReason").Str != "" || data.Get("promptFeedback.blockReason").Str != ""
	return a.ended || a.top["error"] != "" || slices.ContainsFunc(parts, isCallPart)
}

func (a *geminiAssembler) body() (string, bool) {
	body := `{"candidates":[{}]}`
	for path, value := range a.top {
		body = set(body, path, value)
	}
	parts := slices.DeleteFunc(slices.Clone(a.parts), func(part string) bool { return string(compact([]byte(part))) == `{"text":""}` })
	return set(body, geminiParts, array(parts)), a.ended
}

func (gemini) splice(s *Splice, raw []byte) []byte {
	if len(s.dropped) == 0 {
		return raw
	}
	parts := gjson.GetBytes(raw, geminiParts).Array()
	count := len(parts)
	parts = slices.DeleteFunc(parts, func(part gjson.Result) bool {
		if !isCallPart(part) {
			return false
		}
		s.geminiCalls++
		return s.dropped[s.geminiCalls-1]
	})
	if len(parts) == count {
		return raw
	}
	if len(parts) == 0 {
		parts = []gjson.Result{gjson.Parse(`{"text":""}`)}
	}
	return []byte(set(string(raw), geminiParts, array(raws(parts))))
}
