package server_test

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/internal/server"
	"github.com/reins/reins/internal/tokens"
	"github.com/reins/reins/journal"
)

// echo answers with the caller's name, once it has read the body.
var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		server.Fail(w, http.StatusRequestEntityTooLarge, err)
		return
	}
	fmt.Fprint(w, "hello "+server.Caller(r).Name)
})

func serve(t *testing.T, o server.Options) (s *server.Server, stop func() error) {
	o.Address, o.Logger = "127.0.0.1:0", slog.Default()
	s, err := server.Listen(o)
	require.NoError(t, err)
	s.Public("/public", echo)
	s.Agent("/agent", echo)
	s.Agent("POST /post", echo)
	s.Operator("/operator", echo)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- s.Serve(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { require.NoError(t, stop()) })
	return s, stop
}

type headers map[string]string

func call(t *testing.T, client *http.Client, method, url, body string, with headers) (int, string) {
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	for name, value := range with {
		r.Header.Set(name, value)
	}
	r.Host = with["Host"]
	answer, err := client.Do(r)
	require.NoError(t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	return answer.StatusCode, string(text)
}

func TestWhoMayCallWhat(t *testing.T) {
	t.Parallel()
	store, err := journal.Open(t.Context(), t.TempDir(), journal.Options{NoListen: true})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	keeper, err := tokens.Open(t.Context(), store)
	require.NoError(t, err)
	reader, err := keeper.Add(t.Context(), "reader", true)
	require.NoError(t, err)
	ana := "Bearer " + keeper.AddLocal("ana")
	s, _ := serve(t, server.Options{Tokens: keeper})
	large := strings.Repeat("x", server.MaxOperatorBody+1)

	for _, c := range []struct {
		name, method, path, body string
		with                     headers
		status                   int
		says                     string
	}{
		{"an operator", "POST", "/operator", "", headers{"Authorization": ana}, 200, "hello ana"},
		{"no token", "GET", "/operator", "", nil, 401, "reins tokens add"},
		{"a token in the query", "GET", "/operator?token=" + reader, "", nil, 401, "Bearer"},
		{"another kind of token", "POST", "/operator", "", headers{"Authorization": "Bearer reins_run_abc"}, 401, "not an operator's"},
		{"a reader reads", "GET", "/operator", "", headers{"Authorization": "bearer " + reader}, 200, "hello reader"},
		{"a reader acts", "POST", "/operator", "", headers{"Authorization": "Bearer " + reader}, 403, "read-only"},
		{"a large body", "POST", "/operator", large, headers{"Authorization": ana}, 413, "too large"},
		{"an agent's large body", "POST", "/agent", large, nil, 200, "hello"},
		{"an unknown route", "GET", "/nowhere", "", nil, 404, `{"error":"there is no such route"}`},
		{"a wrong method", "GET", "/post", "", nil, 405, `{"error":"this route takes only POST"}`},
		{"localhost", "GET", "/public", "", headers{"Host": "localhost:1"}, 200, "hello"},
		{"a rebound name", "GET", "/public", "", headers{"Host": "localhost.example"}, 421, "--url"},
		{"another site", "POST", "/agent", "", headers{"Sec-Fetch-Site": "cross-site"}, 403, "other sites"},
		{"another port", "GET", "/public", "", headers{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403, "other sites"},
		{"another site, in an old browser", "POST", "/agent", "", headers{"Origin": "null"}, 403, "other sites"},
		{"its own page, in an old browser", "POST", "/agent", "", headers{"Origin": s.URL()}, 200, "hello"},
		{"a link in a chat", "GET", "/public", "", headers{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200, "hello"},
	} {
		status, text := call(t, http.DefaultClient, c.method, s.URL()+c.path, c.body, c.with)
		assert.Equal(t, c.status, status, c.name)
		assert.Contains(t, text, c.says, c.name)
		assert.Equal(t, status != 200, json.Valid([]byte(text)), "%s: every refusal is JSON", c.name)
	}
}

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	t.Parallel()
	for _, o := range []server.Options{
		{Address: ":0"}, {Address: "0.0.0.0:0"}, {Address: "[::]:0"}, {Address: ""},
		{Address: "127.0.0.1:0", URL: "http://reins.example"},
	} {
		_, err := server.Listen(o)
		assert.ErrorIs(t, err, server.ErrNeedsTLS, "%+v", o)
	}
}

func TestTLSAnswersToTheNamesOfItsCertificate(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(echo) // its certificate names example.com and 127.0.0.1
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "pem")
		require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	s, _ := serve(t, server.Options{CertFile: write("CERTIFICATE", donor.Certificate().Raw), KeyFile: write("PRIVATE KEY", key)})
	require.True(t, strings.HasPrefix(s.URL(), "https://127.0.0.1:"))
	for host, want := range map[string]int{"example.com": 200, "other.example": 421} {
		status, _ := call(t, donor.Client(), "GET", s.URL()+"/public", "", headers{"Host": host})
		assert.Equal(t, want, status, host)
	}
}

func TestShutdownLetsAStreamFinish(t *testing.T) {
	t.Parallel()
	s, stop := serve(t, server.Options{})
	s.Agent("/stream", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "first ")
		assert.NoError(t, http.NewResponseController(w).Flush())
		<-s.Stopping()
		fmt.Fprint(w, "last ", r.Context().Err())
	}))
	answer, err := http.Get(s.URL() + "/stream")
	require.NoError(t, err)
	defer answer.Body.Close()
	require.NoError(t, stop())
	text, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	assert.Equal(t, "first last <nil>", string(text))
}
