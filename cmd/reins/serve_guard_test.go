package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins/internal/testnats"
)

func TestServeAlertsMetricsAndTraces(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), testnats.Patience)
	defer cancel()
	posts := map[string]chan string{"/signed": make(chan string, 9), "/slack": make(chan string, 9), "/v1/traces": make(chan string, 9)}
	var refused atomic.Bool
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/signed" && !refused.Swap(true) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		posts[r.URL.Path] <- r.Header.Get("Webhook-Signature") + string(body)
	}))
	defer outside.Close()
	posted := func(path string) string {
		select {
		case body := <-posts[path]:
			return body
		case <-ctx.Done():
			return "nothing"
		}
	}
	env := []string{
		"PATH=" + os.Getenv("PATH"), "REINS_JOURNAL=" + t.TempDir(), "GORACE=atexit_sleep_ms=0", "REINS_WEBHOOK_SECRET=whsec_c2VjcmV0",
		"REINS_SLACK_URL=" + outside.URL + "/slack", "OTEL_EXPORTER_OTLP_ENDPOINT=" + outside.URL, "OTEL_BSP_SCHEDULE_DELAY=50",
	}
	start := func(stderr io.Writer, args ...string) (cmd *exec.Cmd, firstLine func() string) {
		cmd = exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Env, cmd.Stderr = env, stderr
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		return cmd, func() string {
			line, _ := bufio.NewReader(out).ReadString('\n')
			return line
		}
	}
	var log bytes.Buffer
	serve, announcement := start(&log, "reins", "serve", "--json", "--listen", "127.0.0.1:0", "--log-format", "json", "--log-level", "debug",
		"--webhook", "oncall="+outside.URL+"/signed?key=hidden")
	facts := gjson.Parse(announcement())
	named, namedLine := start(t.Output(), "reins", "alerts", "--follow", "--as", "pager")
	unnamed, unnamedLine := start(t.Output(), "reins", "alerts", "--follow", "--since", "1h")
	agent, _ := start(t.Output(), "agent", "order", "read:look:1", "irreversible:refund:2")
	require.NoError(t, agent.Wait())

	assert.Regexp(t, `^v1,.*"type":"alert.approval_needed"`, posted("/signed"))
	assert.Contains(t, posted("/slack"), `Run \"order\" needs approval`)
	assert.Contains(t, posted("/v1/traces"), "execute_tool look")
	assert.Contains(t, namedLine(), `Run "order" needs approval`)
	assert.Contains(t, unnamedLine(), `Run "order" needs approval`)

	get := func(path, token string) string {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, facts.Get("url").String()+path, nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		answer, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer answer.Body.Close()
		body, err := io.ReadAll(answer.Body)
		require.NoError(t, err)
		return answer.Status + "\n" + string(body)
	}
	assert.Equal(t, "200 OK\nok\n", get("/healthz", ""))
	assert.Equal(t, "200 OK\nok\n", get("/readyz", ""))
	assert.Contains(t, get("/metrics", ""), "401 Unauthorized")
	assert.Contains(t, get("/metrics", facts.Get("token").String()), `reins_steps_total{kind="tool",name="look",outcome="ok"} 1`+"\n")

	for _, cmd := range []*exec.Cmd{named, unnamed, serve} {
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		assert.NoError(t, cmd.Wait(), cmd.Args)
	}
	for line := range strings.Lines(log.String()) {
		assert.True(t, gjson.Valid(line), line)
	}
	assert.Regexp(t, `"level":"WARN".*"subscriber":"oncall".*answered 503`, log.String())
	assert.Contains(t, log.String(), `"level":"DEBUG"`)
	assert.NotContains(t, log.String(), "hidden")
}
