package judge_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/judge"
	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/schemas"
)

const (
	key    = "plain-key-4711"
	answer = `{"model":"arbiter-1","choices":[{"message":{"role":"assistant","content":"{\"score\":0.5}"}}],"usage":{"prompt_tokens":100,"completion_tokens":10}}`
)

// endpoint serves a model that costs $1 a million tokens in and $10 out.
func endpoint(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, body gjson.Result)) (*judge.Client, *httptest.Server) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		handle(w, r, gjson.ParseBytes(body))
	}))
	t.Cleanup(server.Close)
	table, err := prices.New(map[string]prices.Price{"arbiter": {Rates: prices.Rates{Input: new(schemas.Dollar), Output: new(10 * schemas.Dollar)}}})
	require.NoError(t, err)
	client, err := judge.New(judge.Config{URL: server.URL + "/v1/?tag=" + key, Model: "arbiter", Key: key + "\r\n", Prices: table})
	require.NoError(t, err)
	return client, server
}

func TestAskMakesOneCappedCallAndPricesIt(t *testing.T) {
	t.Parallel()
	client, _ := endpoint(t, func(w http.ResponseWriter, r *http.Request, body gjson.Result) {
		assert.Equal(t, "/v1/chat/completions", r.URL.Path)
		assert.Equal(t, "Bearer "+key, r.Header.Get("Authorization"))
		assert.JSONEq(t, `{"model":"arbiter","messages":[{"role":"user","content":"Well?"}],"max_tokens":1024}`, body.Raw)
		fmt.Fprint(w, answer)
	})
	got, err := client.Ask(t.Context(), "Well?")
	require.NoError(t, err)
	assert.Equal(t, `{"score":0.5}`, got.Text)
	assert.Equal(t, "arbiter-1", got.Model)
	assert.Equal(t, &schemas.Usage{Tokens: schemas.Tokens{InputUncached: 100, Output: 10}, Cost: schemas.USD(0.0002)}, got.Usage)
	assert.True(t, client.Most("Well?").Spend().Covers(got.Usage.Spend()))
}

func TestAskLearnsThatAModelWantsTheNewerCap(t *testing.T) {
	t.Parallel()
	calls := 0
	client, _ := endpoint(t, func(w http.ResponseWriter, _ *http.Request, body gjson.Result) {
		if calls++; body.Get("max_tokens").Exists() || body.Get("max_completion_tokens").Int() != 1024 {
			http.Error(w, `{"error":{"message":"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}}`, http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, answer)
	})
	for range 2 {
		_, err := client.Ask(t.Context(), "Well?")
		require.NoError(t, err)
	}
	assert.Equal(t, 3, calls)
}

func TestAFailureIsFreeOnlyIfItCannotHaveBeenBilled(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		status int
		body   string
		free   bool
	}{
		"a rejected key":    {http.StatusUnauthorized, `{"error":{"message":"Incorrect key ` + key + `"}}`, true},
		"a proxy's page":    {http.StatusServiceUnavailable, "<html>", true},
		"a redirect":        {http.StatusTemporaryRedirect, "", true},
		"a gateway timeout": {http.StatusGatewayTimeout, "", false},
		"an error in a 200": {http.StatusOK, `{"error":{"message":"overloaded"}}`, false},
		"a body cut short":  {http.StatusOK, answer[:40], false},
	} {
		client, _ := endpoint(t, func(w http.ResponseWriter, r *http.Request, _ gjson.Result) {
			assert.NotEqual(t, "/elsewhere", r.URL.Path)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		got, err := client.Ask(t.Context(), "Well?")
		require.Error(t, err, name)
		assert.NotContains(t, err.Error(), key, name)
		assert.Equal(t, c.free, got.Usage != nil, name)
	}
}

func TestACallThatGotNoAnswer(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	client, server := endpoint(t, func(_ http.ResponseWriter, r *http.Request, _ gjson.Result) {
		cancel()
		<-r.Context().Done()
	})
	got, err := client.Ask(ctx, "Well?")
	require.Error(t, err)
	assert.Nil(t, got.Usage, "it reached the endpoint")

	got, err = client.Ask(ctx, "Well?")
	require.Error(t, err)
	assert.Equal(t, &schemas.Usage{}, got.Usage, "it was never sent")
	assert.NotContains(t, err.Error(), server.URL)
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]judge.Config{
		"the URL must be":   {URL: "localhost:1", Model: "gpt-4o-mini"},
		"name a model":      {URL: "http://127.0.0.1:1"},
		"No price is known": {URL: "http://127.0.0.1:1", Model: "home-made"},
	} {
		_, err := judge.New(c)
		assert.ErrorContains(t, err, want)
	}
}
