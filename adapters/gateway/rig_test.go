package gateway_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/runtoken"
	"github.com/reins/reins/internal/scripted"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func TestMain(m *testing.M) { os.Exit(testnats.Main(m)) }

const providerKey = "key-of-the-provider-0123456789"

// replica is a gateway on a journal.
type replica struct {
	*gateway.Gateway
	store *journal.Store
	url   string
}

func openStore(t testing.TB, target string, o journal.Options) *journal.Store {
	o.Logger = slog.New(slog.DiscardHandler)
	store, err := journal.Open(t.Context(), target, o)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

func newReplica(t testing.TB, store *journal.Store, upstream string) *replica {
	e, err := engine.New(store)
	require.NoError(t, err)
	signer, err := runtoken.Shared(t.Context(), store)
	require.NoError(t, err)
	g := &gateway.Gateway{Host: e.NewHost(), Signer: signer, Prices: &prices.Table{}, Upstreams: func(journal.RunKey) gateway.Upstreams {
		return gateway.Upstreams{providers.OpenAI: upstream + "/v1", providers.Anthropic: upstream, providers.Google: upstream}
	}}
	t.Cleanup(g.Host.Close)
	return &replica{g, store, serve(t, g)}
}

func serve(t testing.TB, g *gateway.Gateway) string {
	mux := http.NewServeMux()
	mux.Handle(gateway.Pattern, g)
	return listen(t, mux)
}

func listen(t testing.TB, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	return server.URL
}

// rig is one run behind a gateway, in front of a scripted provider.
type rig struct {
	*replica
	t        testing.TB
	provider *scripted.Provider
	upstream string
	key      journal.RunKey
	id       string
	op       operator.Operator
}

func newRig(t testing.TB, policy schemas.Policy, script func(scripted.Request) scripted.Answer) *rig {
	return rigOn(t, openStore(t, t.TempDir(), journal.Options{NoListen: true}), policy, script)
}

func rigOn(t testing.TB, store *journal.Store, policy schemas.Policy, script func(scripted.Request) scripted.Answer) *rig {
	r := &rig{t: t, provider: &scripted.Provider{Script: script}, id: "run-" + journal.Nonce(), op: operator.Operator{Store: store, Name: "ana"}}
	r.upstream = listen(t, r.provider)
	r.replica = newReplica(t, store, r.upstream)
	var err error
	r.key, _, err = r.Host.Create(t.Context(), engine.Spec{ID: r.id, Policy: policy})
	require.NoError(t, err)
	return r
}

func (r *rig) base() string { return r.url + r.Signer.Path(r.key) }

// tree reads the run afresh from its log.
func (r *rig) tree() *replay.Tree {
	log, err := r.store.Load(context.Background(), r.key.TreeKey, nil)
	require.NoError(r.t, err)
	require.NoError(r.t, log.Err)
	return log.State
}

func (r *rig) summary() schemas.Summary { return r.tree().Root.Summary() }

func (r *rig) await(ready func(*replay.Run) bool) {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	require.NoError(r.t, r.store.WithTree(ctx, r.key.TreeKey, func(w *journal.TreeWriter) error {
		return w.Await(ctx, func(t *replay.Tree) bool { return ready(t.Root) })
	}))
}

// approvals waits until the run is parked on n requests.
func (r *rig) approvals(n int) []operator.ApprovalRequest {
	r.await(func(run *replay.Run) bool { return run.Status() == schemas.Parked && run.Summary().Approvals == n })
	open, err := r.op.Approvals(r.t.Context(), r.id)
	require.NoError(r.t, err)
	return open
}

// client is a small agent, which keeps its conversation as the real ones do.
type client struct {
	t      testing.TB
	api    string
	stream bool
	base   string
	header http.Header
	extra  map[string]string // JSON by field
	items  []string
	ran    []string
}

var models = map[string]string{"chat": "gpt-4o", "responses": "gpt-5", "anthropic": "claude-sonnet-4-5", "gemini": "gemini-2.5-flash"}

func (r *rig) client(api string, stream bool) *client {
	c := &client{t: r.t, api: api, stream: stream, base: r.base(), header: http.Header{"Authorization": {"Bearer " + providerKey}}, extra: map[string]string{}}
	c.say("Please help.")
	return c
}

// eachAPI runs a test for each API, streamed and not, with one journal for all.
func eachAPI(t *testing.T, test func(t *testing.T, store *journal.Store, api string, stream bool)) {
	t.Parallel()
	store := openStore(t, t.TempDir(), journal.Options{NoListen: true})
	for api := range models {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s stream=%t", api, stream), func(t *testing.T) { test(t, store, api, stream) })
		}
	}
}

