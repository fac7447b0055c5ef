package reins_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func TestIntentIsStoredBeforeAStepRunsAndItsResultBeforeItReturns(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		j, reader := open(t, target), open(t, target)
		var during, after replay.StepState
		out := run(t, j, "r", reins.Policy{}, func(ctx context.Context) (string, error) {
			answer, err := reins.Step(ctx, "lookup", "x", func(context.Context, string) (string, error) {
				during = load(t, reader, "r").Root.Steps[0].State
				return "found", nil
			})
			after = load(t, reader, "r").Root.Steps[0].State
			return answer, err
		})
		assert.Equal(t, replay.InFlight, during)
		assert.Equal(t, replay.Done, after)
		assert.Equal(t, "found", out.Value)
		assert.NoError(t, out.Err())
	})
}

func TestAStepRecordsWhatItDidAndUsed(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	used := reins.Usage{Tokens: reins.Tokens{InputUncached: 3, CacheRead: 5, CacheWrite: 7, Output: 11}, Cost: reins.USD(0.054399)}
	out := run(t, j, "r", reins.Policy{}, func(ctx context.Context) (string, error) {
		return reins.Model(ctx, "plan", map[string]string{"q": "<why>"}, func(ctx context.Context, _ map[string]string) (string, error) {
			clock.Advance(1500 * time.Millisecond)
			return "because", reins.Charge(ctx, "model-x", used)
		})
	}, reins.Tenant("acme"), reins.Agent("planner"), reins.Version("7"), reins.Goal("Explain."), reins.Label("ticket", "12"))

	tree := load(t, j, "r")
	step := tree.Root.Steps[0]
	assert.JSONEq(t, `{"q":"<why>"}`, string(step.Args.Data))
	assert.Equal(t, `"because"`, string(step.Result.Result.Data))
	assert.Equal(t, []any{"plan", 9, int64(1_500_000), "model-x", used},
		[]any{step.Name, step.Result.Result.Size, step.Result.LatencyUS, step.Result.Model, step.Result.Usage})
	assert.Equal(t, []any{"acme", "planner", "7", "Explain.", map[string]string{"ticket": "12"}, int64(1), used.Cost, int64(26), int64(1500)},
		[]any{out.Tenant, out.Agent, out.Version, out.Goal, out.Labels, out.Steps, out.Cost, out.Tokens.Total(), out.RunTimeMS})
	assert.Equal(t, tree.Root.Summary(), out.Summary, "a reader folds the state that the writer had")
}

type notFound struct{}

func (notFound) Error() string     { return "no such order: " + strings.Repeat("x", 5000) }
func (notFound) ErrorCode() string { return "not_found" }

func TestAResumedRunSeesWhatItSawBefore(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	var calls atomic.Int32
	var seen [][]string
	first, interrupt := context.WithCancel(bounded(t))
	agent := func(ctx context.Context) (string, error) {
		var log []string
		note := func(values ...any) { log = append(log, fmt.Sprint(values...)) }
		note(reins.Value(ctx, "now", clock.Now))
		note(reins.Step(ctx, "untyped", "x", func(context.Context, string) (any, error) {
			calls.Add(1)
			return map[string]any{"id": int64(9007199254740993), "n": 2}, nil
		}, reins.Read))
		_, err := reins.Step(ctx, "missing", "y", func(context.Context, string) (string, error) {
			calls.Add(1)
			return "", notFound{}
		}, reins.Read)
		failed, _ := errors.AsType[*reins.StepError](err)
		note(failed.Code, len(failed.Message))
		_, err = reins.Step(ctx, "slow", "z", func(ctx context.Context, _ string) (string, error) {
			calls.Add(1)
			clock.Advance(time.Minute)
			return "", context.Cause(ctx)
		}, reins.Read, reins.Timeout(time.Second))
		note(errors.Is(err, context.DeadlineExceeded))
		note(reins.CheckDone(ctx, func(context.Context) error { return fmt.Errorf("after %d calls", calls.Add(1)) }))
		note(work(ctx, 1, cents(85)), reins.Notices(ctx))
		seen = append(seen, log)
		interrupt()
		return "end", ctx.Err()
	}
	policy := reins.Policy{Limits: reins.Limits{Cost: reins.Dollar}, Attempts: 1}
	_, err := reins.Run(first, j, "r", policy, agent)
	require.ErrorIs(t, err, context.Canceled)
	clock.Advance(24 * time.Hour) // a run that was handed over is not running out of time

	out := run(t, j, "r", reins.Policy{}, agent)
	assert.Equal(t, reins.Completed, out.Reason)
	require.Len(t, seen, 2)
	assert.Equal(t, seen[0], seen[1])
	assert.Equal(t, []string{"map[id:9007199254740993 n:2] <nil>", "not_found5015", "true", "The task is not finished: after 4 calls"}, seen[0][1:5])
	assert.Contains(t, seen[0][5], "$0.85 of its $1.00")
	assert.EqualValues(t, 4, calls.Load())

	assert.Equal(t, out, run(t, j, "r", reins.Policy{}, agent), "a run that has ended returns its outcome")
	assert.Len(t, seen, 2)
}

