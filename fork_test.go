package reins_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// shop is a world whose tools cost a cent each, and note their calls.
type shop struct {
	mu    sync.Mutex
	calls []string
}

func (s *shop) call(ctx context.Context, name string, in int, effect reins.Effect) (int, error) {
	return reins.Step(ctx, name, in, func(ctx context.Context, in int) (int, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls = append(s.calls, fmt.Sprint(name, " ", in))
		return in + 1, reins.Charge(ctx, "", cents(1))
	}, effect)
}

// order looks up a price, and pays it with a tool of the given effect.
func (s *shop) order(effect reins.Effect) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		price, err := s.call(ctx, "price", 10, reins.Read)
		if err != nil {
			return 0, err
		}
		return s.call(ctx, "pay", price, effect)
	}
}

func fork(t *testing.T, j *reins.Journal, id string, how reins.Forking) string {
	t.Helper()
	forked, err := j.As("ann").Fork(bounded(t), id, how)
	require.NoError(t, err)
	return forked
}

func approveOnly(t *testing.T, j *reins.Journal, id string) (why string) {
	t.Helper()
	request := onlyRequest(t, j, id)
	require.NoError(t, j.As("ann").Approve(bounded(t), request.ID, ""))
	return request.Why
}

func TestAForkRedoesNoWriteUnasked(t *testing.T) {
	t.Parallel()
	lax := reins.Policy{Observe: []reins.GuardName{schemas.GuardApproval}, Tools: map[string]reins.ToolPolicy{"pay": {Approval: reins.Waived}}}
	for _, effect := range []reins.Effect{reins.Idempotent, reins.Write, reins.Irreversible} {
		t.Run(string(effect), func(t *testing.T) {
			t.Parallel()
			j, _ := reinstest.Open(t)
			s := &shop{}
			require.Equal(t, reins.Completed, run(t, j, "r", lax, s.order(effect)).Reason)

			same := fork(t, j, "r", reins.Forking{At: 1})
			changed := fork(t, j, "r", reins.Forking{At: 1, Result: []byte("12")})
			grandchild := fork(t, j, changed, reins.Forking{At: 0})
			assert.Equal(t, []string{"r-fork-1", "r-fork-2", "r-fork-2-fork-1"}, []string{same, changed, grandchild})
			for _, id := range []string{same, changed, grandchild} {
				assert.Equal(t, reins.NeedsApproval, run(t, j, id, lax, s.order(effect)).Reason, id)
			}
			assert.Equal(t, []string{"price 10", "pay 11", "price 10"}, s.calls)

			assert.Contains(t, onlyRequest(t, j, same).Why, `already done once, with the same arguments, at step 2 of run "r"`)
			assert.Contains(t, approveOnly(t, j, changed), "already done once, with other arguments")
			assert.Equal(t, 13, run(t, j, changed, lax, s.order(effect)).Value)
		})
	}
}

func TestAForkInheritsNoApproval(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s := &shop{}
	run(t, j, "r", reins.Policy{}, s.order(reins.Irreversible))
	approveOnly(t, j, "r")
	id := fork(t, j, "r", reins.Forking{At: 2}) // approved, and not yet run
	assert.Equal(t, reins.NeedsApproval, run(t, j, id, reins.Policy{}, s.order(reins.Irreversible)).Reason)
	assert.NotContains(t, onlyRequest(t, j, id).Why, "already done")
	assert.Equal(t, []string{"price 10"}, s.calls)
}

