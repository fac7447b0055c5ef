package reins_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

func TestANilPointerInAnErrorIsAnOutcome(t *testing.T) {
	j, _ := reinstest.Open(t)
	var none *fs.PathError
	out := run(t, j, "agent", reins.Policy{}, func(context.Context) (string, error) { return "", none })
	require.Equal(t, reins.Failed, out.Reason)

	out = run(t, j, "tool", reins.Policy{}, func(ctx context.Context) (string, error) {
		return reins.Step(ctx, "read", "", func(context.Context, string) (string, error) { return "", none }, reins.Read)
	})
	require.Equal(t, reins.ToolErrorUnrecoverable, out.Reason)
}

// impatientClock ends the agent's own context at the first pause between attempts.
type impatientClock struct {
	journal.SystemClock
	giveUp chan context.CancelFunc
}

func (c impatientClock) Sleep(context.Context, time.Duration) error {
	(<-c.giveUp)()
	return nil
}

func TestAResumedStepGivesItsResultAndNotAnEarlierRefusal(t *testing.T) {
	clock := impatientClock{giveUp: make(chan context.CancelFunc, 1)}
	j := open(t, t.TempDir(), reins.WithClock(clock))
	var calls atomic.Int32
	agent := func(ctx context.Context) (string, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return reins.Step(ctx, "fetch", "", func(context.Context, string) (string, error) {
			if calls.Add(1) > 1 {
				return "page", nil
			}
			clock.giveUp <- cancel
			return "", reins.Transient(errors.New("503"))
		}, reins.Read)
	}
	require.Equal(t, reins.ToolErrorUnrecoverable, run(t, j, "run", reins.Policy{}, agent).Reason)
	require.NoError(t, j.As("ann").Resume(bounded(t), "run", reins.Resumption{}))
	out := run(t, j, "run", reins.Policy{}, agent)
	require.Equal(t, reins.Completed, out.Reason, out.Message)
	require.Equal(t, "page", out.Value)
}

func TestASleepThatWasCutShortIsSoOnAReplay(t *testing.T) {
	j := open(t, t.TempDir())
	var replaying atomic.Bool
	var calls atomic.Int32
	agent := func(ctx context.Context) (string, error) {
		patient, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		if replaying.Load() {
			patient = ctx
		}
		return reins.Step(ctx, "refund", fmt.Sprint(reins.Sleep(patient, time.Hour)), counting[string](&calls), reins.Irreversible)
	}
	require.Equal(t, reins.NeedsApproval, run(t, j, "run", reins.Policy{}, agent).Reason)
	requests, err := j.As("ann").Approvals(bounded(t), "run")
	require.NoError(t, err)
	require.NoError(t, j.As("ann").Approve(bounded(t), requests[0].ID, ""))

	replaying.Store(true)
	require.Equal(t, context.DeadlineExceeded.Error(), run(t, j, "run", reins.Policy{}, agent).Value)
	require.NoError(t, reins.Replay(bounded(t), j, "run", agent))
}

type noPrices struct{}

func (noPrices) Cost(string, reins.Tokens, time.Time) (reins.Money, error) {
	return 0, errors.New("the model has no price")
}

func TestAnUnpricedModelIsNotFreeUnderTheFleetsLimitWhenBudgetsOnlyObserve(t *testing.T) {
	j, _ := reinstest.Open(t, reins.WithPrices(noPrices{}))
	require.NoError(t, j.As("ann").SetFleetLimits(t.Context(), reins.Limits{Cost: reins.Dollar}))
	out := run(t, j, "run", reins.Policy{Observe: []reins.GuardName{schemas.GuardBudget}}, func(ctx context.Context) (string, error) {
		return reins.Model(ctx, "chat", "", func(ctx context.Context, _ string) (string, error) {
			_ = reins.Charge(ctx, "new-model", reins.Usage{Tokens: reins.Tokens{Output: 1000}})
			return "hello", nil
		})
	})
	require.Equal(t, reins.BudgetCost, out.Reason)
}

func TestEveryLimitThatIsStoredCanBeReadBack(t *testing.T) {
	j, _ := reinstest.Open(t)
	limits := reins.Limits{Steps: math.MaxInt64 - 1, InputTokens: math.MaxInt64 / 2, Cost: math.MaxInt64 - 1}
	run(t, j, "run", limited(limits), func(context.Context) (string, error) { return "", nil })
	stored := load(t, j, "run").Root.Limits
	require.Equal(t, limits.Or(stored), stored)
}

func TestALateSuccessIsAChange(t *testing.T) {
	j := open(t, t.TempDir())
	finish := make(chan struct{})
	run(t, j, "run", reins.Policy{Attempts: 1}, func(ctx context.Context) (string, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return reins.Step(ctx, "put", "", func(context.Context, string) (string, error) {
			cancel()
			<-finish
			return "stored", nil
		}, reins.Idempotent)
	})
	close(finish)
	eventually(t, "the late result is stored", func() bool { return load(t, j, "run").Root.Summary().InDoubt == 0 })
	require.False(t, load(t, j, "run").Root.ChangedNothing())
}

