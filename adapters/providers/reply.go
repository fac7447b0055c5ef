package providers

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/schemas"
)

// Reply is what a provider answered, streamed or not.
type Reply struct {
	ID, Model, Text string
	// Calls are those that the client must run. What the provider ran is left out.
	Calls []ToolCall
	// Uses has the answering model first. It is nil if no usage was reported, which is not zero.
	Uses []prices.Use
	// Unbilled means that the provider reports the tokens and does not charge for them.
	Unbilled bool
	// Error is the code of an error, and Message its text.
	Error, Message string
	// Cut means that the stream ended early. Uses then has at most the opening figures.
	Cut bool
	// Pending means that the provider goes on in the background.
	Pending bool

	turn []string // the items by which a later request says what the model said
}

// ToolCall is a model's request that the client run a tool.
type ToolCall struct {
	ID   string // the tool's name, where the API gives no id
	Name string
	Args []byte // one line of JSON

	index int    // by which a stream's events refer to it
	path  string // in a body that is not streamed
	raw   string
}

// ParseReply reads a body that is not streamed.
func ParseReply(api API, body []byte) (*Reply, error) {
	text := string(body)
	if !gjson.Valid(text) || !gjson.Parse(text).IsObject() {
		return &Reply{}, errors.New("the provider's answer is not a JSON object")
	}
	return readReply(formats[api], text), nil
}

func readReply(f format, body string) *Reply {
	reply, parsed := &Reply{}, gjson.Parse(body)
	f.read(parsed, reply)
	if e := parsed.Get("error"); e.Exists() && e.Type != gjson.Null {
		reply.Error = cmp.Or(e.Get("status").Str, e.Get("code").String(), e.Get("type").Str, "error")
		reply.Message = cmp.Or(e.Get("message").Str, e.Str)
	}
	// A run's state keeps these, and must not keep the body with them.
	reply.Model, reply.Error = strings.Clone(reply.Model), strings.Clone(reply.Error)
	for i := range reply.Calls {
		reply.Calls[i].Name = strings.Clone(reply.Calls[i].Name)
	}
	for i := range reply.Uses {
		reply.Uses[i].Model = cmp.Or(reply.Uses[i].Model, reply.Model)
	}
	return reply
}

// Tokens adds up the tokens of all models.
func (r *Reply) Tokens() schemas.Tokens {
	var sum schemas.Usage
	for _, use := range r.Uses {
		sum = sum.Plus(schemas.Usage{Tokens: use.Tokens})
	}
	return sum.Tokens
}

// Written returns the bytes of output that the reply shows.
func (r *Reply) Written() int {
	size := len(r.Text)
	for _, call := range r.Calls {
		size += len(call.Name) + len(call.Args)
	}
	return size
}

// Without returns the body that the reply was parsed from, less the calls that are withheld.
func (r *Reply) Without(body []byte, withheld Withheld) []byte {
	for i, call := range slices.Backward(r.Calls) {
		if withheld[i] != nil {
			body = []byte(remove(string(body), call.path))
		}
	}
	return body
}

// tier returns "" for a provider's ordinary service tier.
func tier(name string) string {
	if slices.Contains([]string{"auto", "default", "standard", "standard_only", "on_demand", "unspecified", "scale"}, name) {
		return ""
	}
	return name
}

// openAIUse reads the usage of Chat, Responses and their kin, whose input includes the cache.
func openAIUse(body gjson.Result) []prices.Use {
	usage := body.Get("usage")
	in, out := "input_tokens", "output_tokens"
	if usage.Get("prompt_tokens").Exists() {
		in, out = "prompt_tokens", "completion_tokens"
	}
	if usage.Get(in).Type != gjson.Number {
		return nil
	}
	t := schemas.Tokens{CacheRead: count(usage, in+"_details.cached_tokens"), CacheWrite: count(usage, in+"_details.cache_write_tokens")}
	t.InputUncached = max(count(usage, in)-t.CacheRead-t.CacheWrite, 0)
	// Some compatible services count reasoning in the total alone.
	t.Output = max(count(usage, out), count(usage, "total_tokens")-count(usage, in))
	return []prices.Use{{
		Tokens: t, Tier: tier(body.Get("service_tier").Str),
		AudioInput: count(usage, in+"_details.audio_tokens"), AudioOutput: count(usage, out+"_details.audio_tokens"),
	}}
}
