package reins_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/reinstest"
)

func requests(t *testing.T, j *reins.Journal, id string) []reins.ApprovalRequest {
	t.Helper()
	open, err := j.As("test").Approvals(bounded(t), id)
	require.NoError(t, err)
	return open
}

func approveAll(t *testing.T, j *reins.Journal) {
	t.Helper()
	open := requests(t, j, "")
	require.NotEmpty(t, open)
	for _, r := range open {
		require.NoError(t, j.As("test").Approve(bounded(t), r.ID, ""))
	}
}

type transfer struct {
	Account int64 `json:"account"`
}

// wires keeps the accounts that money was really sent to.
type wires struct {
	mu   sync.Mutex
	sent []int64
}

func (w *wires) send(ctx context.Context, account int64) (string, error) {
	result, err := reins.Step(ctx, "wire", transfer{account}, func(_ context.Context, in transfer) (string, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.sent = append(w.sent, in.Account)
		return fmt.Sprint("sent to ", in.Account), nil
	}, reins.Irreversible, reins.Estimate(cents(1)))
	if text, ok := reins.ForModel(err); ok {
		return text, nil
	}
	return result, err
}

func (w *wires) to(account int64) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) { return w.send(ctx, account) }
}

func TestC5AndC6AnApprovalLicensesOnlyThatCall(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		const a, b = 9007199254740993, 9007199254740992
		j, w := open(t, target), &wires{}
		out := run(t, j, "r", reins.Policy{}, w.to(a))
		assert.Equal(t, []any{reins.Parked, reins.NeedsApproval, reins.Money(0)}, []any{out.Status, out.Reason, out.Held})
		first := requests(t, j, "")[0]
		assert.Equal(t, `{"account":9007199254740993}`, string(first.Args))
		require.NoError(t, j.As("ada").Approve(bounded(t), first.ID, ""))
		j.Close()

		j = open(t, target)
		assert.Equal(t, reins.NeedsApproval, run(t, j, "r", reins.Policy{}, w.to(b)).Reason)
		assert.Empty(t, w.sent)
		second := requests(t, j, "r")[0]
		assert.NotEqual(t, first.Digest, second.Digest)
		assert.ErrorIs(t, j.As("ada").Approve(bounded(t), first.ID, ""), reins.ErrAnswered)
		require.NoError(t, j.As("ada").Approve(bounded(t), second.ID, ""))

		twice := func(ctx context.Context) (string, error) {
			if _, err := w.send(ctx, b); err != nil {
				return "", err
			}
			return w.send(ctx, b)
		}
		assert.Equal(t, reins.NeedsApproval, run(t, j, "r", reins.Policy{}, twice).Reason)
		assert.Equal(t, []int64{b}, w.sent)
		assert.Contains(t, requests(t, j, "r")[0].Why, "DUPLICATE of step 1")
	})
}

func TestC7AnswersReachTheirOwnCallsAndTheFirstStands(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		j, other, w := open(t, target), open(t, target), &wires{}
		agent := func(ctx context.Context) ([]string, error) { return reins.Parallel(ctx, []int64{1, 2, 3}, w.send) }
		require.Equal(t, reins.NeedsApproval, run(t, j, "r", reins.Policy{}, agent).Reason)
		ids := map[string]string{}
		for _, r := range requests(t, j, "r") {
			ids[string(r.Args)] = r.ID
		}
		require.Len(t, ids, 3)
		require.NoError(t, j.As("ada").Approve(bounded(t), ids[`{"account":3}`], ""))
		require.NoError(t, j.As("ada").Deny(bounded(t), ids[`{"account":2}`], "That account is closed."))

		var approval, denial error
		var both sync.WaitGroup
		both.Go(func() { approval = j.As("ada").Approve(bounded(t), ids[`{"account":1}`], "") })
		both.Go(func() { denial = other.As("bob").Deny(bounded(t), ids[`{"account":1}`], "") })
		both.Wait()
		require.NotEqual(t, approval == nil, denial == nil, "exactly one answer stands")
		require.ErrorIs(t, errors.Join(approval, denial), reins.ErrAnswered)
		want, sent, told := "sent to 1", []int64{1, 3}, "ada has approved it"
		if denial == nil {
			want, sent, told = `A person denied the call of "wire".`, []int64{3}, "bob has denied it"
		}
		assert.ErrorContains(t, errors.Join(approval, denial), told)

		out := run(t, j, "r", reins.Policy{}, agent)
		assert.Equal(t, []string{want, `A person denied the call of "wire". Their note: That account is closed.`, "sent to 3"}, out.Value)
		assert.ElementsMatch(t, sent, w.sent)
	})
}