func TestParallelFirstStepsCountAsOneRun(t *testing.T) {
	j, _ := reinstest.Open(t)
	require.NoError(t, j.As("ann").SetCeiling(bounded(t), schemas.DefaultTenant, reins.Ceiling{Runs: 1}))
	out := run(t, j, "run", reins.Policy{}, func(ctx context.Context) ([]int, error) {
		return reins.Parallel(ctx, upTo(64), func(ctx context.Context, n int) (int, error) { return n, work(ctx, n, reins.Usage{}) })
	})
	require.Equal(t, reins.Completed, out.Reason, out.Message)
}

func TestApprovalsOfAChildAreListedWhenARootHasItsID(t *testing.T) {
	j, _ := reinstest.Open(t)
	var calls atomic.Int32
	refund := func(ctx context.Context) (int, error) {
		return reins.Step(ctx, "refund", 5, counting[int](&calls), reins.Irreversible)
	}
	run(t, j, "order/a", reins.Policy{}, func(context.Context) (int, error) { return 0, nil })
	run(t, j, "order", reins.Policy{}, func(ctx context.Context) ([]int, error) {
		return reins.Parallel(ctx, []string{"a", "b"}, func(ctx context.Context, name string) (int, error) {
			child, err := reins.Child(ctx, name, refund)
			return child.Value, err
		})
	})
	requests, err := j.As("ann").Approvals(bounded(t), "")
	require.NoError(t, err)
	require.Len(t, requests, 2)
}

func TestAPolicyFileObservesAGuardInAnyLetterCaseButNotTheRetries(t *testing.T) {
	policy, err := schemas.ParsePolicy([]byte("observe: [NoWeekends]"))
	require.NoError(t, err)
	require.Equal(t, reins.ModeObserve, policy.Mode("NoWeekends"))
	_, err = schemas.ParsePolicy([]byte("observe: [retry]"))
	require.ErrorContains(t, err, "cannot be set to observe")
}

func TestAWriteInsertedBeforeAFinishedOneDoesNotRepeatIt(t *testing.T) {
	j, _ := reinstest.Open(t)
	var calls atomic.Int32
	paying := func(amounts ...int) func(context.Context) (int, error) {
		return func(ctx context.Context) (int, error) {
			for _, amount := range amounts {
				if _, err := reins.Step(ctx, "pay", amount, counting[int](&calls)); err != nil {
					return 0, err
				}
			}
			return reins.Step(ctx, "close", 0, counting[int](&calls), reins.Irreversible)
		}
	}
	require.Equal(t, reins.NeedsApproval, run(t, j, "run", reins.Policy{}, paying(100)).Reason)
	require.NoError(t, j.As("ann").Resume(bounded(t), "run", reins.Resumption{Limits: reins.Limits{Steps: 10}}))
	require.Equal(t, reins.Diverged, run(t, j, "run", reins.Policy{}, paying(5, 100)).Reason)
	require.NoError(t, j.As("ann").Resume(bounded(t), "run", reins.Resumption{AcceptDivergence: true}))

	out := run(t, j, "run", reins.Policy{}, paying(5, 100))
	require.EqualValues(t, 1, calls.Load())
	require.Contains(t, out.Message, `it repeats step 1 ("pay")`)
}

func TestManyLongGoalsFitTheirCommits(t *testing.T) {
	j := open(t, t.TempDir())
	out := run(t, j, "run", limited(reins.Limits{ConcurrentChildren: 100}), func(ctx context.Context) ([]int, error) {
		return reins.Parallel(ctx, upTo(100), func(ctx context.Context, n int) (int, error) {
			child, err := reins.Child(ctx, fmt.Sprint(n), func(context.Context) (int, error) { return n, nil }, reins.Goal(prose(n, 30_000)))
			return child.Value, err
		})
	})
	require.Equal(t, reins.Completed, out.Reason)
}

func TestAnExcessReachesTheTenantsLedgerAtOnce(t *testing.T) {
	j, _ := reinstest.Open(t)
	require.NoError(t, j.As("test").SetCeiling(bounded(t), "default", reins.Ceiling{Cost: reins.Dollar}))
	out := run(t, j, "spender", reins.Policy{}, func(ctx context.Context) (reins.Reason, error) {
		err := work(ctx, 1, cents(100))
		return run(t, j, "other", reins.Policy{}, spending(cents(1))).Reason, err
	})
	require.Equal(t, reins.BudgetTenant, out.Value)
}

func TestARunWhoseLimitsWereChangedStillParks(t *testing.T) {
	j, _ := reinstest.Open(t)
	out := run(t, j, "r", reins.Policy{}, func(ctx context.Context) (string, error) {
		if err := j.As("test").Resume(ctx, "r", reins.Resumption{Limits: reins.Limits{Steps: 9}}); err != nil {
			return "", err
		}
		return (&wires{}).send(ctx, 1)
	})
	require.Equal(t, reins.NeedsApproval, out.Reason)
}
