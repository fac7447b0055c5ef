package reins_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

// searchFor repeats one search until it has made limit calls, and notes after which it was first nudged.
func searchFor(limit int, firstNudge *int) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		for n := 1; n <= limit; n++ {
			_, err := reins.Step(ctx, "search", map[string]string{"query": "refund policy"}, func(ctx context.Context, _ map[string]string) (string, error) {
				return "No documents match.", reins.Charge(ctx, "", cents(1))
			}, reins.Read)
			if _, forModel := reins.ForModel(err); err != nil && !forModel {
				return "", err
			}
			if len(reins.Notices(ctx)) > 0 && *firstNudge == 0 {
				*firstNudge = n
			}
		}
		return "gave up", nil
	}
}

func TestL1TheSameSearchForEver(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	var nudged int
	out := run(t, j, "r", reins.Policy{}, searchFor(100, &nudged))
	assert.Equal(t, reins.RepetitionDetected, out.Reason)
	assert.Contains(t, []int{2, 3}, nudged)
	assert.LessOrEqual(t, out.Steps+out.Refusals, int64(6))
	assert.NotEmpty(t, out.Partial.Evidence)
	assert.True(t, out.ChangedNothing)
}

func TestThePlainRuleTripsOnceTheNthHasItsResult(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	out := run(t, j, "r", reins.Policy{Repetition: reins.Repetition{SameCall: 3}}, searchFor(3, new(int)))
	assert.Equal(t, []any{reins.RepetitionDetected, int64(3), []int{1, 2, 3}}, []any{out.Reason, out.Steps, out.Partial.Evidence})
}

func TestL2ACycleIsHaltedAtTheSameStepWithACrashMidway(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := open(t, dir)
	for n := 2; n <= 5; n++ {
		agent := func(ctx context.Context) (string, error) {
			return cycle(ctx, n, func(context.Context) error { return nil })
		}
		smooth := run(t, j, fmt.Sprint("smooth-", n), reins.Policy{}, agent)
		assert.Equal(t, reins.RepetitionDetected, smooth.Reason)

		id := fmt.Sprint("crashed-", n)
		p := spawn(t, "run", dir, id, "cycle", strconv.Itoa(n))
		p.expect(t, "midway")
		p.kill()
		crashed := run(t, j, id, reins.Policy{}, agent)
		assert.Equal(t, []any{smooth.Reason, smooth.Steps, smooth.Partial.Evidence}, []any{crashed.Reason, crashed.Steps, crashed.Partial.Evidence})
	}
}

func TestL11AResumedRunIsNotHaltedByOldEvidence(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		j := open(t, target)
		halted := run(t, j, "r", reins.Policy{}, searchFor(100, new(int)))
		require.Equal(t, reins.RepetitionDetected, halted.Reason)
		require.NoError(t, j.As("test").Resume(bounded(t), "r", reins.Resumption{}))
		out := run(t, j, "r", reins.Policy{}, searchFor(int(halted.Steps+halted.Refusals)+2, new(int)))
		assert.Equal(t, []any{reins.Completed, halted.Steps + 2, halted.Cost + 2*reins.Cent}, []any{out.Reason, out.Steps, out.Cost})
	})
}

func TestResumeRaisesALimitForTheWholeTree(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	agent := func(ctx context.Context) (string, error) {
		child, err := reins.Child(ctx, "child", forever(cents(1)))
		return child.Value, err
	}
	require.Equal(t, "3 done", run(t, j, "r", limited(reins.Limits{Steps: 3}), agent).Value)
	operator := j.As("test")
	assert.ErrorContains(t, operator.Resume(bounded(t), "r", reins.Resumption{}), "halted again at once (budget_steps)")
	assert.ErrorContains(t, operator.Resume(bounded(t), "r/child", reins.Resumption{}), "resume the root")
	require.NoError(t, operator.Resume(bounded(t), "r", reins.Resumption{Limits: reins.Limits{Steps: 5}}))
	out := run(t, j, "r", reins.Policy{}, agent)
	assert.Equal(t, []any{reins.BudgetSteps, "5 done", 5 * reins.Cent, int64(1)}, []any{out.Reason, out.Value, out.Cost, out.Children})
}

