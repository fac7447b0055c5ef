package gateway_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/scripted"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

const recordings = "../../../shared/provider-recordings"

func TestRecordedTraffic(t *testing.T) {
	t.Parallel()
	expected, err := os.ReadFile(filepath.Join(recordings, "expected.json"))
	if err != nil {
		t.Skip("the provider recordings are not in ../shared")
	}
	store := openStore(t, t.TempDir(), journal.Options{NoListen: true})
	all := gjson.ParseBytes(expected).Array()
	require.NotEmpty(t, all)
	for _, want := range all {
		t.Run(want.Get("name").Str, func(t *testing.T) { checkRecording(t, store, want) })
	}
}

func checkRecording(t *testing.T, store *journal.Store, want gjson.Result) {
	read := func(field string) string {
		data, err := os.ReadFile(filepath.Join(recordings, want.Get(field).Str))
		require.NoError(t, err)
		return string(data)
	}
	api, stream, body := providers.API(want.Get("api").Str), want.Get("stream").Bool(), read("response")
	request := fmt.Sprintf(`{"model":%q,"stream":%t,"max_tokens":4096}`, want.Get("model").Str, stream)
	if want.Get("request").Str != "" {
		request = read("request")
	}
	// Models that are misspelt, or of another service, have no price here.
	policy := schemas.Policy{}
	if want.Get("status").Int() != http.StatusOK || strings.Contains(want.Get("url").Str, "openrouter") {
		policy = costing(schemas.Unlimited)
	}
	r := rigOn(t, store, policy, answering(scripted.Answer{Handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", map[bool]string{true: "text/event-stream", false: "application/json"}[stream])
		w.WriteHeader(int(want.Get("status").Int()))
		fmt.Fprint(w, body)
	}}))
	address, err := url.Parse(strings.Replace(want.Get("url").Str, "/api/v1", "/v1", 1))
	require.NoError(t, err)

	got := post(r, "/"+string(api.Provider())+address.RequestURI(), request)
	require.NoError(t, got.err)
	assert.EqualValues(t, want.Get("status").Int(), got.status)
	assert.Equal(t, body, got.raw)
	assert.Equal(t, strings.TrimSpace(request), strings.TrimSpace(r.provider.Requests()[0].Body.Raw))

	var result *schemas.StepResult
	tools := []string{}
	for _, s := range r.tree().Root.Steps {
		if s.Kind == schemas.KindModel {
			result = s.Result
		}
		if s.Kind == schemas.KindTool {
			tools = append(tools, s.Name)
		}
	}
	assert.Equal(t, strings.Fields(strings.Trim(strings.NewReplacer(`"`, "", ",", " ").Replace(want.Get("tool_calls").Raw), "[]")), tools)
	assert.Equal(t, want.Get("model").Str, result.Model)
	assert.Equal(t, want.Get("error").Str, cmp.Or(result.Error, &schemas.Failure{}).Code)
	if want.Get("usage").Type == gjson.Null {
		assert.Equal(t, got.status == http.StatusOK, result.Estimated, "work with no usage is an estimate, and a refused request is free")
		return
	}
	var tokens schemas.Tokens
	require.NoError(t, schemas.Unmarshal([]byte(want.Get("usage").Raw), &tokens))
	assert.Equal(t, tokens, result.Usage.Tokens)
	assert.Equal(t, policy.Cost == schemas.Unlimited, result.Estimated)

	reply, _ := providers.ParseReply(api, []byte(body))
	if events := providers.NewStream(api, strings.NewReader(body)); stream {
		for err == nil {
			_, _, err = events.Next()
		}
		require.ErrorIs(t, err, io.EOF)
		reply = events.Reply()
	}
	assert.Equal(t, want.Get("web_searches").Int(), reply.Uses[0].Searches)
	byModel := map[string]schemas.Usage{}
	for _, use := range reply.Uses {
		byModel[use.Model] = byModel[use.Model].Plus(schemas.Usage{Tokens: use.Tokens})
	}
	for model, usage := range want.Get("usage_by_model").Map() {
		require.NoError(t, schemas.Unmarshal([]byte(usage.Raw), &tokens))
		assert.Equal(t, tokens, byModel[model].Tokens)
	}
}
