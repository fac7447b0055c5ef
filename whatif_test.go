package reins_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

var noLoopGuards = reins.Policy{Repetition: reins.Repetition{Mode: reins.ModeOff}, Progress: reins.Progress{Mode: reins.ModeOff}}

func recording(t *testing.T, j *reins.Journal, id string) (*replay.Recording, *replay.Run) {
	t.Helper()
	rec, r, err := operator.Operator{Store: j.Store()}.Recording(bounded(t), id)
	require.NoError(t, err)
	return rec, r
}

func whatIf(t *testing.T, j *reins.Journal, id string, policy reins.Policy) []replay.Trial {
	t.Helper()
	rec, _ := recording(t, j, id)
	policy, err := policy.Resolve()
	require.NoError(t, err)
	trials, err := rec.WhatIf(policy, nil)
	require.NoError(t, err)
	return trials
}

// randomAgent makes the same calls whatever it is told, some of them in children.
func randomAgent(seed uint64, depth int) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		random := rand.New(rand.NewPCG(seed, uint64(depth)))
		variety := 1 + random.IntN(6)
		for i := range 12 {
			n, used := random.IntN(variety), cents(random.IntN(3))
			var err error
			if depth == 0 && random.IntN(8) == 0 {
				_, err = reins.Child(ctx, "sub", randomAgent(seed+uint64(i), 1))
			} else {
				_, err = reins.Step(ctx, "look", map[string]int{"key": n, "try": i / 8}, func(ctx context.Context, _ map[string]int) (string, error) {
					return prose(n, 200), reins.Charge(ctx, "", used)
				}, reins.Read, reins.Estimate(used))
			}
			if err != nil {
				return "", err
			}
		}
		return "done", nil
	}
}

func TestWhatIfSaysWhatALiveRunDoes(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	reasons := map[reins.Reason]int{}
	for seed := range uint64(12) {
		agent, recorded := randomAgent(seed, 0), fmt.Sprint("recorded-", seed)
		whole := run(t, j, recorded, noLoopGuards, agent)
		require.Equal(t, reins.Completed, whole.Reason)
		for i, policy := range []reins.Policy{
			{}, {Repetition: reins.Repetition{SameCall: 4}, Tools: map[string]reins.ToolPolicy{"look": {Identity: []string{"key"}}}},
			limited(reins.Limits{Steps: schemas.Count(3 + seed), Cost: 7 * reins.Cent}),
		} {
			id := fmt.Sprintf("live-%d-%d", seed, i)
			run(t, j, id, policy, agent)
			live, trials := load(t, j, id), whatIf(t, j, recorded, policy)
			for k, r := range live.Runs {
				trial, where := trials[k], fmt.Sprintf("seed %d, policy %d, run %q", seed, i, r.Path)
				require.Equal(t, r.Halt != nil, trial.Halted, where)
				assert.Equal(t, r.Calls, trial.StepsRun, where)
				assert.Equal(t, r.StepCount, trial.Total.Steps-trial.Saved.Steps, where)
				assert.Equal(t, r.Spent.Cost, trial.Total.Cost-trial.Saved.Cost, where)
				if reasons[r.Finish.Reason]++; trial.Halted {
					assert.Equal(t, r.Halt.Reason, trial.Reason, where)
					assert.Equal(t, r.Halt.Message, trial.Message, where)
				}
			}
			// And a run that was halted live is halted again by its own policy.
			again := whatIf(t, j, id, policy)[0]
			assert.Equal(t, trials[0].Reason, again.Reason, id)
			assert.Zero(t, again.Saved, id)
		}
	}
	for _, reason := range []reins.Reason{reins.Completed, reins.RepetitionDetected, reins.BudgetSteps, reins.BudgetCost} {
		assert.NotZero(t, reasons[reason], "the seeds never led to %s", reason)
	}
}

