package webhook_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/consumers/alerts/webhook"
	"github.com/reins/reins/schemas"
)

const secret = "whsec_c2VjcmV0IGZvciB0ZXN0cyBvbmx5IQ=="

var alert = schemas.Alert{
	ID: "alert_1", Kind: schemas.AlertHalted, At: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC),
	Tenant: "acme", Count: 1, Run: "r", Steps: 4, Cost: schemas.Cent, Message: "Halted.",
}

type request struct {
	header http.Header
	body   []byte
}

func receiver(t *testing.T) (url string, got <-chan request) {
	requests := make(chan request, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		requests <- request{r.Header, body}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func TestTheReferenceLibraryVerifiesTheSignature(t *testing.T) {
	url, got := receiver(t)
	post, err := webhook.Signed(url, secret+"\n")
	require.NoError(t, err)
	require.NoError(t, post(t.Context(), alert))
	r := <-got
	verifier, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	assert.NoError(t, verifier.Verify(r.body, r.header))
	assert.Equal(t, "alert_1", r.header.Get("Webhook-Id"))
	assert.JSONEq(t, `{"type": "alert.halted", "timestamp": "2027-01-01T00:00:00Z", "data": {"id": "alert_1", "kind": "halted",
		"at": "2027-01-01T00:00:00Z", "tenant": "acme", "message": "Halted.", "count": 1, "run": "r", "steps": 4, "cost_usd": 0.01}}`, string(r.body))
}

func TestTextStaysTextInSlack(t *testing.T) {
	url, got := receiver(t)
	post, err := webhook.Slack(url)
	require.NoError(t, err)
	a := alert
	a.Message, a.Agent = "<!channel> & @here [pay](x)", "a\nb sk-abcdefghijklmnopqrstuvwx"
	require.NoError(t, post(t.Context(), a))
	assert.JSONEq(t, `{"mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false,
		"text": "&lt;!channel&gt; &amp; ＠here [pay］(x)\nhalted · tenant acme · agent a\\nb [secret] · steps 4 · cost $0.01 · alert_1"}`, string((<-got).body))
}

func TestFailuresNameTheHostAndNotTheRest(t *testing.T) {
	routes := http.NewServeMux()
	routes.Handle("/hidden/moved", http.RedirectHandler("/fine", http.StatusFound))
	routes.HandleFunc("/fine", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("/hidden/busy", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "30")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	routes.HandleFunc("/hidden/cut", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	server := httptest.NewServer(routes)
	defer server.Close()
	failure := func(path string) error {
		post, err := webhook.Slack(server.URL + path)
		require.NoError(t, err)
		err = post(t.Context(), alert)
		require.ErrorContains(t, err, server.Listener.Addr().String())
		assert.NotContains(t, err.Error(), "hidden")
		return err
	}
	assert.ErrorContains(t, failure("/hidden/moved"), "answered 302 Found")
	assert.ErrorContains(t, failure("/hidden/cut"), "post to")
	var busy *alerts.RetryAfterError
	require.ErrorAs(t, failure("/hidden/busy"), &busy)
	assert.Equal(t, 30*time.Second, busy.After)
}

func TestBadSettingsAreRefused(t *testing.T) {
	for _, bad := range []string{"", "whsec_", "not base64!"} {
		_, err := webhook.Signed("http://127.0.0.1", bad)
		assert.ErrorContains(t, err, "whsec_")
	}
	for _, bad := range []string{"", "127.0.0.1/hook", "file:///hook"} {
		_, err := webhook.Signed(bad, secret)
		assert.ErrorContains(t, err, "https://")
	}
}