func quote(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func (c *client) say(text string) {
	if c.api == "gemini" {
		c.items = append(c.items, `{"role":"user","parts":[{"text":`+quote(text)+`}]}`)
	} else {
		c.items = append(c.items, `{"role":"user","content":`+quote(text)+`}`)
	}
}

func (c *client) request(ctx context.Context) *http.Request {
	list := "[" + strings.Join(c.items, ",") + "]"
	head := fmt.Sprintf(`{"model":%q,"stream":%t,"tools":[{"name":"search"}],`, models[c.api], c.stream)
	path, body := "/openai/v1/chat/completions", head+`"messages":`+list+`}`
	switch c.api {
	case "responses":
		path, body = "/openai/v1/responses", head+`"input":`+list+`}`
	case "anthropic":
		path, body = "/anthropic/v1/messages?beta=true", head+`"max_tokens":32000,"messages":`+list+`}`
	case "gemini":
		path, body = "/gemini/v1beta/models/"+models[c.api]+":generateContent", `{"tools":[{"functionDeclarations":[]}],"contents":`+list+`}`
		if c.stream {
			path = strings.Replace(path, ":generate", ":streamGenerate", 1) + "?alt=sse"
		}
	}
	for field, value := range c.extra {
		body, _ = sjson.SetRaw(body, field, value)
	}
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, c.base+path, strings.NewReader(body))
	req.Header = c.header.Clone()
	return req
}

// response is what a client made of an answer.
type response struct {
	status int
	header http.Header
	raw    string
	err    error
	text   string
	calls  []gjson.Result // each with id, name and args
	turn   []string
}

func do(req *http.Request) (r response) {
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return response{err: err}
	}
	defer resp.Body.Close()
	raw, err := io.ReadAll(resp.Body)
	return response{status: resp.StatusCode, header: resp.Header, raw: string(raw), err: err}
}

func events(raw string) (all []gjson.Result) {
	lines := bufio.NewScanner(strings.NewReader(raw))
	for lines.Scan() {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok && data != "[DONE]" {
			all = append(all, gjson.Parse(data))
		}
	}
	return all
}

func (c *client) ask() response { return c.parse(do(c.request(c.t.Context()))) }

// parse puts a stream together as strictly as the SDKs do: indexes must count up from zero.
func (c *client) parse(r response) response {
	if r.status != http.StatusOK || r.err != nil || strings.Contains(r.raw, `"error":{`) {
		return r
	}
	body := r.raw
	if c.stream {
		body = c.assemble(events(r.raw))
	}
	call := func(id, name, args gjson.Result) {
		r.calls = append(r.calls, gjson.Parse(fmt.Sprintf(`{"id":%q,"name":%q,"args":%s}`, id.Str, name.Str, args.String())))
	}
	parts := gjson.Get(body, "[choices.0.message.tool_calls,output,content,candidates.0.content.parts].0")
	r.text = gjson.Get(body, "choices.0.message.content").Str
	for _, p := range parts.Array() {
		switch r.text += p.Get("[text,content.0.text].0").Str; {
		case p.Get("function").Exists():
			call(p.Get("id"), p.Get("function.name"), p.Get("function.arguments"))
		case p.Get("functionCall").Exists():
			call(p.Get("id"), p.Get("functionCall.name"), p.Get("functionCall.args"))
		case p.Get("name").Exists():
			call(p.Get("[call_id,id].0"), p.Get("name"), p.Get("[arguments,input].0"))
		}
		r.turn = append(r.turn, p.Raw)
	}
	if wrapped := map[string]string{
		"chat": gjson.Get(body, "choices.0.message").Raw, "anthropic": `{"role":"assistant","content":` + parts.Raw + `}`, "gemini": `{"role":"model","parts":` + parts.Raw + `}`,
	}[c.api]; wrapped != "" {
		r.turn = []string{wrapped}
	}
	return r
}

