package web_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/server"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/internal/tokens"
	"github.com/reins/reins/internal/web"
	"github.com/reins/reins/journal"
)

// site is a server on a real journal, and a client with the token of ana.
type site struct {
	testing.TB
	journal *reins.Journal
	store   *journal.Store
	tokens  *tokens.Keeper
	mounted *web.Site
	url     string
	token   string
}

func open(t testing.TB) site {
	ctx, dir := t.Context(), t.TempDir()
	j, err := reins.Open(ctx, dir)
	require.NoError(t, err)
	t.Cleanup(j.Close)
	store, err := journal.Open(ctx, dir, journal.Options{})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	keeper, err := tokens.Open(ctx, store)
	require.NoError(t, err)
	listener, err := server.Listen(server.Options{Address: "127.0.0.1:0", Tokens: keeper, Logger: slog.Default()})
	require.NoError(t, err)
	mounted := web.Mount(listener, store)
	var tasks sync.WaitGroup
	tasks.Go(func() { mounted.Run(ctx) })
	tasks.Go(func() { assert.NoError(t, listener.Serve(ctx)) })
	t.Cleanup(tasks.Wait)
	return site{t, j, store, keeper, mounted, listener.URL(), ""}.as("ana", false)
}

func (s site) as(name string, readOnly bool) site {
	var err error
	s.token, err = s.tokens.Add(s.Context(), name, readOnly)
	require.NoError(s, err)
	return s
}

// A connection that is opened ahead and never used would hold up each shutdown.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (s site) call(method, path, body string) (int, string) {
	r, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s, err)
	r.Header.Set("Authorization", "Bearer "+s.token)
	answer, err := client.Do(r)
	require.NoError(s, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	require.NoError(s, err)
	return answer.StatusCode, string(text)
}

func (s site) get(path string) string {
	s.Helper()
	status, text := s.call(http.MethodGet, path, "")
	require.Equal(s, http.StatusOK, status, text)
	return text
}

func (s site) post(action, body string) gjson.Result {
	s.Helper()
	status, text := s.call(http.MethodPost, "/api/v1/"+action, body)
	require.Equal(s, http.StatusOK, status, text)
	return gjson.Parse(text)
}

// await returns an answer of the API once the index has caught up, so that a field of it reads as wanted.
func (s site) await(path, field, want string) (answer gjson.Result) {
	s.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if answer = gjson.Parse(s.get(path)); answer.Get(field).String() == want {
			return answer
		}
		require.Less(s, time.Since(began), testnats.Patience, "%s of %s", field, answer)
	}
}

type agent = func(context.Context) (string, error)

func (s site) run(id string, policy reins.Policy, agent agent, options ...reins.RunOption) reins.Summary {
	out, err := reins.Run(s.Context(), s.journal, id, policy, agent, options...)
	require.NoError(s, err)
	return out.Summary
}

// counting makes steps that cost a cent each, and all differ.
func counting(steps int) agent {
	return func(ctx context.Context) (_ string, err error) {
		for i := 1; i <= steps && err == nil; i++ {
			_, err = reins.Model(ctx, "count", i, func(ctx context.Context, n int) (int, error) {
				return -n, reins.Charge(ctx, "scripted", reins.Usage{Cost: reins.Cent})
			})
		}
		return "counted", err
	}
}

// calling makes one tool call.
func calling[In any](tool string, in In, effect reins.Effect, do agent) agent {
	return func(ctx context.Context) (string, error) {
		return reins.Step(ctx, tool, in, func(ctx context.Context, _ In) (string, error) { return do(ctx) }, effect)
	}
}

func returning(result string, err error) agent {
	return func(context.Context) (string, error) { return result, err }
}

func aborting(arguments string) agent {
	return func(ctx context.Context) (string, error) { return "", reins.Abort(ctx, []byte(arguments)) }
}

func of(id string) string { return "?id=" + url.QueryEscape(id) }
