package stepapi_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/stepapi"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/runtoken"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
)

func TestMain(m *testing.M) { os.Exit(testnats.Main(m)) }

type server struct {
	url    string
	engine *engine.Engine
	op     operator.Operator
}

func newServer(t testing.TB, target string, clock journal.Clock) server {
	store, err := journal.Open(t.Context(), target, journal.Options{Clock: clock, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	e, err := engine.New(store)
	require.NoError(t, err)
	e.Prices = &prices.Table{}
	signer, err := runtoken.Shared(t.Context(), store)
	require.NoError(t, err)
	api, mux := &stepapi.API{Host: e.NewHost(), Signer: signer}, http.NewServeMux()
	t.Cleanup(api.Host.Close)
	mux.Handle(stepapi.Pattern, api)
	mux.HandleFunc(stepapi.MintPattern, api.Mint)
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)
	api.URL = web.URL
	return server{web.URL, e, operator.Operator{Store: store, Name: "ana"}}
}

func post(t *testing.T, url, body string) gjson.Result {
	resp, err := http.Post(url, "application/json", strings.NewReader(body))
	require.NoError(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.True(t, json.Valid(data), "%s", data)
	return gjson.ParseBytes(data)
}

// agent is one session of a run.
type agent struct {
	t            *testing.T
	url, session string
	started      gjson.Result
}

func (s server) mint(t *testing.T, policy string) string {
	minted := post(t, s.url+"/api/v1/run-urls", `{"id":"order","input":{"n":1},"policy":`+policy+`}`)
	require.True(t, minted.Get("url").Exists(), minted.Raw)
	return minted.Get("url").Str
}

func start(t *testing.T, url string) *agent {
	a := &agent{t: t, url: url, session: journal.Nonce()}
	a.started = a.do("start", "")
	return a
}

func (a *agent) do(operation, fields string) gjson.Result {
	return post(a.t, a.url+"/"+operation, strings.TrimSuffix(fmt.Sprintf(`{"session":%q,%s`, a.session, fields), ",")+"}")
}

// expect makes a request, and checks its verdict and reason.
func (a *agent) expect(want, operation, fields string) gjson.Result {
	a.t.Helper()
	got := a.do(operation, fields)
	require.Equal(a.t, want, strings.TrimSpace(got.Get("verdict").Str+got.Get("code").Str+" "+got.Get("reason").Str), got.Raw)
	return got
}

const (
	lookUp = `"key":"1","name":"look_up","effect":"read","args":{"a":1,"b":9007199254740993}`
	refund = `"key":"2","name":"refund","args":40,"wait":"0s"`
)

func TestAResumeOnAnotherReplicaRepeatsNothing(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		one, two := newServer(t, target, nil), newServer(t, target, nil)
		url := one.mint(t, `"task"`)
		first := start(t, url)
		assert.JSONEq(t, `{"n":1}`, first.started.Get("input").Raw)
		first.expect("run", "begin", lookUp)
		first.expect("wait in_flight", "begin", lookUp)
		first.url = strings.Replace(url, one.url, two.url, 1)
		first.expect("recorded", "finish", `"key":"1","attempt":0,"result":{"big":9007199254740993}`)
		assert.Equal(t, `{"big":9007199254740993}`, first.expect("recorded", "finish", `"key":"1","attempt":0,"result":"again"`).Get("result").Raw)
		first.expect("recorded", "record", `"key":"now","value":1`)
		key := first.expect("run", "begin", refund).Get("idempotency_key").Str

		second := start(t, url)
		first.expect("taken_over", "begin", `"key":"3","name":"mail"`)
		first.expect("taken_over", "watch", "")
		replayed := second.expect("recorded", "begin", `"key":"1","name":"look_up","args":{ "b":9007199254740993, "a":1 }`)
		assert.Equal(t, `{"big":9007199254740993}`, replayed.Get("result").Raw)
		assert.Equal(t, "1", second.expect("recorded", "record", `"key":"now","value":2`).Get("result").Raw)
		assert.Equal(t, key, second.expect("in_doubt", "begin", refund).Get("idempotency_key").Str)
		assert.Equal(t, "parked", second.do("watch", `"wait":"0s"`).Get("status").Str)
		second.expect("wait too_early", "resolve", `"key":"2","done":false`)

		first.expect("recorded", "finish", `"key":"2","attempt":0,"result":"paid"`)
		assert.Equal(t, "paid", second.expect("recorded", "begin", refund).Get("result").Str)
		assert.Equal(t, `["completed",2,"ok"]`, second.expect("completed", "end", `"output":"ok"`).Get("[reason,steps,output]").Raw)
		assert.Equal(t, `[true,"ok"]`, start(t, url).started.Get("[stopped,output]").Raw)
	})
}

