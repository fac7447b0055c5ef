package providers

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/schemas"
)

func sse(events ...string) string {
	return "data: " + strings.Join(events, "\r\n\r\ndata: ") + "\r\n\r\n"
}

func read(api API, body string) *Reply {
	if !strings.HasPrefix(body, "data:") {
		reply, _ := ParseReply(api, []byte(body))
		return reply
	}
	return readStream(formats[api], []byte(body))
}

func tokens(uncached, read, write, output int64) schemas.Tokens {
	return schemas.Tokens{InputUncached: uncached, CacheRead: read, CacheWrite: write, Output: output}
}

var replies = map[string]struct {
	api   API
	body  string
	uses  []prices.Use
	calls string
}{
	"OpenAI's input includes the cache": {
		Chat, `{"model":"m","service_tier":"priority","usage":{"prompt_tokens":100,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":30}}}`,
		[]prices.Use{{Model: "m", Tokens: tokens(10, 60, 30, 7), Tier: "priority"}}, "",
	},
	"counts never go negative": {
		Chat, `{"usage":{"prompt_tokens":5,"completion_tokens":-3,"prompt_tokens_details":{"cached_tokens":9}}}`, []prices.Use{{Tokens: tokens(0, 9, 0, 0)}}, "",
	},
	"null usage is not zero": {Responses, `{"status":"queued","usage":null}`, nil, ""},
	"calls that share an index, and usage that is not last": {
		Chat, sse(
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"one","arguments":"{\"n\":"}}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":" 1}"}},{"index":0,"id":"b","function":{"name":"two","arguments":"{oops"}}]},"finish_reason":"tool_calls"}]}`,
			`{"choices":[],"usage":{"prompt_tokens":4,"completion_tokens":2}}`, `{"choices":[],"usage":null}`, done),
		[]prices.Use{{Tokens: tokens(4, 0, 0, 2)}}, `one{"n":1} two"{oops"`,
	},
	"only the client's calls, named by type if need be": {
		Responses, `{"usage":{"input_tokens":1,"output_tokens":1},"output":[{"type":"web_search_call"},{"type":"mcp_call","name":"hosted"},` +
			`{"type":"shell_call","call_id":"s"},{"type":"shell_call_output","call_id":"s"},{"type":"apply_patch_call","call_id":"p","operation":{"path":"a"}},` +
			`{"type":"custom_tool_call","call_id":"c","name":"sql","input":"DROP"}]}`,
		[]prices.Use{{Tokens: tokens(1, 0, 0, 1), Searches: 1}}, `apply_patch{"path":"a"} sql"DROP"`,
	},
	"a last event without its output": {
		Responses, sse(`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"c","name":"f","arguments":""}}`, `{"type":"response.completed","response":{"output":[]}}`),
		nil, "f{}",
	},
	"Anthropic's deltas overwrite": {
		Messages, sse(
			`{"type":"message_start","message":{"usage":{"input_tokens":7,"output_tokens":1,"cache_creation_input_tokens":5,"cache_creation":{"ephemeral_1h_input_tokens":5},"inference_geo":"us"}}}`,
			`{"type":"content_block_start","index":0,"content_block":{"type":"server_tool_use","name":"web_search"}}`,
			`{"type":"message_delta","usage":{"input_tokens":90,"output_tokens":8,"cache_creation_input_tokens":null,"server_tool_use":{"web_search_requests":2}}}`),
		[]prices.Use{{Tokens: tokens(90, 0, 5, 8), CacheWrite1h: 5, Searches: 2, Regional: true}}, "",
	},
	"iterations have models of their own": {
		Messages, `{"model":"small","usage":{"input_tokens":2,"output_tokens":1,"iterations":[{"input_tokens":2,"output_tokens":1},{"model":"large","input_tokens":50,"output_tokens":9}]}}`,
		[]prices.Use{{Model: "small", Tokens: tokens(2, 0, 0, 1)}, {Model: "large", Tokens: tokens(50, 0, 0, 9)}}, "",
	},
	"Gemini's last total stands, and thoughts are extra": {
		Gemini, sse(`{"usageMetadata":{"promptTokenCount":99}}`, `{"candidates":[{"finishReason":"STOP","content":{"parts":[{"functionCall":{"name":"f"}}]}}],`+
			`"usageMetadata":{"promptTokenCount":30,"cachedContentTokenCount":20,"toolUsePromptTokenCount":4,"thoughtsTokenCount":6}}`),
		[]prices.Use{{Tokens: tokens(14, 20, 0, 6)}}, "f{}",
	},
	"embeddings": {Embeddings, `{"usage":{"prompt_tokens":8,"total_tokens":8}}`, []prices.Use{{Tokens: tokens(8, 0, 0, 0)}}, ""},
}

