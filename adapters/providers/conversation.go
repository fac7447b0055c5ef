package providers

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"
)

// ToolResult is what a client says that a tool returned.
type ToolResult struct {
	ID     string // of its ToolCall
	Result []byte // one line of JSON
	Failed bool   // as far as the API has a way to say so
}

// resultPart is a tool result in a request, not yet read.
type resultPart struct {
	id    string
	value gjson.Result
}

// Refusal returns the error result of a call that was not made.
func Refusal(text string) *ToolResult { return &ToolResult{Result: []byte(quote(text)), Failed: true} }

// content returns the result as a string or a list of parts, which is all that most APIs take.
func (r *ToolResult) content() string {
	if v := gjson.ParseBytes(r.Result); v.Type == gjson.String || (v.IsArray() && v.Get("0.type").Exists()) {
		return v.Raw
	}
	return quote(string(r.Result))
}

// unmarked is content for an API that has no way to mark an error.
func (r *ToolResult) unmarked() string {
	if r.Failed {
		return quote("Error: " + gjson.ParseBytes(r.Result).String())
	}
	return r.content()
}

// Withheld has an element for each call of a reply: nil if the client is given
// the call, and otherwise the result that the model is given for it.
type Withheld []*ToolResult

// All reports whether there are calls, and the client is given none.
func (w Withheld) All() bool { return len(w) > 0 && !slices.Contains(w, nil) }

// Any reports whether a call is kept from the client.
func (w Withheld) Any() bool {
	return slices.ContainsFunc(w, func(r *ToolResult) bool { return r != nil })
}

// String joins the texts of the results.
func (w Withheld) String() string {
	var texts []string
	for _, r := range w {
		if r != nil {
			texts = append(texts, gjson.ParseBytes(r.Result).String())
		}
	}
	return strings.Join(texts, " ")
}

// Results returns the tool results that follow the model's last turn, the last
// first. The Responses API has no turns, so there it goes back for up to limit results.
func (r *Request) Results(limit int) (found []ToolResult) {
	for _, raw := range slices.Backward(r.items) {
		item := gjson.Parse(raw)
		if len(found) >= limit || (r.format.fromModel(item) && (r.API != Responses || len(found) == 0)) {
			break
		}
		for _, part := range slices.Backward(r.format.results(item)) {
			content, failed := r.format.readResult(part.value)
			found = append(found, ToolResult{part.id, resultOf(content), failed})
		}
	}
	return found
}

// UserMessage returns the text that the conversation ends on, and a name for that
// place in it. Both are empty if it ends on tool results.
func (r *Request) UserMessage() (text, place string) {
	if len(r.Results(1)) > 0 || len(r.items) == 0 {
		return "", ""
	}
	text = itemText(gjson.Parse(r.items[len(r.items)-1]))
	return text, strconv.FormatUint(xxhash.Sum64String(r.State+text), 36) + "." + itoa(len(r.items))
}

func itemText(item gjson.Result) string { return textOf(either(item, "content", "parts", "summary")) }
