package reins_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

func TestTheFirstLimitToBeCrossedIsTheReason(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	used := reins.Usage{Tokens: reins.Tokens{InputUncached: 10, CacheRead: 40, CacheWrite: 10, Output: 20}, Cost: reins.Cent}
	for name, c := range map[string]struct {
		limits reins.Limits
		reason reins.Reason
		steps  int64
		says   string
	}{
		"steps":                    {reins.Limits{Steps: 4, TotalTokens: 600}, reins.BudgetSteps, 4, "4 of its 4 steps"},
		"input, with cache":        {reins.Limits{InputTokens: 200}, reins.BudgetTokens, 3, "180 of its 200 input tokens"},
		"output":                   {reins.Limits{OutputTokens: 40}, reins.BudgetTokens, 2, "40 of its 40 output tokens"},
		"total":                    {reins.Limits{TotalTokens: 399, Cost: 6 * reins.Cent}, reins.BudgetTokens, 4, "320 of its 399 tokens"},
		"cost":                     {reins.Limits{Cost: reins.USD(0.035)}, reins.BudgetCost, 3, "$0.03 of its $0.035"},
		"both by one step, cost":   {reins.Limits{TotalTokens: 230, Cost: reins.USD(0.021)}, reins.BudgetCost, 2, "$0.02 of its $0.021"},
		"both by one step, tokens": {reins.Limits{TotalTokens: 170, Cost: reins.USD(0.029)}, reins.BudgetTokens, 2, "160 of its 170 tokens"},
	} {
		out := run(t, j, name, limited(c.limits), forever(used))
		assert.Equal(t, []any{reins.Finished, c.reason, c.steps, reins.Money(0)}, []any{out.Status, out.Reason, out.Steps, out.Held}, name)
		assert.Contains(t, out.Message, c.says)
		assert.Equal(t, strconv.FormatInt(c.steps, 10)+" done", out.Value)
		assert.Len(t, out.Partial.Done, int(c.steps))
		assert.Equal(t, []string{"work"}, out.Partial.Remaining)
	}
}

func TestAStepPastItsHoldIsChargedInFullAndIsTheLast(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	out := run(t, j, "r", limited(reins.Limits{Cost: 10 * reins.Cent}), func(ctx context.Context) (string, error) {
		assert.NoError(t, work(ctx, 1, cents(25), reins.Estimate(cents(1))))
		return "", work(ctx, 2, reins.Usage{})
	})
	assert.Equal(t, []any{reins.BudgetCost, int64(1), 25 * reins.Cent, 24 * reins.Cent}, []any{out.Reason, out.Steps, out.Cost, out.Excess.Cost})
}

func TestAStepWithNoEstimateIsHeldAtWhatItsNameHasUsed(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	out := run(t, j, "r", limited(reins.Limits{Cost: 10 * reins.Cent}), func(ctx context.Context) (string, error) {
		for n := 0; ; n++ {
			if err := work(ctx, n, cents(3)); err != nil {
				return "", err
			}
		}
	})
	assert.Equal(t, []any{reins.BudgetCost, 9 * reins.Cent}, []any{out.Reason, out.Cost})

	silent := run(t, j, "silent", reins.Policy{}, func(ctx context.Context) (string, error) {
		return reins.Model(ctx, "chat", prose(1, 398), func(context.Context, string) (string, error) { return prose(2, 38), nil })
	})
	assert.Equal(t, reins.Tokens{InputUncached: 100, Output: 10}, silent.Estimated.Tokens, "a model that reports nothing is not free")
}

func TestThreeTimeoutsAreSeparate(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	taking := func(d time.Duration) func(context.Context, string) (string, error) {
		return func(ctx context.Context, in string) (string, error) {
			clock.Advance(d)
			return in, ctx.Err()
		}
	}
	policy := reins.Policy{Attempts: 1, Limits: reins.Limits{ToolTimeout: 10 * time.Second, ModelTimeout: 30 * time.Second, Time: 100 * time.Second}}
	out := run(t, j, "r", policy, func(ctx context.Context) (string, error) {
		_, err := reins.Step(ctx, "tool", "a", taking(20*time.Second), reins.Read)
		assert.EqualError(t, err, "tool: no answer within 10s")
		_, err = reins.Model(ctx, "model", "b", taking(20*time.Second))
		assert.NoError(t, err)
		_, err = reins.Model(ctx, "model", "c", taking(40*time.Second))
		assert.EqualError(t, err, "model: no answer within 30s")
		return reins.Model(ctx, "model", "d", taking(25*time.Second))
	})
	assert.Equal(t, reins.BudgetTime, out.Reason)
	assert.Equal(t, 20*time.Second, load(t, j, "r").Root.Steps[3].Last().Intent.Timeout(), "a time-out is clipped to what the run has left")
}

