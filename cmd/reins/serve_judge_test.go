package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
)

func TestServeJudgesTheRunsOfAnotherProcess(t *testing.T) {
	const key = "plain-key-4711"
	t.Setenv("REINS_JUDGE_KEY", key)
	var calls atomic.Int32
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if assert.Equal(t, "Bearer "+key, r.Header.Get("Authorization")); calls.Add(1) == 1 {
			http.Error(w, `{"error":{"message":"Slow down, `+key+`"}}`, http.StatusTooManyRequests)
			return
		}
		fmt.Fprint(w, `{"choices":[{"message":{"content":"{\"score\":0.1}"}}],"usage":{"prompt_tokens":100,"completion_tokens":10}}`)
	}))
	defer model.Close()
	dir, prices := t.TempDir(), filepath.Join(t.TempDir(), "prices.yaml")
	require.NoError(t, os.WriteFile(prices, []byte("arbiter: {input: 1, output: 10}"), 0o600))
	ctx, stop := context.WithTimeout(t.Context(), testnats.Patience)
	defer stop()
	j, err := reins.Open(ctx, dir)
	require.NoError(t, err)
	defer j.Close()

	var stderr, export bytes.Buffer
	announced, stdout := io.Pipe()
	serve, served := (&app{stdout: stdout, stderr: &stderr}).rootCommand(), make(chan error, 1)
	serve.SetArgs([]string{"serve", "--json", "--journal", dir, "--listen", "127.0.0.1:0", "--prices", prices, "--judge-url", model.URL, "--judge-model", "arbiter"})
	go func() {
		err := serve.ExecuteContext(ctx)
		served <- err
		stdout.CloseWithError(err)
	}()
	_, err = bufio.NewReader(announced).ReadString('\n')
	require.NoError(t, err)

	out, err := reins.Run(ctx, j, "r", reins.Policy{Limits: reins.Limits{Steps: reins.Unlimited}, Judge: reins.Judge{Every: 2}}, func(ctx context.Context) (_ int, err error) {
		for n := 0; err == nil; n++ {
			_, err = reins.Step(ctx, "wander", n, func(context.Context, int) (string, error) {
				time.Sleep(20 * time.Millisecond)
				return "ok", nil
			})
		}
		return 0, err
	})
	require.NoError(t, err)
	assert.Equal(t, reins.NoProgress, out.Reason)
	assert.GreaterOrEqual(t, out.Cost, reins.USD(0.0004))
	stop()
	require.NoError(t, <-served)

	require.Zero(t, run([]string{"export", "--journal", dir}, nil, &export, io.Discard))
	for _, text := range []string{export.String(), stderr.String()} {
		assert.Contains(t, text, "Slow down")
		assert.NotContains(t, text, key)
	}
}