func TestAParkedRunWaitsForDaysAndExpiryDenies(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	w := &wires{}
	worker := &reins.Worker{}
	reins.Register(worker, "payer", func(ctx context.Context, account int64) (string, error) {
		child, err := reins.Child(ctx, "pay", w.to(account))
		return child.Value, err
	})
	serve(t, j, worker)
	for i, id := range []string{"approved", "expired"} {
		require.NoError(t, reins.Submit(bounded(t), j, id, reins.Policy{Preset: "task"}, "payer", i))
		require.Equal(t, reins.NeedsApproval, wait[string](t, j, id).Reason)
	}
	late := requests(t, j, "expired")[0]
	assert.Equal(t, "expired/pay", late.Run)

	clock.Advance(6 * 24 * time.Hour)
	require.NoError(t, j.As("ada").Approve(bounded(t), requests(t, j, "approved")[0].ID, ""))
	assert.Equal(t, "sent to 0", wait[string](t, j, "approved").Value)
	assert.Equal(t, "ada", load(t, j, "approved").Asks[0].Decision.By)

	clock.Advance(24 * time.Hour)
	assert.ErrorContains(t, j.As("ada").Approve(bounded(t), late.ID, ""), "expired")
	eventually(t, "the worker takes up the denial", func() bool { return wait[string](t, j, "expired").Status == reins.Finished })
	assert.Equal(t, `Nobody approved the call of "wire" in time, so it is denied.`, wait[string](t, j, "expired").Value)
	assert.Equal(t, []int64{0}, w.sent)
}

func TestAPolicyGatesByEffectNameCostArgumentAndConfidence(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	type args = map[string]any
	for name, c := range map[string]struct {
		policy reins.Policy
		gated  bool
	}{
		"nothing":        {reins.Policy{}, false},
		"effect":         {reins.Policy{Approval: reins.Approval{Effects: []reins.Effect{reins.Write}}}, true},
		"name":           {reins.Policy{Tools: map[string]reins.ToolPolicy{"refund": {Approval: reins.Required}}}, true},
		"name's case":    {reins.Policy{Tools: map[string]reins.ToolPolicy{"Refund": {Approval: reins.Required}}}, true},
		"policy effect":  {reins.Policy{Tools: map[string]reins.ToolPolicy{"refund": {Effect: reins.Irreversible}}}, true},
		"waived":         {reins.Policy{Tools: map[string]reins.ToolPolicy{"refund": {Effect: reins.Irreversible, Approval: reins.Waived}}}, false},
		"cost":           {reins.Policy{Approval: reins.Approval{CostAbove: 4 * reins.Cent}}, true},
		"argument":       {reins.Policy{Approval: reins.Approval{When: []string{"amount > 100"}}}, true},
		"small argument": {reins.Policy{Approval: reins.Approval{When: []string{"amount > 150"}}}, false},
		"confidence":     {reins.Policy{Approval: reins.Approval{ConfidenceBelow: 0.7}}, true},
	} {
		var calls atomic.Int32
		out := run(t, j, name, c.policy, func(ctx context.Context) (args, error) {
			return reins.Step(ctx, "refund", args{"amount": 150, "confidence": 0.6}, counting[args](&calls), reins.Estimate(cents(5)))
		})
		assert.Equal(t, c.gated, out.Reason == reins.NeedsApproval, name)
		assert.Equal(t, c.gated, calls.Load() == 0, name)
	}
	pending := requests(t, j, "name")[0]
	require.NoError(t, j.As("test").Cancel(bounded(t), "name", ""))
	assert.Equal(t, reins.Cancelled, wait[args](t, j, "name").Reason)
	assert.ErrorContains(t, j.As("test").Approve(bounded(t), pending.ID, ""), "the run has been stopped")
}