func TestWaitingForTheUserIsNotRunTime(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	out := run(t, j, "r", reins.Policy{Preset: "task"}, func(ctx context.Context) (string, error) {
		message, err := reins.Listen(ctx, func(context.Context) (string, error) {
			clock.Advance(3 * time.Hour)
			return "hello", nil
		})
		return message, errors.Join(err, reins.Sleep(ctx, 5*time.Second), work(ctx, 1, reins.Usage{}))
	})
	assert.Equal(t, []any{reins.Completed, "hello", int64(5000)}, []any{out.Reason, out.Value, out.RunTimeMS})
}

func TestTheAgentIsWarnedOnceAtEightyPercent(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	warnedAfter := map[string][]int{}
	out := run(t, j, "r", limited(reins.Limits{Steps: 10, Cost: 20 * reins.Cent}), func(ctx context.Context) (string, error) {
		for n := 1; n <= 9; n++ {
			if err := work(ctx, n, cents(map[bool]int{true: 5}[n <= 4]), reins.Estimate(reins.Usage{})); err != nil {
				return "", err
			}
			for _, notice := range reins.Notices(ctx) {
				warnedAfter[notice.Limit] = append(warnedAfter[notice.Limit], n)
			}
		}
		return "handed to a person", nil
	})
	assert.Equal(t, map[string][]int{"cost": {4}, "steps": {8}}, warnedAfter)
	assert.Equal(t, reins.Completed, out.Reason)
}

func TestB1EightChildrenInFourProcessesShareNineSteps(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		j, effects := open(t, target), newOutside(t)
		var agents []string
		for range 4 {
			agent := "member-" + strconv.Itoa(spawn(t, "worker", target, "none").Process.Pid)
			agents = append(agents, agent, agent)
		}
		spawn(t, "guard", target)
		out := run(t, j, "r", limited(reins.Limits{Steps: 9}), func(ctx context.Context) ([]reins.Outcome[string], error) {
			return reins.Parallel(ctx, agents, func(ctx context.Context, agent string) (reins.Outcome[string], error) {
				return reins.Delegate[string](ctx, "child", agent, string(effects))
			})
		})
		assert.Equal(t, []any{reins.BudgetSteps, int64(9)}, []any{out.Reason, out.Steps})
		tree := load(t, j, "r")
		assert.Len(t, eventsOf[*schemas.StepIntent](tree), 9)
		assert.LessOrEqual(t, len(effects.lines()), 9)
		assert.Zero(t, tree.admittedAfterHalt())
	})
}

func TestB3HoldsEndOnceWhenStepsAreCancelledOrKilled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := open(t, dir)
	cancelled, killed := spawn(t, "run", dir, "cancelled", "hold", ""), spawn(t, "run", dir, "killed", "hold", "")
	for range 50 {
		cancelled.expect(t, "holding")
		killed.expect(t, "holding")
	}
	killed.kill()
	for _, id := range []string{"cancelled", "killed"} {
		require.NoError(t, j.As("test").Cancel(bounded(t), id, ""))
		out := wait[string](t, j, id)
		assert.Equal(t, []any{reins.Cancelled, reins.Money(0), 50 * reins.Cent, 50 * reins.Cent}, []any{out.Reason, out.Held, out.Cost, out.Estimated.Cost}, id)
	}
	eventually(t, "the tenant is charged each hold once", func() bool {
		day, err := j.As("test").TenantDay(bounded(t), "default")
		return err == nil && day.Leased.Cost == 0 && day.Spent.Cost == reins.Dollar
	})
}

func TestB4AStepWaitsForOthersHolds(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	var atOnce, most atomic.Int32
	out := run(t, j, "r", limited(reins.Limits{Cost: reins.Dollar}), func(ctx context.Context) ([]int, error) {
		return reins.Parallel(ctx, upTo(8), func(ctx context.Context, n int) (int, error) {
			return reins.Model(ctx, "chat", n, func(ctx context.Context, n int) (int, error) {
				most.Store(max(most.Load(), atOnce.Add(1)))
				defer atOnce.Add(-1)
				time.Sleep(10 * time.Millisecond)
				return n, reins.Charge(ctx, "", cents(1))
			}, reins.Estimate(cents(60)))
		})
	})
	assert.Equal(t, []any{reins.Completed, 8 * reins.Cent, int32(1)}, []any{out.Reason, out.Cost, most.Load()})
}

func TestB9AGrandchildExhaustsTheTreesBudget(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	started := make(chan struct{}, 1)
	var child, grandchild reins.Outcome[string]
	root := run(t, j, "r", limited(reins.Limits{Cost: 5 * reins.Cent}), func(ctx context.Context) (string, error) {
		_, err := reins.Parallel(ctx, []bool{true, false}, func(ctx context.Context, spender bool) (_ string, err error) {
			if !spender {
				return reins.Step(ctx, "wait", "", blocking(started), reins.Read)
			}
			<-started
			child, err = reins.Child(ctx, "child", func(ctx context.Context) (_ string, err error) {
				grandchild, err = reins.Child(ctx, "grandchild", forever(cents(2)))
				return "child has " + grandchild.Value, err
			})
			return "", err
		})
		return "root has: " + child.Value, err
	})
	for _, out := range []reins.Outcome[string]{root, child, grandchild} {
		assert.Equal(t, []any{reins.Finished, reins.BudgetCost, 4 * reins.Cent}, []any{out.Status, out.Reason, out.Cost}, out.ID)
		assert.Len(t, out.Partial.Done, 2)
	}
	assert.Equal(t, "root has: child has 2 done", root.Value)
	assert.Contains(t, root.Partial.Remaining, "r/child")
}

