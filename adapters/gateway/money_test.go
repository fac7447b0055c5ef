package gateway_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/scripted"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func costing(limit schemas.Money) schemas.Policy {
	return schemas.Policy{Limits: schemas.Limits{Cost: limit}}
}

func answering(a scripted.Answer) func(scripted.Request) scripted.Answer {
	return func(scripted.Request) scripted.Answer { return a }
}

func raw(status int, body string) func(scripted.Request) scripted.Answer {
	return answering(scripted.Answer{Handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}})
}

func TestB5ACutStreamIsAnEstimateAndZeroStaysZero(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		r := rigOn(t, store, schemas.Policy{}, answering(scripted.Answer{Text: "Hello."}))
		assert.Equal(t, "Hello.", r.client(api, stream).ask().text)
		s := r.summary()
		assert.Zero(t, s.Cost)
		assert.Zero(t, s.Estimated)
		if !stream {
			return
		}
		r = rigOn(t, store, schemas.Policy{}, answering(scripted.Answer{
			Text: strings.Repeat("word ", 800), Calls: []scripted.Call{search}, Input: 50, Midway: func() bool { return false },
		}))
		require.ErrorIs(t, r.client(api, stream).ask().err, io.ErrUnexpectedEOF)
		s = r.summary()
		assert.GreaterOrEqual(t, s.Tokens.Output, int64(1000))
		assert.Positive(t, s.Tokens.InputUncached)
		assert.Equal(t, s.Cost, s.Estimated.Cost)
		assert.Zero(t, s.Held)
	})
}

func TestB6CacheWritesAreSettledExactly(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{}, answering(scripted.Answer{Text: "Hi.", Input: 3, CacheWrite: 12_304, Output: 550}))
	r.client("anthropic", true).ask()
	assert.Equal(t, "0.054399", r.summary().Cost.Dollars())

	r = rigOn(t, r.store, schemas.Policy{}, raw(http.StatusOK, `{"content":[],"usage":{"input_tokens":3,"output_tokens":550,`+
		`"cache_creation_input_tokens":12304,"cache_creation":{"ephemeral_5m_input_tokens":0,"ephemeral_1h_input_tokens":12304}}}`))
	r.client("anthropic", false).ask()
	assert.Equal(t, "0.082083", r.summary().Cost.Dollars())
	assert.Zero(t, r.summary().Estimated)
}

func TestB7AModelWithNoPrice(t *testing.T) {
	t.Parallel()
	ask := func(r *rig) response {
		c := r.client("chat", false)
		c.extra["model"] = `"gpt-4o-ultra"`
		return c.ask()
	}
	r := newRig(t, schemas.Policy{}, inTurn())
	refused := ask(r)
	assert.Equal(t, http.StatusBadRequest, refused.status)
	assert.Contains(t, refused.raw, "--prices")
	assert.Empty(t, r.provider.Requests())

	var err error
	r.Prices, err = prices.New(map[string]prices.Price{"gpt-4o-ultra": {Rates: prices.Rates{Input: new(schemas.Dollar), Output: new(schemas.Money)}}})
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, ask(r).status)
	assert.Equal(t, "0.00002", r.summary().Cost.Dollars())

	r = rigOn(t, r.store, costing(schemas.Unlimited), inTurn())
	assert.Equal(t, http.StatusOK, ask(r).status)
	assert.EqualValues(t, 30, r.summary().Estimated.Tokens.Total(), "with no limit it may run, and is marked")
}

func sentCap(r scripted.Request) int64 {
	return r.Body.Get("[max_tokens,max_completion_tokens,max_output_tokens,generationConfig.maxOutputTokens].0").Int()
}

// greedy uses all the output that it is allowed.
func greedy(r scripted.Request) scripted.Answer {
	return scripted.Answer{Text: "Much.", Input: len(r.Body.Raw) / 4, Output: int(sentCap(r))}
}

func TestTheCapIsLoweredToFitAndJournaled(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		r := rigOn(t, store, costing(2*schemas.Cent), greedy)
		c := r.client(api, stream)
		require.Equal(t, "Much.", c.ask().text)
		intent := r.tree().Root.Steps[1].Last().Intent
		assert.Equal(t, sentCap(r.provider.Requests()[0]), intent.OutputCap)
		assert.InDelta(t, 0.02, float64(intent.Hold.Cost)/1e9, 0.0001)

		var last response
		for range 5 {
			last = c.ask()
		}
		assert.Contains(t, last.raw, "budget_cost")
		assert.LessOrEqual(t, r.summary().Cost, 2*schemas.Cent)
	})
}

func TestAThinkingBudgetStaysBelowTheCap(t *testing.T) {
	t.Parallel()
	r := newRig(t, costing(5*schemas.Cent), greedy)
	c := r.client("anthropic", false)
	c.extra["thinking"] = `{"type":"enabled","budget_tokens":31999}`
	c.ask()
	sent := r.provider.Requests()[0]
	assert.Less(t, sent.Body.Get("thinking.budget_tokens").Int(), sentCap(sent))
	assert.GreaterOrEqual(t, sent.Body.Get("thinking.budget_tokens").Int(), int64(1024))
}

