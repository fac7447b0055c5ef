package scripted

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// conversation follows a request's messages as a provider does.
type conversation struct {
	continued bool     // the provider holds its start, so a result may have no call here
	open      []string // the calls that have no result yet
	seen      map[string]bool
	results   []string
	err       error
}

// check returns a conversation's tool results, or what a provider would object to.
func check(req Request) (results []string, err error) {
	c := conversation{continued: req.Body.Get("previous_response_id").Exists(), seen: map[string]bool{}}
	for _, item := range req.Body.Get("[messages,input,contents].0").Array() {
		role := item.Get("role").Str
		hasResults := role == "tool" || strings.Contains(item.Raw, `"tool_result"`) || strings.Contains(item.Raw, `"functionResponse"`)
		if role != "" && role != "model" && !hasResults && len(c.open) > 0 {
			break
		}
		c.addItem(item)
	}
	if len(c.open) > 0 {
		return nil, fmt.Errorf("the call %s has no result", c.open[0])
	}
	return c.results, c.err
}

func (c *conversation) addItem(item gjson.Result) {
	c.once(item.Get("id").Str)
	switch kind := item.Get("type").Str; {
	case item.Get("role").Str == "tool":
		c.answer(item.Get("tool_call_id").Str, item.Get("content"))
	case kind == "function_call":
		c.open = append(c.open, item.Get("call_id").Str)
	case kind == "function_call_output":
		c.answer(item.Get("call_id").Str, item.Get("output"))
	}
	for _, part := range item.Get("[tool_calls,content,parts].0").Array() {
		c.addPart(part)
	}
}

func (c *conversation) addPart(part gjson.Result) {
	c.once(part.Get("signature").Str)
	switch kind := part.Get("type").Str; {
	case part.Get("function").Exists() || kind == "tool_use":
		c.once(part.Get("id").Str)
		c.open = append(c.open, part.Get("id").Str)
	case kind == "tool_result":
		c.answer(part.Get("tool_use_id").Str, part.Get("content"))
	case part.Get("functionCall").Exists():
		c.open = append(c.open, part.Get("functionCall.name").Str)
	case part.Get("functionResponse").Exists():
		c.answer(part.Get("functionResponse.name").Str, part.Get("functionResponse.response"))
	}
}

func (c *conversation) once(id string) {
	if id != "" && c.seen[id] {
		c.err = fmt.Errorf("%s is in the conversation twice", id)
	}
	c.seen[id] = true
}

func (c *conversation) answer(id string, content gjson.Result) {
	if i := slices.Index(c.open, id); i >= 0 {
		c.open = slices.Delete(c.open, i, i+1)
	} else if !c.continued {
		c.err = fmt.Errorf("the result of %s has no call", id)
	}
	c.results = append(c.results, content.String())
}