func TestTheWrapUpIsPaidFromInsideTheBudget(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	var calls atomic.Int32
	wrapUp := reins.WrapUp(reins.Allowance{Usage: cents(3)}, func(ctx context.Context, run reins.Summary, soFar reins.Partial) (string, error) {
		calls.Add(1)
		assert.ErrorContains(t, work(ctx, 99, cents(1)), "cannot be nested")
		return fmt.Sprintf("%s after %d, leaving %v", run.Reason, len(soFar.Done), soFar.Remaining), reins.Charge(ctx, "", cents(3))
	})
	out := run(t, j, "cost", limited(reins.Limits{Cost: 10 * reins.Cent}), func(ctx context.Context) (string, error) {
		assert.NoError(t, reins.Plan(ctx, "write the report"))
		return forever(cents(2))(ctx)
	}, wrapUp)
	assert.Equal(t, []any{"budget_cost after 3, leaving [write the report work]", 9 * reins.Cent, int64(4)}, []any{out.Partial.Summary, out.Cost, out.Steps})
	assert.JSONEq(t, strconv.Quote(prose(-3, 80)), string(out.Partial.Done[2].Result))
	assert.Equal(t, out, run(t, j, "cost", reins.Policy{}, forever(cents(2)), wrapUp))

	out = run(t, j, "steps", limited(reins.Limits{Steps: 4}), forever(cents(1)), wrapUp)
	assert.Equal(t, []any{"budget_steps after 3, leaving [work]", int64(4)}, []any{out.Partial.Summary, out.Steps})

	out = run(t, j, "time", limited(reins.Limits{Time: 100 * time.Second}), func(ctx context.Context) (string, error) {
		clock.Advance(91 * time.Second)
		<-ctx.Done()
		return "", ctx.Err()
	}, wrapUp)
	assert.Equal(t, "budget_time after 0, leaving []", out.Partial.Summary)

	out = run(t, j, "cancelled", reins.Policy{}, func(ctx context.Context) (string, error) {
		return "", errors.Join(j.As("test").Cancel(ctx, "cancelled", ""), work(ctx, 1, cents(1)))
	}, wrapUp)
	assert.Equal(t, []any{reins.Cancelled, "", int32(3)}, []any{out.Reason, out.Partial.Summary, calls.Load()})
}

func TestTheAbortToolEndsTheRun(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	agent := func(ctx context.Context) (string, error) {
		text, _ := reins.ForModel(reins.Abort(ctx, []byte(`{"reason":"stuck"}`)))
		assert.Contains(t, text, "attempted is required")
		err := reins.Abort(ctx, []byte(`{"reason":"The order is gone.","attempted":["search","lookup"],"needs_human":"Call the customer."}`))
		if text, ok := reins.ForModel(err); ok {
			return text, nil
		}
		return "", err
	}
	out := run(t, j, "r", reins.Policy{}, agent)
	assert.Equal(t, []any{reins.AbortedByModel, "Call the customer.", []string{"search", "lookup"}}, []any{out.Reason, out.NeedsHuman, out.Partial.Abort.Attempted})
	require.NoError(t, j.As("test").Resume(bounded(t), "r", reins.Resumption{}))
	assert.Contains(t, run(t, j, "r", reins.Policy{}, agent).Value, "Carry on")
}

func TestTheAbortToolsFormsAgree(t *testing.T) {
	t.Parallel()
	type tool struct {
		Name        string
		Parameters  *jsonschema.Schema
		InputSchema *jsonschema.Schema `json:"input_schema"`
		Function    *tool
	}
	var chat, responses, anthropic tool
	require.NoError(t, errors.Join(json.Unmarshal(reins.AbortToolOpenAI(), &chat),
		json.Unmarshal(reins.AbortToolResponses(), &responses), json.Unmarshal(reins.AbortToolAnthropic(), &anthropic)))
	assert.Equal(t, []string{"abort", "abort", "abort"}, []string{chat.Function.Name, responses.Name, anthropic.Name})
	for _, schema := range []*jsonschema.Schema{chat.Function.Parameters, responses.Parameters, anthropic.InputSchema} {
		resolved, err := schema.Resolve(nil)
		require.NoError(t, err)
		assert.NoError(t, resolved.Validate(map[string]any{"reason": "r", "attempted": []any{"a"}}))
		assert.Error(t, resolved.Validate(map[string]any{"reason": "r"}))
		assert.Error(t, resolved.Validate(map[string]any{"reason": "r", "attempted": []any{"a"}, "needs_human": true}))
	}
}

func TestADoneCheckSendsTheAgentBack(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	var written atomic.Int32
	out := run(t, j, "r", reins.Policy{}, func(ctx context.Context) (told string, _ error) {
		for {
			err := reins.CheckDone(ctx, func(context.Context) error {
				if written.Load() == 0 {
					return errors.New("the file is missing")
				}
				return nil
			})
			if err == nil {
				return told, nil
			}
			told, _ = reins.ForModel(err)
			if _, err := reins.Step(ctx, "write", "file", counting[string](&written)); err != nil {
				return "", err
			}
		}
	})
	assert.Equal(t, []any{reins.Completed, "The task is not finished: the file is missing", false}, []any{out.Reason, out.Value, out.ChangedNothing})
}