func TestTheCapFitsTheTenantsDay(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{}, greedy)
	require.NoError(t, r.op.SetCeiling(t.Context(), schemas.DefaultTenant, operator.Ceiling{Cost: 3 * schemas.Cent}))
	c := r.client("anthropic", false)
	assert.Equal(t, "Much.", c.ask().text)
	assert.Contains(t, c.ask().raw, "budget_tenant")
	assert.LessOrEqual(t, r.summary().Cost, 3*schemas.Cent)
}

func Test64ParallelCallsNeverPassTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 10 * schemas.Cent
	var billed atomic.Int64 // by the provider, at $3 and $15 a million
	target := t.TempDir()
	r := rigOn(t, openStore(t, target, journal.Options{}), costing(limit), func(req scripted.Request) scripted.Answer {
		a := greedy(req)
		billed.Add(int64(a.Input)*3000 + int64(a.Output)*15_000)
		return a
	})
	bases := []string{r.base(), newReplica(t, openStore(t, target, journal.Options{}), r.upstream).url + r.Signer.Path(r.key)}
	var all sync.WaitGroup
	var halted atomic.Int64
	for i := range 64 {
		all.Go(func() {
			c := r.client("anthropic", i%4 < 2)
			c.base, c.extra["max_tokens"] = bases[i%2], "300"
			if strings.Contains(c.ask().raw, "budget_cost") {
				halted.Add(1)
			}
		})
	}
	all.Wait()
	s := r.summary()
	assert.LessOrEqual(t, billed.Load(), int64(limit))
	assert.LessOrEqual(t, s.Cost, limit)
	assert.Greater(t, s.Cost, limit/2)
	assert.Greater(t, halted.Load(), int64(40))
	assert.Zero(t, s.Held)
}

func TestAWarningReachesTheModel(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{Limits: schemas.Limits{Steps: 20}}, func(req scripted.Request) scripted.Answer {
		return always(scripted.Call{Name: "edit", Args: fmt.Sprintf(`{"line":%d}`, req.Number)})(req)
	})
	assert.Contains(t, r.client("chat", true).loop().raw, "budget_steps")
	requests := r.provider.Requests()
	assert.Equal(t, 1, strings.Count(requests[len(requests)-1].Body.Raw, "of its 20 steps"))
	assertCacheable(t, requests)
}

func post(r *rig, path, body string, header ...string) response {
	req, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.base()+path, strings.NewReader(body))
	require.NoError(r.t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return do(req)
}

func TestWhatCannotBeMeteredIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{}, inTurn())
	const chat = "/openai/v1/chat/completions"
	for _, c := range []struct{ path, body, want string }{
		{"/openai/v1/images/generations", `{}`, "cannot be metered"},
		{"/openai/v1/batches", `{}`, "cannot be metered"},
		{"/anthropic/v1/messages/batches", `{}`, "cannot be metered"},
		{"/gemini/v1beta/models/gemini-2.5-flash:streamGenerateContent", `{}`, "cannot be metered"},
		{"/openai/v1/%2E%2E/admin/files", `{}`, "leaves the upstream"},
		{"/other/v1/messages", `{}`, "no upstream"},
		{chat, ``, "not one JSON object"},
		{chat, `{"model":"gpt-4o","messages":[{]}`, "not one JSON object"},
		{chat, `{"model":"gpt-4o"} {}`, "something follows"},
		{chat, `{"model":"gpt-4o","max_tokens":1,"max_tokens":9000}`, "twice"},
		{chat, `{"model":"gpt-4o","max_tokens":"9000"}`, "not a count"},
		{chat, `{"messages":[]}`, "names no model"},
		{chat, `{"model":"gpt-4o","n":2,"tools":[{}]}`, "several choices"},
		{chat, `{"model":"gpt-4o","messages":` + strings.Repeat("[", 1<<20), "max depth"},
	} {
		got := post(r, c.path, c.body)
		assert.Contains(t, got.raw, c.want, c.path+" "+schemas.Clip(c.body, 80))
		assert.Equal(t, "false", got.header.Get("X-Should-Retry"))
	}
	assert.Equal(t, http.StatusUpgradeRequired, post(r, "/openai/v1/responses", "", "Upgrade", "websocket", "Connection", "Upgrade").status)
	assert.Contains(t, post(r, "/anthropic/v1/messages/count_tokens?beta=true", `{}`).raw, `"/v1/messages/count_tokens?beta=true"`)
	assert.Empty(t, r.provider.Requests())
	assert.Zero(t, r.summary().Steps)
}

func TestATokenIsGoodForItsOwnRunAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{}, inTurn())
	other := rigOn(t, r.store, schemas.Policy{}, inTurn())
	c := r.client("chat", false)
	c.base = strings.Replace(c.base, r.key.Tree, other.key.Tree, 1)
	assert.Equal(t, http.StatusUnauthorized, c.ask().status)
	assert.Empty(t, r.provider.Requests())
}

func TestUnknownFieldsAndHeadersPassThrough(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{}, answering(scripted.Answer{Handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Request-Id", "req_1")
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		fmt.Fprint(zipped, `{ "novel": 1e400, "usage": {"input_tokens": 5, "output_tokens": 1} }`)
		assert.NoError(t, zipped.Close())
	}}))
	const body = "{\n \"model\": \"claude-opus-5\", \"max_tokens\": 9, \"novel\": [12345678901234567890, \"\\u00e9\"]\n}"
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprint(w, body)
	require.NoError(t, w.Close())
	got := post(r, "/anthropic/v1/messages?beta=true", zipped.String(), "Anthropic-Beta", "novel-1", "Accept-Encoding", "br", "Content-Encoding", "gzip")
	assert.Equal(t, `{ "novel": 1e400, "usage": {"input_tokens": 5, "output_tokens": 1} }`, got.raw)
	assert.Equal(t, "req_1", got.header.Get("Request-Id"))
	sent := r.provider.Requests()[0]
	assert.Equal(t, []string{body, "novel-1", "/v1/messages?beta=true"}, []string{sent.Body.Raw, sent.Header.Get("Anthropic-Beta"), sent.Path})
	assert.EqualValues(t, 6, r.summary().Tokens.Total())
}

func TestKeysReachOnlyTheUpstreamAndAreNotStored(t *testing.T) {
	t.Parallel()
	elsewhere := &scripted.Provider{Script: inTurn()}
	target := listen(t, elsewhere)
	r := newRig(t, schemas.Policy{}, func(req scripted.Request) scripted.Answer {
		if req.Number == 1 {
			return raw(http.StatusUnauthorized, `{"error":{"message":"Incorrect API key provided: `+providerKey+`"}}`)(req)
		}
		return scripted.Answer{Handler: http.RedirectHandler(target+"/v1/chat/completions", http.StatusTemporaryRedirect).ServeHTTP}
	})
	c := r.client("chat", false)
	c.say("My environment has OPENAI_API_KEY=" + providerKey)
	assert.Equal(t, http.StatusUnauthorized, c.ask().status)
	assert.Equal(t, http.StatusBadGateway, c.ask().status)
	assert.Equal(t, "Bearer "+providerKey, r.provider.Requests()[0].Header.Get("Authorization"))
	assert.Empty(t, elsewhere.Requests())
	assert.Zero(t, r.summary().Cost)
	require.NoError(t, r.store.Read(t.Context(), journal.Stream, ">", 0, func(m journal.Message) bool {
		return assert.NotContains(t, string(m.Data), providerKey)
	}))
}

func TestAnUpstreamThatIsDownCostsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{}, inTurn())
	down := httptest.NewServer(http.NotFoundHandler())
	down.Close()
	c := r.client("chat", true)
	c.base = newReplica(t, r.store, down.URL).url + r.Signer.Path(r.key)
	got := c.ask()
	assert.Equal(t, http.StatusBadGateway, got.status)
	assert.Empty(t, got.header.Get("X-Should-Retry"))
	assert.Zero(t, r.summary().Cost)
}

func TestABackgroundResponseIsSettledAndGuardedWhenFetched(t *testing.T) {
	t.Parallel()
	r := newRig(t, gated, nil)
	upstream := listen(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodPost {
			fmt.Fprint(w, `{"id":"resp_1","status":"queued","output":[],"usage":null}`)
			return
		}
		fmt.Fprint(w, `{"id":"as-a-proxy-names-it","model":"gpt-5","status":"completed","usage":{"input_tokens":8,"output_tokens":100},`+
			`"output":[{"type":"function_call","call_id":"c1","name":"refund","arguments":"{}"}]}`)
	}))
	r.replica = newReplica(t, r.store, upstream)
	assert.Contains(t, post(r, "/openai/v1/responses", `{"model":"gpt-5","input":"Hi","background":true}`).raw, "queued")
	assert.Greater(t, r.summary().Estimated.Cost, schemas.Dollar)

	fetch := func() response {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, r.base()+"/openai/v1/responses/resp_1", nil)
		return do(req)
	}
	done := inBackground(fetch)
	require.NoError(t, r.op.Decide(t.Context(), r.approvals(1)[0].ID, true, ""))
	assert.Contains(t, (<-done).raw, "refund")
	assert.Contains(t, fetch().raw, "refund")
	s := r.summary()
	assert.Equal(t, "0.00101", s.Cost.Dollars())
	assert.Zero(t, s.Estimated)
	assert.Equal(t, replay.InFlight, r.tree().Root.Steps[2].State)
}