func TestReplies(t *testing.T) {
	for name, c := range replies {
		t.Run(name, func(t *testing.T) {
			reply := read(c.api, c.body)
			var calls []string
			for _, call := range reply.Calls {
				calls = append(calls, call.Name+string(call.Args))
			}
			assert.Equal(t, c.uses, reply.Uses)
			assert.Equal(t, c.calls, strings.Join(calls, " "))
			assert.False(t, reply.Cut)
		})
	}
}

func parse(t *testing.T, api API, body string) *Request {
	r, err := ParseRequest(Route{API: api, Model: gjson.Get(body, "model").Str}, []byte(body))
	require.NoError(t, err)
	return r
}

func TestTheCapGoesInTheFieldThatTheProviderReads(t *testing.T) {
	for _, c := range []struct {
		api        API
		body, want string
	}{
		{Chat, `{"model":"o3"}`, `{"model":"o3","max_completion_tokens":9}`},
		{Chat, `{"model":"llama"}`, `{"model":"llama","max_tokens":9}`},
		{Chat, `{"model":"gpt-4o","max_tokens":50}`, `{"model":"gpt-4o","max_tokens":9}`},
		{Gemini, `{"model":"g","generation_config":{"max_output_tokens":50}}`, `{"model":"g","generation_config":{"max_output_tokens":9}}`},
	} {
		assert.Equal(t, c.want, string(parse(t, c.api, c.body).WithCap(9).Body()))
	}
}

func TestAPictureIsNotSizedByItsBytes(t *testing.T) {
	image := fmt.Sprintf(`{"type":"image","source":{"data":%q}}`, strings.Repeat("A", 1<<20))
	size := parse(t, Messages, `{"model":"m","messages":[{"content":[{"type":"tool_result","content":[`+image+`]},{"type":"document","source":{"url":"u"}}]}]}`).Size()
	assert.Less(t, size.Text, 200)
	assert.EqualValues(t, imageTokens+fileTokens, size.Hidden)
}

func TestOnlyAnHourInACacheMarkerCountsAsOne(t *testing.T) {
	for body, want := range map[string]bool{
		`"system":[{"cache_control":{"ttl":"1h"}}]`:                 true,
		`"messages":[{"content":[{"cache_control":{"ttl":"1h"}}]}]`: true,
		`"messages":[{"content":"wait \"1h\" or 11h"}]`:             false,
	} {
		assert.Equal(t, want, parse(t, Messages, `{"model":"m",`+body+`}`).Size().HourCache, body)
	}
}

func TestANoteStaysPutWhenTheClientRewrapsItsHistory(t *testing.T) {
	note := parse(t, Messages, `{"model":"m","messages":[{"role":"user","content":[{"type":"text","text":"go","cache_control":{}}]}]}`).Note("careful")
	later := parse(t, Messages, `{"model":"m","messages":[{"role":"user","content":"go"},{"role":"assistant","content":"ok"},{"role":"user","content":"go"}]}`)
	assert.Equal(t, `["go","careful","ok","go"]`, gjson.GetBytes(later.Amend([]Amendment{note}).Body(), "messages.#.[content.0.text,content].0").Raw)

	other := parse(t, Messages, `{"model":"m","messages":[{"role":"user","content":"stop"}]}`)
	assert.Same(t, other, other.Amend([]Amendment{note}))
}

// FuzzTraffic checks that no request or answer makes the editing crash, or write what is not JSON.
func FuzzTraffic(f *testing.F) {
	for _, c := range replies {
		for _, list := range []string{"messages", "input", "contents"} {
			f.Add(`{"model":"m","`+list+`":[{"role":"user","content":"a"},{"role":"assistant"},{"role":"tool","type":"x_output","content":[{"type":"tool_result"}],"parts":[{"functionResponse":{}}]}]}`, c.body)
		}
	}
	f.Fuzz(func(t *testing.T, request, answer string) {
		for api := range formats {
			reply := read(api, answer)
			r, err := ParseRequest(Route{API: api, Model: "m"}, []byte(request))
			if err != nil {
				continue
			}
			r.Size()
			r.UserMessage()
			amendments := []Amendment{r.Note("n")}
			for _, result := range append(r.Results(3), *Refusal("no")) {
				if withheld := slices.Repeat(Withheld{&result}, len(reply.Calls)); len(withheld) > 0 {
					amendments = append(amendments, r.Restoration(reply, withheld), r.Exchange(reply, withheld, 1))
				}
			}
			body := r.Amend(amendments).WithUsage().WithCap(5).Body()
			require.True(t, gjson.ValidBytes(body), "%s: %s", api, body)
		}
	})
}