func TestOneRunCalledFromManyPlacesRunsOnce(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		journals := []*reins.Journal{open(t, target), open(t, target)}
		var calls atomic.Int32
		var waits []func() (reins.Outcome[string], error)
		for i := range 6 {
			waits = append(waits, background(bounded(t), journals[i%2], "r", reins.Policy{}, func(ctx context.Context) (string, error) {
				return reins.Step(ctx, "pay", "once", counting[string](&calls))
			}))
		}
		for _, wait := range waits {
			out, err := wait()
			require.NoError(t, err)
			assert.Equal(t, "once", out.Value)
		}
		assert.EqualValues(t, 1, calls.Load())
	})
}

func TestC3ParallelStepsReplayInAnotherOrder(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	var calls atomic.Int32
	first, interrupt := context.WithCancel(bounded(t))
	agent := func(order []int) func(context.Context) ([]int, error) {
		return func(ctx context.Context) ([]int, error) {
			turns := make([]chan struct{}, len(order)+1)
			for i := range turns {
				turns[i] = make(chan struct{})
			}
			close(turns[0])
			draw := func(ctx context.Context, item int) (int, error) {
				<-turns[order[item]]
				defer close(turns[order[item]+1])
				return reins.Step(ctx, "draw", "a ticket", func(context.Context, string) (int, error) { return int(calls.Add(1)), nil })
			}
			var own int
			var branch sync.WaitGroup
			branch.Go(func() { own, _ = draw(reins.Branch(ctx, "own goroutine"), 2) })
			tickets, err := reins.Parallel(ctx, upTo(2), draw)
			branch.Wait()
			interrupt()
			return append(tickets, own), errors.Join(err, ctx.Err())
		}
	}
	_, err := reins.Run(first, j, "r", reins.Policy{}, agent([]int{2, 0, 1}))
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []int{3, 1, 2}, run(t, j, "r", reins.Policy{}, agent([]int{0, 1, 2})).Value)
	assert.EqualValues(t, 3, calls.Load())
}

func TestC9StorageIsLinearAndBigResultsReplay(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	type message struct{ Role, Content string }
	big := prose(0, 5<<20)
	var calls atomic.Int32
	var conversationBytes int
	first, interrupt := context.WithCancel(bounded(t))
	agent := func(ctx context.Context) (bool, error) {
		var conversation []message
		for turn := range 100 {
			// The system prompt changes each turn, so no request is a prefix of the next.
			request := append([]message{{"system", fmt.Sprint("turn ", turn)}}, conversation...)
			answer, err := reins.Model(ctx, "chat", request, func(context.Context, []message) (string, error) {
				calls.Add(1)
				return prose(turn+1, 10_500), nil
			})
			if err != nil {
				return false, err
			}
			conversation = append(conversation, message{"assistant", answer})
		}
		if conversationBytes == 0 {
			conversationBytes = storedBytes(t, j)
		}
		result, err := reins.Step(ctx, "dump", "all", func(context.Context, string) (string, error) {
			calls.Add(1)
			return big, nil
		}, reins.Read)
		interrupt()
		return result == big, errors.Join(err, ctx.Err())
	}
	_, err := reins.Run(first, j, "r", reins.Policy{}, agent)
	require.ErrorIs(t, err, context.Canceled)
	t.Logf("a conversation of 1,050,000 bytes, sent 100 times, takes %d bytes", conversationBytes)
	assert.Less(t, conversationBytes, 2_500_000, "whole requests would take 52 MB")
	assert.Less(t, storedBytes(t, j)-conversationBytes, len(big)*5/4)

	assert.True(t, run(t, j, "r", reins.Policy{}, agent).Value)
	assert.EqualValues(t, 101, calls.Load())
}

func TestAnyTextIsAnID(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	for _, id := range []string{"a.b", "a", "*", ">", "a b\r\nPUB x 1", "заказ/4711/", "\x1b[2J", "~0", strings.Repeat("é", 256)} {
		out := run(t, j, id, reins.Policy{}, func(ctx context.Context) (string, error) {
			child, err := reins.Child(ctx, "x/"+id[:1]+"%", func(ctx context.Context) (string, error) { return reins.RunID(ctx), nil })
			if id[0] >= 0x80 {
				return id, nil
			}
			return child.Value, err
		}, reins.Tenant("t.*"))
		found, err := j.As("test").Summary(bounded(t), out.Value)
		require.NoError(t, err, "%q", id)
		assert.Equal(t, []string{out.Value, id, "t.*"}, []string{found.ID, found.Root, found.Tenant})
	}
}

