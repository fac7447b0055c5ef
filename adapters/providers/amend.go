package providers

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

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

// markItems names each of the client's own items in a way that outlasts what clients
// do to their history: they move cache markers, rewrap text, and clear old results.
func (r *Request) markItems() []string {
	marks, seen := make([]string, len(r.items)), map[string]int{}
	for i, raw := range r.items {
		item := gjson.Parse(raw)
		if r.format.fromModel(item) {
			continue
		}
		var name string
		if results := r.format.results(item); len(results) > 0 {
			name = "result " + results[len(results)-1].id
		} else {
			name = "text " + strconv.FormatUint(xxhash.Sum64String(r.State+itemText(item)), 36)
		}
		seen[name]++
		marks[i] = name + " " + itoa(seen[name])
	}
	return marks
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

// Amend returns the request with those amendments whose place it has. The request must be a client's own.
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
		item := r.items[i]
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
	return r.withItems(items)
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