func TestAForkKnowsWritesMadeAfterItAndOfAnErasedOriginal(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s, policy := &shop{}, limited(reins.Limits{Steps: 1})
	require.Equal(t, reins.BudgetSteps, run(t, j, "r", policy, s.order(reins.Write)).Reason)
	early := fork(t, j, fork(t, j, "r", reins.Forking{At: 1}), reins.Forking{At: 1})
	require.NoError(t, j.As("ann").Resume(bounded(t), "r", reins.Resumption{Limits: reins.Limits{Steps: 2}}))
	require.Equal(t, reins.Completed, run(t, j, "r", policy, s.order(reins.Write)).Reason)
	assert.Equal(t, reins.NeedsApproval, run(t, j, early, policy, s.order(reins.Write)).Reason)

	late := fork(t, j, "r", reins.Forking{At: 1})
	_, err := operator.Operator{Store: j.Store()}.Erase(bounded(t), []reins.Summary{wait[int](t, j, "r").Summary})
	require.NoError(t, err)
	assert.Equal(t, reins.NeedsApproval, run(t, j, late, policy, s.order(reins.Write)).Reason)
	assert.Equal(t, []string{"price 10", "pay 11"}, s.calls)
}

func TestAForkKnowsTheWritesOfChildrenAndThoseInDoubt(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s := &shop{}
	cutOff := func(ctx context.Context) (int, error) {
		return reins.Step(ctx, "pay", 11, func(context.Context, int) (int, error) { return 0, reins.Transient(errors.New("cut off")) })
	}
	inChild := func(name string, agent func(context.Context) (int, error)) func(context.Context) (int, error) {
		return func(ctx context.Context) (int, error) {
			out, err := reins.Child(ctx, name, agent)
			return out.Value, err
		}
	}
	require.Equal(t, reins.InDoubt, run(t, j, "r", reins.Policy{}, inChild("payer", cutOff)).Reason)
	id := fork(t, j, "r", reins.Forking{})
	assert.Equal(t, reins.NeedsApproval, run(t, j, id, reins.Policy{}, inChild("other", s.order(reins.Write))).Reason)
	assert.Contains(t, onlyRequest(t, j, id).Why, `perhaps already done once, with the same arguments, at step 1 of run "r/payer"`)

	// Forking at the child's step can also supply the answer that never came.
	id = fork(t, j, "r/payer", reins.Forking{At: 1, Result: []byte("99")})
	assert.Equal(t, 99, run(t, j, id, reins.Policy{}, inChild("payer", cutOff)).Value)
}

func TestCopiedStepsAreNotSpend(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s := &shop{}
	agent := func(ctx context.Context) (sum int, err error) {
		parts, err := reins.Parallel(ctx, []int{1, 2}, func(ctx context.Context, n int) (int, error) {
			out, err := reins.Child(ctx, fmt.Sprint("part", n), func(ctx context.Context) (int, error) { return s.call(ctx, "read", n, reins.Read) })
			return out.Value, err
		})
		big, valueErr := reins.Value(ctx, "big", func() string { return prose(1, 300_000) })
		for i := 0; i < 3 && errors.Join(err, valueErr) == nil; i++ {
			sum, err = s.call(ctx, "add", sum+parts[0]+parts[1]+len(big), reins.Read)
		}
		return sum, errors.Join(err, valueErr)
	}
	original := run(t, j, "r", reins.Policy{}, agent)
	id := fork(t, j, "r", reins.Forking{At: 2, Limits: reins.Limits{Steps: 1}})
	forked := run(t, j, id, reins.Policy{}, agent)

	assert.Equal(t, original.Value, forked.Value)
	assert.Len(t, s.calls, 6)
	assert.Equal(t, []int64{1, 4}, []int64{forked.Steps, forked.Copied})
	assert.Equal(t, "r", forked.ForkOf)
	runs, err := j.Runs(bounded(t), reins.Filter{})
	require.NoError(t, err)
	var used schemas.Use
	for _, use := range replay.MergeUses(runs) {
		used.Calls, used.Usage = used.Calls+use.Calls, used.Usage.Plus(use.Usage)
	}
	assert.Equal(t, schemas.Use{Calls: 6, Usage: cents(6)}, used)
	assert.Equal(t, 6*reins.Cent, original.Cost+forked.Cost)
	assert.Equal(t, 6*reins.Cent, spentToday(t, j))

	_, a := recording(t, j, "r")
	_, b := recording(t, j, id)
	contrast, err := replay.Compare(a, b)
	require.NoError(t, err)
	assert.Nil(t, contrast)
}