func TestAChildsOwnCapEndsOnlyTheChild(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	out := run(t, j, "r", reins.Policy{}, func(ctx context.Context) (reins.Reason, error) {
		child, err := reins.Child(ctx, "child", forever(cents(1)), reins.Cap(reins.Limits{Steps: 3}))
		return child.Reason, errors.Join(err, work(ctx, 9, cents(1)))
	})
	assert.Equal(t, []any{reins.Completed, reins.BudgetSteps, int64(4)}, []any{out.Reason, out.Value, out.Steps})
}

func TestB10EveryChildSpawnsFiveMore(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	var atOnce, tooMany, deepest atomic.Int32
	var breed func(depth int32) func(context.Context) (string, error)
	breed = func(depth int32) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) {
			if depth > 3 {
				deepest.Store(depth)
			}
			if _, err := reins.Step(ctx, "work", "", func(context.Context, string) (string, error) {
				if atOnce.Add(1) > 2 {
					tooMany.Add(1)
				}
				defer atOnce.Add(-1)
				time.Sleep(2 * time.Millisecond)
				return "", nil
			}, reins.Read); err != nil {
				return "", err
			}
			_, err := reins.Parallel(ctx, upTo(5), func(ctx context.Context, _ int) (string, error) {
				_, err := reins.Child(ctx, "child", breed(depth+1))
				if _, refused := reins.ForModel(err); refused {
					return "", nil
				}
				return "", err
			})
			return "", err
		}
	}
	out := run(t, j, "r", limited(reins.Limits{Depth: 3, ConcurrentChildren: 2, TotalChildren: 40}), breed(0))
	assert.Equal(t, []any{reins.Completed, int64(40), int64(41), int64(41*5 - 40)}, []any{out.Reason, out.Children, out.Steps, out.Refusals})
	assert.Zero(t, tooMany.Load())
	assert.Zero(t, deepest.Load())
}

func TestALoopOfRefusalsEnds(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	out := run(t, j, "r", limited(reins.Limits{Steps: 5}), func(ctx context.Context) (string, error) {
		for {
			err := reins.CheckDone(ctx, func(context.Context) error { return errors.New("no") })
			if _, refused := reins.ForModel(err); !refused {
				return "", err
			}
		}
	})
	assert.Equal(t, []any{reins.BudgetSteps, int64(0), int64(5)}, []any{out.Reason, out.Steps, out.Refusals})
}

func TestAGuardThatObservesOnlyRecords(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	policy := reins.Policy{Limits: reins.Limits{Steps: 2}, Observe: []reins.GuardName{"budget"}}
	out := run(t, j, "r", policy, func(ctx context.Context) (string, error) {
		return "", errors.Join(work(ctx, 1, cents(1)), work(ctx, 2, cents(1)), work(ctx, 3, cents(1)), work(ctx, 4, cents(1)))
	})
	assert.Equal(t, []any{reins.Completed, int64(4)}, []any{out.Reason, out.Steps})
	observed := load(t, j, "r").Root.Observed
	require.Len(t, observed, 1)
	assert.Equal(t, reins.BudgetSteps, observed[0].Reason)
}

func TestAGuardOfYourOwn(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	var calls atomic.Int32
	verdicts := map[string]reins.Verdict{
		`"nudge"`: reins.Nudge("careful"), `"refuse"`: reins.Refuse("not that"),
		`"escalate"`: reins.Escalate("unusual"), `"halt"`: reins.Halt(reins.NoProgress, "Enough."),
	}
	mine := reins.WithGuard("mine", func(_ context.Context, r reins.GuardRequest) reins.Verdict { return verdicts[string(r.Args)] })
	agent := func(ctx context.Context) (told []string, _ error) {
		for _, arg := range []string{"allow", "nudge", "refuse", "escalate", "halt"} {
			_, err := reins.Step(ctx, arg, arg, counting[string](&calls))
			if text, ok := reins.ForModel(err); ok {
				told = append(told, text)
			} else if err != nil {
				return told, err
			}
			for _, notice := range reins.Notices(ctx) {
				told = append(told, notice.Message)
			}
		}
		return told, nil
	}
	// Observing the policy's own approvals does not silence this guard.
	assert.Equal(t, reins.NeedsApproval, run(t, j, "r", reins.Policy{Observe: []reins.GuardName{"approval"}}, agent, mine).Reason)
	approveAll(t, j)
	out := run(t, j, "r", reins.Policy{}, agent, mine)
	assert.Equal(t, []any{reins.NoProgress, "Enough.", []string{"careful", "not that"}, int32(3)}, []any{out.Reason, out.Message, out.Value, calls.Load()})
}