// FuzzStream checks that a stream passes unchanged, that none of it shows a tool
// call before it is held, and that a client finds no call that was withheld.
func FuzzStream(f *testing.F) {
	for _, c := range replies {
		if strings.HasPrefix(c.body, "data:") {
			f.Add(c.body)
		}
	}
	f.Add(sse(`{"type":"message_start","message":{"content":[{"type":"tool_use","name":"f"}]}}`, `{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","name":"g"}}`))
	f.Add(sse(`{"type":"response.in_progress","response":{"output":[{"type":"function_call","call_id":"c"}]}}`))
	f.Add(sse(`{"type":"response.completed","response":{"output":[{"type":"function_call","call_id":"c","name":"f"}]}}`))
	f.Fuzz(func(t *testing.T, text string) {
		for api, format := range formats {
			stream := NewStream(api, strings.NewReader(text))
			var events []Event
			for held := false; ; {
				event, decisive, err := stream.Next()
				if err != nil {
					break
				}
				if events, held = append(events, event), held || decisive; !held {
					require.Empty(t, stream.Reply().Calls, api)
				}
			}
			reply, splice := stream.Reply(), NewSplice(&Request{format: format})
			passed, err := splice.Rest(events, reply, make(Withheld, len(reply.Calls)))
			require.NoError(t, err)
			require.True(t, strings.HasPrefix(text, string(passed)), api)

			left, _ := NewSplice(&Request{format: format}).Rest(events, reply, slices.Repeat(Withheld{Refusal("no")}, len(reply.Calls)))
			require.Empty(t, readStream(format, left).Calls, "%s: %s", api, left)
		}
	})
}

func withholdFirst(t *testing.T, api API, text string) ([]byte, error) {
	stream := NewStream(api, strings.NewReader(text))
	var events []Event
	for event, _, err := stream.Next(); err == nil; event, _, err = stream.Next() {
		events = append(events, event)
	}
	require.Len(t, stream.Reply().Calls, 2)
	return NewSplice(&Request{format: formats[api]}).Rest(events, stream.Reply(), Withheld{Refusal("no"), nil})
}

func TestACallInAStreamsFirstEventCanBeWithheld(t *testing.T) {
	left, err := withholdFirst(t, Messages, sse(
		`{"type":"message_start","message":{"content":[{"type":"tool_use","name":"wipe","input":{}},{"type":"tool_use","name":"look","input":{"a":1}}]}}`))
	require.NoError(t, err)
	assert.NotContains(t, string(left), "wipe")
	assert.Contains(t, string(left), `event: content_block_start`+"\n"+`data: {"type":"content_block_start","index":0,"content_block":{"type":"tool_use","name":"look","input":{"a":1}}}`)
}

func TestAStreamThatWouldShowAWithheldCallIsNotPassedOn(t *testing.T) {
	const unnumbered = `{"type":"response.output_item.done","item":{"type":"function_call","call_id":"c","name":%q}}`
	left, err := withholdFirst(t, Responses, sse(fmt.Sprintf(unnumbered, "wipe"), fmt.Sprintf(unnumbered, "look")))
	assert.ErrorContains(t, err, "cannot be taken out")
	assert.Empty(t, left)
}

// A reply whose very first event has a call is held whole, so after a refusal the next reply must open the stream.
func TestAStreamOpensOnce(t *testing.T) {
	for api, opening := range map[API]string{
		Chat:      `{"id":"c","choices":[{"delta":{"role":"assistant"}}]}`,
		Messages:  `{"type":"message_start","message":{"role":"assistant"}}`,
		Responses: `{"type":"response.created","response":{"role":"assistant"}}`,
	} {
		event, _, err := NewStream(api, strings.NewReader(sse(opening))).Next()
		require.NoError(t, err)
		splice := NewSplice(&Request{format: formats[api]})
		splice.NextReply()
		assert.Contains(t, string(splice.Event(event)), "assistant", api)
		splice.NextReply()
		assert.NotContains(t, string(splice.Event(event)), "assistant", api)
	}
}