func spentToday(t *testing.T, j *reins.Journal) (spent reins.Money) {
	t.Helper()
	ledger, err := j.Store().Ledger(bounded(t), schemas.DefaultTenant)
	require.NoError(t, err)
	require.NoError(t, ledger.Sync(bounded(t)))
	require.NoError(t, ledger.View(func(l *replay.Ledger) { spent = l.Day(j.Store().Now(), "").Spent.Cost }))
	return spent
}

func TestAForkRaisesNoAlertAgain(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	agent := func(ctx context.Context) (reins.Reason, error) {
		out, err := reins.Child(ctx, "helper", forever(cents(1)), reins.Cap(reins.Limits{Steps: 2}))
		return out.Reason, errors.Join(err, work(ctx, 9, cents(1)))
	}
	run(t, j, "r", reins.Policy{}, agent)
	before, err := j.Alerts(bounded(t), reins.AlertFilter{})
	require.NoError(t, err)
	require.NotEmpty(t, before)
	assert.Equal(t, reins.BudgetSteps, run(t, j, fork(t, j, "r", reins.Forking{At: 1}), reins.Policy{}, agent).Value)
	after, err := j.Alerts(bounded(t), reins.AlertFilter{})
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestAForkOfALoopStartsWithoutItsEvidence(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	first, second := &witness{}, &witness{}
	policy := reins.Policy{Tools: map[string]reins.ToolPolicy{"search": {Effect: reins.Read}}}
	out := run(t, j, "r", policy, first.agent(7, sameSearch))
	require.Equal(t, reins.RepetitionDetected, out.Reason)
	out = run(t, j, fork(t, j, "r", reins.Forking{At: int(out.Steps)}), policy, second.agent(7, sameSearch))
	assert.Equal(t, reins.Completed, out.Reason)
	assert.Equal(t, []int{6, 7}, second.ran)
	assert.Equal(t, first.nudges, second.nudges, "the copied steps come with what the model was told")
}

func TestAForkOfARunThatAcceptedADivergence(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s := &shop{}
	changed := func(ctx context.Context) (int, error) {
		if _, err := s.call(ctx, "stock", 1, reins.Read); err != nil {
			return 0, err
		}
		return s.order(reins.Write)(ctx)
	}
	run(t, j, "r", reins.Policy{}, s.order(reins.Irreversible))
	require.NoError(t, j.As("ann").Deny(bounded(t), onlyRequest(t, j, "r").ID, ""))
	require.Equal(t, reins.Diverged, run(t, j, "r", reins.Policy{}, changed).Reason)
	require.NoError(t, j.As("ann").Resume(bounded(t), "r", reins.Resumption{AcceptDivergence: true}))
	run(t, j, "r", reins.Policy{}, changed)
	s.calls = nil
	out := run(t, j, fork(t, j, "r", reins.Forking{At: 3}), reins.Policy{}, changed)
	assert.Equal(t, reins.Completed, out.Reason, out.Message)
	assert.NotContains(t, s.calls, "stock 1")
	assert.NotEmpty(t, whatIf(t, j, "r", reins.Policy{}))
}

func TestAWorkerTakesUpAFork(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s, w := &shop{}, &reins.Worker{}
	reins.Register(w, "order", func(ctx context.Context, extra int) (int, error) {
		paid, err := s.order(reins.Read)(ctx)
		return paid + extra, err
	})
	require.NoError(t, reins.Submit(bounded(t), j, "r", reins.Policy{}, "order", 100))
	_, err := j.As("ann").Fork(bounded(t), "r", reins.Forking{})
	assert.ErrorContains(t, err, "may yet make the same writes")
	serve(t, j, w)
	assert.Equal(t, 112, wait[int](t, j, "r").Value)
	assert.Equal(t, 151, wait[int](t, j, fork(t, j, "r", reins.Forking{At: 1, Result: []byte("50")})).Value)
	_, err = j.As("ann").Fork(bounded(t), "r", reins.Forking{ID: "r"})
	assert.ErrorContains(t, err, `the id "r" is taken`)
}