func TestNotDoneCountsOnlyAfterTheDeadline(t *testing.T) {
	t.Parallel()
	clock := reinstest.NewClock(reinstest.Start)
	url := newServer(t, t.TempDir(), clock).mint(t, "{}")
	const step = refund + `,"timeout":"10s","read_back":true`
	key := start(t, url).expect("run", "begin", step).Get("idempotency_key").Str
	a := start(t, url)
	a.expect("in_doubt", "begin", step)
	assert.Equal(t, "running", a.do("watch", `"wait":"0s"`).Get("status").Str)
	clock.Advance(10*time.Second + engine.Margin)
	a.expect("wait retry", "resolve", `"key":"2","done":false`)
	assert.Equal(t, fmt.Sprintf(`[1,%q]`, key), a.expect("run", "begin", step).Get("[attempt,idempotency_key]").Raw)

	clock.Advance(time.Minute) // the client has hung, and the server gives the attempt up
	require.Eventually(t, func() bool { return a.do("begin", step).Get("verdict").Str == "in_doubt" }, time.Minute, 20*time.Millisecond)
	assert.Equal(t, "found", a.expect("recorded", "resolve", `"key":"2","done":true,"result":"found"`).Get("result").Str)
}

func TestErrors(t *testing.T) {
	t.Parallel()
	a := start(t, newServer(t, t.TempDir(), nil).mint(t, `{"attempts":2}`))
	const timedOut = `"error":{"message":"timed out","transient":true}`
	a.expect("run", "begin", lookUp)
	a.expect("wait retry", "finish", `"key":"1","attempt":0,`+timedOut)
	a.expect("run", "begin", lookUp)
	assert.Equal(t, "timed out", a.expect("recorded", "finish", `"key":"1","attempt":1,`+timedOut).Get("error.message").Str)
	a.expect("run", "begin", refund)
	a.expect("in_doubt", "finish", `"key":"2","attempt":0,`+timedOut)
}

func TestApprovalsBindTheArguments(t *testing.T) {
	t.Parallel()
	s := newServer(t, t.TempDir(), nil)
	url := s.mint(t, `{"tools":{"refund":{"effect":"irreversible"}}}`)
	decide := func(approve bool) {
		open, err := s.op.Approvals(t.Context(), "order")
		require.NoError(t, err)
		require.Len(t, open, 1)
		require.NoError(t, s.op.Decide(t.Context(), open[0].ID, approve, "too much"))
	}
	start(t, url).expect("wait needs_approval", "begin", refund)
	decide(true)
	a, larger := start(t, url), strings.Replace(refund, "40", "4000", 1)
	a.expect("wait needs_approval", "begin", larger)
	decide(false)
	assert.Contains(t, a.expect("refused approval", "begin", larger).Get("message").Str, "too much")

	other := strings.Replace(refund, `"2"`, `"3"`, 1)
	a.expect("wait needs_approval", "begin", other)
	decide(true)
	a.expect("run", "begin", other)
}

func TestADivergenceParksUntilAccepted(t *testing.T) {
	t.Parallel()
	s := newServer(t, t.TempDir(), nil)
	url := s.mint(t, "{}")
	a := start(t, url)
	a.expect("run", "begin", refund)
	a.expect("recorded", "finish", `"key":"2","attempt":0,"result":"paid"`)

	a = start(t, url)
	a.expect("parked diverged", "begin", `"key":"2","name":"check"`)
	a.expect("parked diverged", "begin", `"key":"3","name":"mail"`)
	require.NoError(t, s.op.Resume(t.Context(), "order", operator.Resumption{AcceptDivergence: true}))
	a = start(t, url)
	a.expect("run", "begin", `"key":"2","name":"check"`)
	assert.Equal(t, "paid", a.expect("recorded", "begin", strings.Replace(refund, `"2"`, `"3"`, 1)).Get("result").Str)
}

