package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/internal/scripted"
	"github.com/reins/reins/reinstest"
)

var throughTransport = &http.Client{Transport: &gateway.Transport{OwnTools: []string{"search"}}}

// goAgent loops as client does, with its model calls through a Transport and its tools as steps.
func goAgent(t *testing.T, api string, stream bool, upstream string, seen *[]string, afterTool func()) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		c := &client{t: t, api: api, stream: stream, base: upstream, header: http.Header{}}
		for c.say("Please help."); ; {
			resp, err := throughTransport.Do(c.request(ctx))
			if err != nil {
				return "", err
			}
			data, err := io.ReadAll(resp.Body)
			resp.Body.Close()
			answer := c.parse(response{status: resp.StatusCode, raw: string(data), err: err})
			if *seen = append(*seen, answer.raw); answer.status != http.StatusOK || err != nil {
				return "", errors.Join(errors.New(answer.raw), err)
			}
			if answer.calls == nil {
				return answer.text, nil
			}
			if _, err := reins.Step(ctx, "search", answer.calls[0].Get("args").Raw, func(context.Context, string) (string, error) { return "nothing found", nil }, reins.Read); err != nil {
				return "", err
			}
			afterTool()
			c.act(answer)
		}
	}
}

func TestATransportReplaysAndHalts(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	for api := range models {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(api, stream), func(t *testing.T) {
				provider := &scripted.Provider{Script: always(search)}
				upstream := listen(t, provider)
				var before, after []string
				ctx, crash := context.WithCancel(t.Context())
				defer crash()
				_, err := reins.Run(ctx, j, t.Name(), reins.Policy{}, goAgent(t, api, stream, upstream, &before, func() {
					if len(before) == 4 {
						crash()
					}
				}))
				require.ErrorIs(t, err, context.Canceled)

				out, err := reins.Run(t.Context(), j, t.Name(), reins.Policy{}, goAgent(t, api, stream, upstream, &after, func() {}))
				require.NoError(t, err)
				assert.Equal(t, reins.RepetitionDetected, out.Reason, out.Message)
				assert.Equal(t, before[:4], after[:4])
				requests := provider.Requests()
				assert.Len(t, requests, int(out.Steps/2), "no recorded call is made again")
				assert.Contains(t, requests[3].Body.Raw, "[Reins] ")
				assertCacheable(t, requests)
				assert.EqualValues(t, 30*len(requests), out.Tokens.Total())
			})
		}
	}
}

func TestClosingAStreamEndsItsStep(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	upstream := listen(t, &scripted.Provider{Script: func(r scripted.Request) scripted.Answer {
		return scripted.Answer{Text: "On and on", Midway: func() bool { <-r.Done; return false }}
	}})
	out, err := reins.Run(t.Context(), j, "early", reins.Policy{}, func(ctx context.Context) (int, error) {
		resp, err := throughTransport.Do((&client{api: "chat", stream: true, base: upstream, header: http.Header{}}).request(ctx))
		if err != nil {
			return 0, err
		}
		resp.Body.Close()
		return reins.Step(ctx, "next", 1, func(context.Context, int) (int, error) { return 2, nil })
	})
	require.NoError(t, err)
	assert.Equal(t, 2, out.Value)
	assert.Positive(t, out.Estimated.Cost)
}

func TestATransportRefusesACallOutsideARun(t *testing.T) {
	t.Parallel()
	provider := &scripted.Provider{Script: inTurn()}
	resp, err := throughTransport.Do((&client{api: "chat", base: listen(t, provider), header: http.Header{}}).request(t.Context()))
	require.NoError(t, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	assert.Contains(t, string(body), "not that of a run")
	assert.Empty(t, provider.Requests())
}

func TestChargeWithPrices(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t, reins.WithPrices(&prices.Table{}))
	run := func(model string, limit reins.Money) reins.Outcome[int] {
		out, err := reins.Run(t.Context(), j, model+limit.String(), costing(limit), func(ctx context.Context) (calls int, _ error) {
			for ; calls < 3; calls++ {
				if _, err := reins.Model(ctx, "think", calls, func(ctx context.Context, _ int) (string, error) {
					_ = reins.Charge(ctx, model, reins.Usage{Tokens: reins.Tokens{InputUncached: 3, CacheWrite: 12_304, Output: 550}}) // as a careless agent would
					return "hm", nil
				}); err != nil {
					return calls, err
				}
			}
			return calls, nil
		})
		require.NoError(t, err)
		return out
	}
	assert.Equal(t, "0.163197", run("claude-sonnet-4-5", reins.Dollar).Cost.Dollars())

	unknown := run("claude-sonnet-4-5-turbo", reins.Dollar)
	assert.Equal(t, reins.BudgetCost, unknown.Reason)
	assert.EqualValues(t, 1, unknown.Steps)
	assert.Contains(t, unknown.Message, "prices.Load")
	assert.Equal(t, reins.Completed, run("claude-sonnet-4-5-turbo", reins.Unlimited).Reason)
}