func TestC10AHungToolTimesOutAndAPanicIsRecorded(t *testing.T) {
	t.Parallel()
	j := open(t, t.TempDir())
	wake := make(chan struct{})
	hang := func(effect reins.Effect) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) {
			return reins.Step(ctx, "hang", "", func(context.Context, string) (string, error) {
				<-wake
				return "late", nil
			}, effect, reins.Timeout(time.Second))
		}
	}
	read := run(t, j, "read", reins.Policy{Attempts: 1}, hang(reins.Read))
	assert.Equal(t, reins.ToolErrorUnrecoverable, read.Reason)
	assert.Contains(t, read.Message, "no answer within 1s")

	write := run(t, j, "write", reins.Policy{}, hang(reins.Write))
	assert.Equal(t, []any{reins.Parked, reins.InDoubt, "hang"}, []any{write.Status, write.Reason, write.Partial.InDoubt[0].Name})
	close(wake)
	eventually(t, "the late result settles the doubt", func() bool { return run(t, j, "write", reins.Policy{}, hang(reins.Write)).Value == "late" })

	crashed := run(t, j, "panic", reins.Policy{}, func(ctx context.Context) (string, error) {
		return reins.Step(ctx, "explode", "", func(context.Context, string) (string, error) { panic("boom") })
	})
	assert.Equal(t, []any{reins.ToolErrorUnrecoverable, 1}, []any{crashed.Reason, crashed.InDoubt})
	assert.Contains(t, crashed.Message, "panic: boom")
	assert.Equal(t, schemas.FailurePanic, eventsOf[*schemas.StepResult](load(t, j, "panic"))[0].Error.Kind)

	assert.Equal(t, reins.Failed, run(t, j, "own panic", reins.Policy{}, func(context.Context) (string, error) { panic("own") }).Reason)
}

func TestC8NoStepIsAdmittedAfterACancelWhileGrandchildrenSpawn(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		j := open(t, target)
		breeder, blocker := spawn(t, "worker", target, "breeder"), spawn(t, "worker", target, "block")
		spawn(t, "guard", target)
		policy := limited(reins.Limits{Steps: reins.Unlimited, TotalChildren: reins.Unlimited})
		result := background(bounded(t), j, "r", policy, func(ctx context.Context) ([]reins.Outcome[string], error) {
			return reins.Parallel(ctx, []string{"breeder", "block"}, func(ctx context.Context, agent string) (reins.Outcome[string], error) {
				return reins.Delegate[string](ctx, agent, agent, "")
			})
		})
		breeder.expect(t, "breeding")
		blocker.expect(t, "blocked")
		require.NoError(t, j.As("test").Cancel(bounded(t), "r", "enough"))
		blocker.expect(t, "interrupted")
		out, err := result()
		require.NoError(t, err)
		assert.Equal(t, []any{reins.Cancelled, "Cancelled by test: enough"}, []any{out.Reason, out.Message})
		eventually(t, "every run has ended", func() bool { return load(t, j, "r").Over() })
		assert.Zero(t, load(t, j, "r").admittedAfterHalt())
		assert.ErrorIs(t, j.As("test").Cancel(bounded(t), "r", ""), reins.ErrEnded)
	})
}

func TestAWriteInFlightIsReadBackAfterACancel(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	started := make(chan struct{}, 2)
	result := background(bounded(t), j, "r", reins.Policy{}, func(ctx context.Context) ([]string, error) {
		return reins.Parallel(ctx, []string{"landed", "unknown"}, func(ctx context.Context, name string) (string, error) {
			return reins.Step(ctx, name, name, blocking(started), reins.ReadBack(func(_ context.Context, name string) (string, bool, error) {
				return "receipt", name == "landed", nil
			}))
		})
	})
	receive(t, started)
	receive(t, started)
	require.NoError(t, j.As("test").Cancel(bounded(t), "r", ""))
	out, err := result()
	require.NoError(t, err)
	require.Len(t, out.Partial.Done, 1)
	require.Len(t, out.Partial.InDoubt, 1)
	assert.Equal(t, []any{"landed", "unknown", false}, []any{out.Partial.Done[0].Name, out.Partial.InDoubt[0].Name, out.ChangedNothing})
}

func TestAParentThatCancelsAChildGoesOn(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	out := run(t, j, "r", reins.Policy{}, func(ctx context.Context) (reins.Reason, error) {
		childCtx, cancel := context.WithCancel(ctx)
		child, err := reins.Child(childCtx, "child", func(ctx context.Context) (string, error) {
			cancel()
			return "", work(ctx, 1, cents(1))
		})
		assert.ErrorIs(t, work(childCtx, 2, cents(1)), context.Canceled)
		return child.Reason, errors.Join(err, work(ctx, 3, cents(1)))
	})
	assert.Equal(t, []any{reins.Completed, reins.Cancelled, int64(1)}, []any{out.Reason, out.Value, out.Steps})
}