func TestChildrenShareTheBudgetAndHearOfACancel(t *testing.T) {
	t.Parallel()
	s := newServer(t, t.TempDir(), nil)
	root := start(t, s.mint(t, `{"steps":2,"depth":1,"concurrent_children":2}`))
	spawn := func(want, name string) gjson.Result {
		return root.expect(want, "spawn", fmt.Sprintf(`"key":%q,"name":%[1]q,"wait":"0s"`, name))
	}
	one, two := start(t, spawn("run", "one").Get("url").Str), start(t, spawn("run", "two").Get("url").Str)
	spawn("wait no_room", "three")
	one.expect("refused fan_out", "spawn", `"key":"a","name":"a"`)
	one.expect("run", "begin", lookUp)
	one.expect("recorded", "finish", `"key":"1","attempt":0`)
	one.expect("completed", "end", `"output":7`)
	assert.EqualValues(t, 7, spawn("recorded", "one").Get("child.output").Int())

	watched := make(chan gjson.Result, 1)
	go func() { watched <- two.do("watch", `"wait":"2m"`) }()
	require.NoError(t, s.op.Cancel(t.Context(), "order/two", ""))
	assert.Equal(t, `[true,"cancelled"]`, (<-watched).Get("[stopped,reason]").Raw)
	two.expect("halted cancelled", "begin", lookUp)
	root.expect("halted budget_steps", "begin", lookUp)
	assert.Equal(t, "look_up", root.expect("budget_steps", "end", "").Get("partial.done.0.name").Str)
}

func TestUsageIsPriced(t *testing.T) {
	t.Parallel()
	a := start(t, newServer(t, t.TempDir(), nil).mint(t, "{}"))
	think := func(key, model string) {
		a.expect("run", "begin", fmt.Sprintf(`"key":%q,"kind":"model","name":"think"`, key))
		a.expect("recorded", "finish", fmt.Sprintf(`"key":%q,"attempt":0,"model":%q,"usage":{"tokens":{"input_uncached":3,"cache_write":12304,"output":550}}`, key, model))
	}
	think("1", "claude-sonnet-4-5")
	assert.Equal(t, "0.054399", a.do("watch", `"wait":"0s"`).Get("cost_usd").Raw)
	think("2", "claude-sonnet-4-5-turbo")
	assert.Contains(t, a.expect("halted budget_cost", "begin", `"key":"3","name":"mail"`).Get("message").Str, "--prices")
}

func TestBadRequests(t *testing.T) {
	t.Parallel()
	s := newServer(t, t.TempDir(), nil)
	a := start(t, s.mint(t, "{}"))
	for _, c := range [][3]string{
		{"begin", `"key":"1","name":"a","efect":"read"`, "efect"},
		{"begin", `"key":"1","name":"a","effect":"harmless"`, "unknown effect"},
		{"begin", `"key":"1","name":"a","kind":"child"`, "tool or model"},
		{"begin", `"name":"a"`, "the key is empty"},
		{"begin", `"key":"1"`, "the name is empty"},
		{"finish", `"key":"1"`, "attempt is missing"},
		{"finish", `"key":"1","attempt":0`, "has not begun"},
		{"finish", `"key":"1","attempt":0,"usage":{"tokens":{"output":-1}}`, "negative"},
		{"resolve", `"key":"1"`, "done is missing"},
		{"end", `"reason":"budget_cost"`, "one of the reasons"},
	} {
		assert.Contains(t, a.expect("invalid_request", c[0], c[1]).Get("error").Str, c[2])
	}
	assert.Contains(t, post(t, a.url+"/begin", "{"+lookUp+"}").Raw, "session is missing")
	assert.Contains(t, post(t, a.url+"/approve", "").Raw, "no_operation")
	assert.Contains(t, post(t, strings.Replace(a.url, ".order/", ".other/", 1)+"/watch", "").Raw, "invalid_token")
	assert.Contains(t, post(t, s.url+"/api/v1/run-urls", `{"policy":{"max_cost":1}}`).Raw, "unknown key")
	assert.Contains(t, post(t, s.url+"/api/v1/run-urls", `{"policy":{"cost":0}}`).Raw, "above zero")

	require.NoError(t, s.engine.Submit(t.Context(), engine.Spec{ID: "of-a-worker", Agent: "a"}))
	assert.Contains(t, post(t, s.url+"/api/v1/run-urls", `{"id":"of-a-worker"}`).Raw, "id_taken")
}