func (c *client) assemble(all []gjson.Result) string {
	body, args := `{}`, map[string]string{}
	put := func(path, raw string) { body, _ = sjson.SetRaw(body, path, raw) }
	add := func(path string, piece gjson.Result) {
		if piece.Exists() {
			put(path, quote(gjson.Get(body, path).Str+piece.Str))
		}
	}
	begin := func(list string, index, block gjson.Result) {
		assert.Equal(c.t, gjson.Get(body, list+".#").Int(), index.Int(), "the index of a new block")
		put(list+"."+index.Raw, block.Raw)
	}
	for i, e := range all {
		block := "content." + e.Get("index").Raw
		switch e.Get("type").Str {
		case "message_start", "response.created":
			assert.Zero(c.t, i, "a stream opens once")
		case "content_block_start":
			begin("content", e.Get("index"), e.Get("content_block"))
		case "content_block_delta":
			for _, field := range []string{"text", "thinking", "signature"} {
				add(block+"."+field, e.Get("delta."+field))
			}
			args[block] += e.Get("delta.partial_json").Str
		case "content_block_stop":
			if args[block] != "" {
				put(block+".input", args[block])
			}
		case "response.output_item.done":
			begin("output", e.Get("output_index"), e.Get("item"))
		case "response.completed":
			assert.JSONEq(c.t, gjson.Get(body, "output").Raw, e.Get("response.output").Raw)
			assert.EqualValues(c.t, i, e.Get("sequence_number").Int())
		}
		for _, part := range e.Get("candidates.0.content.parts").Array() {
			put("candidates.0.content.parts.-1", part.Raw)
		}
		if delta, message := e.Get("choices.0.delta"), "choices.0.message."; delta.Exists() {
			assert.Equal(c.t, all[0].Get("id").Str, e.Get("id").Str)
			add(message+"role", delta.Get("role"))
			add(message+"content", delta.Get("content"))
			if piece := delta.Get("tool_calls.0"); piece.Get("id").Exists() {
				begin(message+"tool_calls", piece.Get("index"), piece)
			} else if piece.Exists() {
				add(message+"tool_calls."+piece.Get("index").Raw+".function.arguments", piece.Get("function.arguments"))
			}
		}
	}
	return body
}

// act runs the calls of an answer, each of which returns "nothing found".
func (c *client) act(r response) {
	c.items = append(c.items, r.turn...)
	var results []string
	for _, call := range r.calls {
		c.ran = append(c.ran, call.Get("name").Str)
		form, id := map[string]string{
			"chat":      `{"role":"tool","tool_call_id":%q,"content":"nothing found"}`,
			"responses": `{"type":"function_call_output","call_id":%q,"output":"nothing found"}`,
			"anthropic": `{"type":"tool_result","tool_use_id":%q,"content":"nothing found"}`,
			"gemini":    `{"functionResponse":{"name":%q,"response":{"output":"nothing found"}}}`,
		}[c.api], call.Get("id").Str
		if c.api == "gemini" {
			id = call.Get("name").Str
		}
		results = append(results, fmt.Sprintf(form, id))
	}
	if field := map[string]string{"anthropic": "content", "gemini": "parts"}[c.api]; field != "" && results != nil {
		results = []string{`{"role":"user","` + field + `":[` + strings.Join(results, ",") + `]}`}
	}
	c.items = append(c.items, results...)
}

// loop goes on until an answer has no calls, and returns that one.
func (c *client) loop() (r response) {
	for range 100 {
		if r = c.ask(); len(r.calls) == 0 {
			break
		}
		c.act(r)
	}
	return r
}

func inBackground[T any](do func() T) <-chan T {
	done := make(chan T, 1)
	go func() { done <- do() }()
	return done
}

func conversation(r scripted.Request) (items []string) {
	for _, item := range r.Body.Get("[messages,input,contents].0").Array() {
		items = append(items, item.Raw)
	}
	return items
}

// assertCacheable checks that each request begins with the whole of the one before.
func assertCacheable(t *testing.T, requests []scripted.Request) {
	for i := 1; i < len(requests); i++ {
		before, now := conversation(requests[i-1]), conversation(requests[i])
		require.GreaterOrEqual(t, len(now), len(before))
		assert.Equal(t, before, now[:len(before)], "request %d", i+1)
	}
}

var (
	search = scripted.Call{Name: "search", Args: `{"query":"opening hours"}`}
	refund = scripted.Call{Name: "refund", Args: `{"account":9007199254740993}`}
	gated  = schemas.Policy{Tools: map[string]schemas.ToolPolicy{"refund": {Effect: schemas.Irreversible}, "search": {Effect: schemas.Read}}}
)

// inTurn answers with each list of calls in turn, and then with text.
func inTurn(turns ...[]scripted.Call) func(scripted.Request) scripted.Answer {
	return func(r scripted.Request) scripted.Answer {
		a := scripted.Answer{Thinking: "hm", Text: fmt.Sprintf("Answer %d.", r.Number), Input: 20, Output: 10}
		if r.Number <= len(turns) {
			a.Calls = turns[r.Number-1]
		}
		return a
	}
}

func always(calls ...scripted.Call) func(scripted.Request) scripted.Answer {
	return func(scripted.Request) scripted.Answer {
		return scripted.Answer{Text: "Let me see.", Calls: calls, Input: 20, Output: 10}
	}
}