func TestWhatIfFollowsARunThroughResumesRetriesAndApprovals(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	w, down := &witness{}, true
	agent := func(ctx context.Context) (string, error) {
		_, err := w.agent(4, func(_ context.Context, i int) toolCall {
			return toolCall{name: "pay", args: fmt.Sprintf(`{"amount":%d}`, 50*i), answer: prose(i, 80), cost: reins.Cent}
		})(ctx)
		if err != nil {
			return "", err
		}
		return reins.Step(ctx, "slow", 0, func(context.Context, int) (string, error) {
			if clock.Advance(time.Minute); down {
				return "", reins.Transient(errors.New("503"))
			}
			return "ok", nil
		}, reins.Read)
	}
	policy, ann := reins.Policy{Limits: reins.Limits{Steps: 2}, Approval: reins.Approval{When: []string{"amount > 150"}}}, j.As("ann")
	require.Equal(t, reins.BudgetSteps, run(t, j, "r", policy, agent).Reason)
	require.NoError(t, ann.Resume(bounded(t), "r", reins.Resumption{Limits: reins.Limits{Steps: 10}}))
	require.Equal(t, reins.NeedsApproval, run(t, j, "r", policy, agent).Reason)
	clock.Advance(24 * time.Hour)
	require.NoError(t, ann.Approve(bounded(t), onlyRequest(t, j, "r").ID, ""))
	require.Equal(t, reins.ToolErrorUnrecoverable, run(t, j, "r", policy, agent).Reason)
	require.NoError(t, ann.Resume(bounded(t), "r", reins.Resumption{}))
	down = false
	require.Equal(t, reins.Completed, run(t, j, "r", policy, agent).Reason)

	trial := whatIf(t, j, "r", reins.Policy{Limits: reins.Limits{ToolTimeout: 30 * time.Second}, Approval: reins.Approval{When: []string{"amount > 50"}}})[0]
	assert.False(t, trial.Halted, "a day parked is not run time")
	assert.Equal(t, []int{5, 3, 4}, []int{trial.ToolCallsRun, trial.Approvals, trial.Timeouts})

	trial = whatIf(t, j, "r", limited(reins.Limits{Steps: 3}))[0]
	assert.Equal(t, reins.BudgetSteps, trial.Reason, "the operator's limit was for the old policy")
	assert.Equal(t, replay.Amount{Steps: 2, ToolCalls: 2, Cost: reins.Cent}, trial.Saved)
	assert.Equal(t, reins.BudgetTime, whatIf(t, j, "r", limited(reins.Limits{Time: 90 * time.Second}))[0].Reason)
}

func TestSuggestedLimitsLetEveryCompletedRunThrough(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	agent := func(ctx context.Context) (string, error) { // it holds far more than it spends
		return "", errors.Join(work(ctx, 1, cents(1), reins.Estimate(cents(40))), work(ctx, 2, cents(1)))
	}
	run(t, j, "good", reins.Policy{}, agent)
	run(t, j, "runaway", limited(reins.Limits{Steps: 9}), forever(cents(50)))
	var needs replay.Needs
	for _, id := range []string{"good", "runaway"} {
		rec, _ := recording(t, j, id)
		more, err := rec.Needs()
		require.NoError(t, err)
		needs = needs.Plus(more)
	}
	policy, err := needs.Suggest(reins.Policy{})
	require.NoError(t, err)
	assert.Equal(t, reins.Limits{Steps: 3, Cost: 60 * reins.Cent}, policy.Limits)
	assert.Equal(t, reins.Completed, run(t, j, "again", policy, agent).Reason)
}

func TestWhyFindsTheLoopBehindASpentBudget(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	policy := noLoopGuards
	policy.Steps = 12
	run(t, j, "r", policy, func(ctx context.Context) (string, error) {
		out, err := reins.Child(ctx, "helper", (&witness{}).agent(30, func(_ context.Context, i int) toolCall {
			if i <= 2 {
				return toolCall{name: "read", args: fmt.Sprint(i), answer: prose(i, 200), cost: reins.Cent}
			}
			return toolCall{name: "search", args: `{"q":"x y"}`, answer: "no results", cost: reins.Cent}
		}))
		return "", errors.Join(err, out.Err())
	}, reins.Goal("Use the key sk-0123456789abcdefghijklmnop"))
	rec, r := recording(t, j, "r")
	why, err := report.Why(rec, r, report.Options{PayloadSize: 100})
	require.NoError(t, err)
	assert.Equal(t, reins.BudgetSteps, why.Run.Reason)
	assert.Equal(t, "Use the key [secret]", why.Asked)
	require.NotNil(t, why.Wrong)
	assert.Equal(t, "r/helper", why.Wrong.Run)
	assert.Equal(t, reins.RepetitionDetected, why.Wrong.Reason)
	assert.Equal(t, []int{3, 9}, []int{why.Wrong.Step, why.Wrong.StepsSince})
	assert.Equal(t, 9*reins.Cent, why.Wrong.SpentSince.Cost)
	assert.Contains(t, why.Advice[0], "repetition guard")
}