// FuzzRequests checks that whatever a client sends to a run with a step in flight
// gets an answer in JSON, and never one that blames the server.
func FuzzRequests(f *testing.F) {
	operations := []string{"mint", "begin", "finish", "resolve", "record", "spawn", "end"}
	for i, fields := range []string{
		`"id":"a","tenant":"t","labels":{"a":"b"},"policy":{"cost":2,"tools":{"a":{"effect":"read"}}}`,
		`"key":"2","name":"m","kind":"model","args":[1],"estimate":{"cost_usd":0.1},"timeout":"1s","identity":["a"]`,
		`"key":"1","attempt":0,"result":{"a":1},"model":"gpt-4o","usage":{"tokens":{"output":5}},"error":{"message":"x","transient":true}`,
		`"key":"1","done":true,"result":1`, `"key":"v","value":"x","message":true`,
		`"key":"c","name":"child","limits":{"steps":2},"input":{}`, `"reason":"failed","output":[1]`,
	} {
		f.Add(uint8(i), fields)
	}
	s := newServer(f, f.TempDir(), nil)
	f.Fuzz(func(t *testing.T, operation uint8, fields string) {
		mint := s.url + "/api/v1/run-urls"
		var answer gjson.Result
		if name := operations[int(operation)%len(operations)]; name == "mint" {
			answer = post(t, mint, "{"+fields+"}")
		} else {
			a := start(t, post(t, mint, fmt.Sprintf(`{"tenant":%q}`, journal.Nonce())).Get("url").Str)
			a.expect("run", "begin", lookUp)
			if name == "begin" || name == "spawn" {
				fields += `,"wait":"0s"`
			}
			answer = a.do(name, fields)
		}
		require.NotEqual(t, "failed", answer.Get("code").Str, answer.Raw)
	})
}

func TestOpenAPIHasTheFieldsOfTheCode(t *testing.T) {
	served := httptest.NewRecorder()
	stepapi.ServeOpenAPI(served, nil)
	data, err := yaml.YAMLToJSON(served.Body.Bytes())
	require.NoError(t, err)
	for _, value := range []any{
		stepapi.MintRequest{}, stepapi.Minted{}, stepapi.StartRequest{}, stepapi.BeginRequest{}, stepapi.FinishRequest{}, stepapi.ResolveRequest{},
		stepapi.RecordRequest{}, stepapi.SpawnRequest{}, stepapi.WatchRequest{}, stepapi.EndRequest{}, stepapi.Verdict{}, stepapi.Error{},
	} {
		var inCode, described []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(value)) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				inCode = append(inCode, name)
			}
		}
		for name := range gjson.GetBytes(data, "components.schemas."+reflect.TypeOf(value).Name()+".properties").Map() {
			described = append(described, name)
		}
		assert.Equal(t, slices.Sorted(slices.Values(inCode)), slices.Sorted(slices.Values(described)), "%T", value)
	}
}

func TestAForkIsCarriedOnOverHTTP(t *testing.T) {
	t.Parallel()
	s := newServer(t, t.TempDir(), nil)
	a := start(t, s.mint(t, "{}"))
	a.expect("run", "begin", lookUp)
	a.expect("recorded", "finish", `"key":"1","attempt":0,"result":"found"`)
	a.expect("run", "begin", refund)
	a.expect("recorded", "finish", `"key":"2","attempt":0,"result":"paid"`)
	a.do("end", "")

	id, err := s.op.Fork(t.Context(), "order", operator.Forking{At: 1, Result: []byte(`"lost"`)})
	require.NoError(t, err)
	a = start(t, post(t, s.url+"/api/v1/run-urls", fmt.Sprintf(`{"id":%q}`, id)).Get("url").Str)
	assert.Equal(t, "lost", a.expect("recorded", "begin", lookUp).Get("result").Str)
	assert.Contains(t, a.expect("wait needs_approval", "begin", refund).Get("message").Str, "already done once")
}
