package providers

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// ToolResult is what a client says that a tool returned.
type ToolResult struct {
	ID     string // of its ToolCall
	Result []byte // one line of JSON
	Failed bool   // as far as the API has a way to say so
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
		item := gjson.ParseBytes(raw)
		if len(found) >= limit || (r.format.fromModel(item) && (r.API != Responses || len(found) == 0)) {
			break
		}
		results := r.format.results(item)
		slices.Reverse(results)
		found = append(found, results...)
	}
	return found
}

// UserMessage returns the text that the conversation ends on, and a name for that
// place in it. Both are empty if it ends on tool results.
func (r *Request) UserMessage() (text, place string) {
	if len(r.Results(1)) > 0 || len(r.items) == 0 {
		return "", ""
	}
	text = itemText(gjson.ParseBytes(r.items[len(r.items)-1]))
	return text, strconv.FormatUint(xxhash.Sum64String(r.State+text), 36) + "." + itoa(len(r.items))
}

func itemText(item gjson.Result) string { return textOf(either(item, "content", "parts", "summary")) }

// marks names each of the client's own items in a way that outlasts what clients
// do to their history: they move cache markers, rewrap text, and clear old results.
func (r *Request) marks() []string {
	marks, seen := make([]string, len(r.items)), map[string]int{}
	for i, raw := range r.items {
		item := gjson.ParseBytes(raw)
		if r.format.fromModel(item) {
			continue
		}
		var name string
		if results := r.format.results(item); len(results) > 0 {
			name = "result " + results[len(results)-1].ID
		} else {
			name = "text " + strconv.FormatUint(xxhash.Sum64String(r.State+itemText(item)), 36)
		}
		seen[name]++
		marks[i] = name + " " + itoa(seen[name])
	}
	return marks
}

// Amendment is a part of a conversation that the model has and the client does
// not. It goes into every later request at the same place, so that each request
// still begins with the one before, as prompt caches need.
type Amendment struct {
	API API `json:"api"`
	// After marks the client's item that Items follow.
	After string           `json:"after"`
	Items []jsontext.Value `json:"items,omitempty"`
	// Shown counts the leading blocks of Items that were streamed to the client, which will send them again.
	Shown int `json:"shown,omitzero"`
	// Calls go back into the model's turn before After, and Results beside that turn's results.
	Calls   []jsontext.Value `json:"calls,omitempty"`
	Results []jsontext.Value `json:"results,omitempty"`
	// First means that they came before the calls that the client was given.
	First bool `json:"first,omitzero"`
}

func values(texts ...string) []jsontext.Value {
	all := make([]jsontext.Value, len(texts))
	for i, text := range texts {
		all[i] = compact([]byte(text))
	}
	return all
}

func (r *Request) amendment() Amendment {
	a := Amendment{API: r.API}
	for _, mark := range r.marks() {
		a.After = cmp.Or(mark, a.After)
	}
	return a
}

// Note returns an amendment that tells the model something at the end of the conversation as it stands.
func (r *Request) Note(text string) Amendment {
	a := r.amendment()
	a.Items = values(r.format.note(text))
	return a
}

// Exchange returns an amendment with a reply whose calls were all withheld.
// The client has seen the first shown of the reply's blocks.
func (r *Request) Exchange(reply *Reply, withheld Withheld, shown int) Amendment {
	a := r.amendment()
	turn, results := reply.turn, make([]string, len(reply.Calls))
	for i, call := range reply.Calls {
		results[i] = r.format.result(call, withheld[i])
	}
	if _, list := r.format.nesting(); list != "" {
		results = []string{set(`{"role":"user"}`, list, array(results))}
	}
	if r.API == Responses {
		turn, shown = r.resendable(turn, shown)
	}
	a.Items, a.Shown = values(slices.Concat(turn, results)...), shown
	return a
}

// Restoration returns an amendment for the request that brings the results of a
// reply, some of whose calls were withheld.
func (r *Request) Restoration(reply *Reply, withheld Withheld) Amendment {
	a := r.amendment()
	a.First = withheld[0] != nil
	for i, call := range reply.Calls {
		if withheld[i] == nil {
			continue
		}
		calls := []string{call.raw}
		if r.API == Responses {
			calls, _ = r.resendable(calls, 0)
		}
		if r.API != Responses || r.State == "" {
			a.Calls = append(a.Calls, values(calls...)...)
		}
		a.Results = append(a.Results, values(r.format.result(call, withheld[i]))...)
	}
	return a
}