func TestBadInputToRunNamesItsCauseAndStoresNothing(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	for _, c := range []struct {
		id     string
		policy reins.Policy
		want   string
	}{
		{"", reins.Policy{}, "the id is empty"},
		{"a\xff", reins.Policy{}, "not valid UTF-8"},
		{strings.Repeat("x", 513), reins.Policy{}, "the limit is 512"},
		{"r", limited(reins.Limits{Cost: reins.USD(math.NaN())}), "limit cost is NaN"},
		{"r", limited(reins.Limits{Cost: 2}), "write USD(2)"},
		{"r", limited(reins.Limits{Steps: -1}), "limit steps is negative"},
		{"r", limited(reins.Limits{Time: 120}), "give it a unit"},
		{"r", reins.Policy{Preset: "tsak"}, `unknown preset "tsak"`},
		{"r", reins.Policy{Approval: reins.Approval{When: []string{"amount >> 1"}}}, `condition "amount >> 1"`},
	} {
		_, err := reins.Run(bounded(t), j, c.id, c.policy, forever(reins.Usage{}))
		assert.ErrorContains(t, err, c.want)
	}
	assert.Zero(t, storedBytes(t, j))
}

func TestBadInputToAStepNamesItsCauseAndLosesNothing(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	var calls atomic.Int32
	type hidden struct{ amount int }
	out := run(t, j, "r", reins.Policy{}, func(ctx context.Context) (string, error) {
		_, err := reins.Step(ctx, "send", make(chan int), counting[chan int](&calls))
		assert.ErrorContains(t, err, `step "send": its arguments cannot be stored`)
		_, err = reins.Step(ctx, "send", hidden{1}, counting[hidden](&calls))
		assert.ErrorContains(t, err, "no exported fields")
		_, err = reins.Step(ctx, "", 1, counting[int](&calls))
		assert.ErrorContains(t, err, "the name is empty")
		_, err = reins.Step(ctx, "send", 1, counting[int](&calls), reins.Estimate(reins.Usage{Cost: -1}))
		assert.ErrorContains(t, err, `step "send": the estimate: cost is`)
		_, err = reins.Step(ctx, "send", 1, counting[int](&calls), reins.ReadBack(func(context.Context, string) (int, bool, error) { return 0, false, nil }))
		assert.ErrorContains(t, err, "its read-back must take")
		assert.Zero(t, calls.Load())

		_, err = reins.Step(ctx, "measure", 1, func(context.Context, int) (float64, error) { return math.NaN(), nil })
		assert.ErrorContains(t, err, "measure: the call ran, but its result cannot be stored")
		kept, err := reins.Step(ctx, "bill", 2, func(ctx context.Context, _ int) (string, error) {
			assert.ErrorContains(t, reins.Charge(ctx, "", reins.Usage{Cost: reins.USD(math.NaN())}), "cost is NaN")
			_, nested := reins.Step(ctx, "inner", 1, counting[int](&calls))
			assert.ErrorContains(t, nested, "steps cannot be nested")
			return "the result", nil
		}, reins.Estimate(cents(3)))
		assert.ErrorContains(t, err, "bill: the call ran, but the usage that it reported is invalid")
		return kept, nil
	})
	assert.Equal(t, []any{"the result", int64(2), cents(3), false}, []any{out.Value, out.Steps, out.Estimated, out.ChangedNothing})

	_, err := reins.Step(t.Context(), "send", 1, counting[int](&calls))
	assert.ErrorContains(t, err, "not that of a run")
	bad := run(t, j, "output", reins.Policy{}, func(context.Context) (func(), error) { return func() {}, nil })
	assert.Equal(t, reins.Failed, bad.Reason)
	assert.Contains(t, bad.Message, "its output cannot be stored")
}

func TestSecretsAreNotStored(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	type login struct {
		Key      reins.Secret    `json:"key"`
		Password string          `json:"db_password"`
		Raw      json.RawMessage `json:"raw"`
	}
	first, interrupt := context.WithCancel(bounded(t))
	agent := func(key reins.Secret, password string) func(context.Context) (bool, error) {
		return func(ctx context.Context) (bool, error) {
			ok, err := reins.Step(ctx, "login", login{key, password, []byte(`{"apiKey": "raw-secret"}`)}, func(_ context.Context, l login) (bool, error) {
				return l.Key == "first-key" && l.Password == "hunter2", nil
			})
			interrupt()
			return ok, errors.Join(err, ctx.Err())
		}
	}
	_, err := reins.Run(first, j, "r", reins.Policy{}, agent("first-key", "hunter2"))
	require.ErrorIs(t, err, context.Canceled)
	assert.JSONEq(t, `{"key":"[secret]","db_password":"[secret]","raw":{"apiKey":"[secret]"}}`, string(load(t, j, "r").Root.Steps[0].Args.Data))

	assert.Equal(t, reins.Diverged, run(t, j, "r", reins.Policy{}, agent("first-key", "other")).Reason, "a secret-named field is digested")
	assert.True(t, run(t, j, "r", reins.Policy{}, agent("rotated-key", "hunter2")).Value, "a Secret may rotate")
	assert.Equal(t, "[secret] [secret]", fmt.Sprintf("%v %q", reins.Secret("a"), reins.Secret("b")))
	assert.Len(t, eventsOf[*schemas.StepIntent](load(t, j, "r")), 1)
}