// Amend returns the request with those amendments whose place it has.
func (r *Request) Amend(amendments []Amendment) *Request {
	byMark := map[string][]Amendment{}
	for _, a := range amendments {
		if a.API == r.API && a.After != "" {
			byMark[a.After] = append(byMark[a.After], a)
		}
	}
	if len(byMark) == 0 {
		return r
	}
	var items []string
	var shown []gjson.Result
	changed := false
	for i, mark := range r.marks() {
		item := string(r.items[i])
		if mark != "" {
			shown = nil
		} else if len(shown) > 0 {
			if item, shown = r.withoutShown(item, shown); item == "" {
				continue
			}
		}
		items = append(items, item)
		for _, a := range byMark[mark] {
			items, changed = r.restore(items, a), true
			added := texts(a.Items)
			items, shown = append(items, added...), append(shown, r.blocks(added, a.Shown)...)
		}
	}
	if !changed {
		return r
	}
	amended := r.with(r.format.list(), array(items))
	amended.items = make([][]byte, len(items))
	for i, item := range items {
		amended.items[i] = []byte(item)
	}
	return amended
}

func texts(values []jsontext.Value) []string {
	all := make([]string, len(values))
	for i, v := range values {
		all[i] = string(v)
	}
	return all
}

// restore puts withheld calls and their results into the last turn of items.
func (r *Request) restore(items []string, a Amendment) []string {
	if len(a.Results) == 0 {
		return items
	}
	end := len(items)
	hasResults := func(i int) bool { return len(r.format.results(gjson.Parse(items[i]))) > 0 }
	for end > 0 && !hasResults(end-1) {
		end--
	}
	start := end
	for start > 0 && hasResults(start-1) {
		start--
	}
	turn := start - 1
	insert := func(list []string, at int, added []jsontext.Value) []string {
		return slices.Insert(list, at, texts(added)...)
	}
	into := func(i int, list string, added []jsontext.Value, isOne func(gjson.Result) bool) {
		parts := gjson.Get(items[i], list).Array()
		at := max(slices.IndexFunc(parts, isOne), 0)
		for !a.First && at < len(parts) && isOne(parts[at]) {
			at++
		}
		items[i] = set(items[i], list, array(insert(raws(parts), at, added)))
	}
	callList, resultList := r.format.nesting()
	switch {
	case start == end:
		return items
	case resultList != "":
		into(start, resultList, a.Results, isResultPart)
	case a.First:
		items = insert(items, start, a.Results)
	default:
		items = insert(items, end, a.Results)
	}
	if callList != "" && turn >= 0 {
		for turn > 0 && !slices.ContainsFunc(gjson.Get(items[turn], callList).Array(), isCallPart) {
			turn-- // a client may keep each chunk of a stream as an item
		}
		into(turn, callList, a.Calls, isCallPart)
		return items
	}
	for a.First && start > 0 && gjson.Get(items[start-1], "call_id").Exists() && !hasResults(start-1) {
		start--
	}
	return insert(items, start, a.Calls)
}

func isCallPart(part gjson.Result) bool {
	return part.Get("type").Str == "tool_use" || either(part, "function", "custom", "functionCall", "function_call").Exists()
}

func isResultPart(part gjson.Result) bool {
	return part.Get("type").Str == "tool_result" || either(part, "functionResponse", "function_response").Exists()
}

// blocks returns the first n blocks of an exchange. Only the two APIs that
// refuse a block which they are sent twice count any.
func (r *Request) blocks(items []string, n int) []gjson.Result {
	if n == 0 {
		return nil
	}
	all := gjson.Parse(array(items)).Array()
	if r.API == Messages {
		all = all[0].Get("content").Array()
	}
	return all[:min(n, len(all))]
}

// withoutShown takes out of one of the model's items what an exchange has already
// put before it. It returns what is left of both.
func (r *Request) withoutShown(item string, shown []gjson.Result) (string, []gjson.Result) {
	take := func(block gjson.Result) bool {
		i := slices.IndexFunc(shown, func(s gjson.Result) bool { return sameBlock(s, block) })
		if i >= 0 {
			shown = shown[i+1:]
		}
		return i >= 0
	}
	if r.API != Messages {
		if take(gjson.Parse(item)) {
			return "", shown
		}
		return item, nil
	}
	blocks := gjson.Get(item, "content").Array()
	for len(blocks) > 1 && take(blocks[0]) {
		blocks = blocks[1:]
		item = set(item, "content", array(raws(blocks)))
	}
	return item, nil
}

func sameBlock(a, b gjson.Result) bool {
	if x, y := either(a, "id", "signature", "data").Str, either(b, "id", "signature", "data").Str; x != "" && y != "" {
		return x == y
	}
	text := func(v gjson.Result) string { return itemText(v) + textOf(either(v, "text", "thinking")) }
	return either(a, "role", "type").Str == either(b, "role", "type").Str && text(a) == text(b)
}
