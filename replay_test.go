package reins_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

func TestReplayReportsTheFirstDivergence(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t, reins.WithoutGuardConsumer())
	s := &shop{}
	order := s.order(reins.Write)
	run(t, j, "r", reins.Policy{}, order)
	stored := storedBytes(t, j)
	then := func(more func(context.Context) (int, error)) func(context.Context) (int, error) {
		return func(ctx context.Context) (int, error) {
			_, _ = order(ctx)
			return more(ctx)
		}
	}
	calling := func(name string, in int) func(context.Context) (int, error) {
		return func(ctx context.Context) (int, error) { return s.call(ctx, name, in, reins.Write) }
	}
	require.NoError(t, reins.Replay(bounded(t), j, "r", order))
	for want, c := range map[string]struct {
		step  int
		agent func(context.Context) (int, error)
	}{
		"was 10 and is now 20":            {1, calling("price", 20)},
		`now calls the tool "quote"`:      {1, calling("quote", 10)},
		"returns before that":             {2, calling("price", 10)},
		`goes on to the tool "tip"`:       {0, then(calling("tip", 1))},
		"output has changed":              {0, then(func(context.Context) (int, error) { return 7, nil })},
		"would now end as failed":         {0, then(func(context.Context) (int, error) { return 0, errors.New("oops") })},
		"returned the error: panic: boom": {1, func(context.Context) (int, error) { panic("boom") }},
		"cannot read the recorded result": {1, func(ctx context.Context) (int, error) {
			_, err := reins.Step(ctx, "price", 10, func(context.Context, int) ([]string, error) { return nil, nil })
			return 0, err
		}},
	} {
		var diverged *reins.DivergenceError
		require.ErrorAs(t, reins.Replay(bounded(t), j, "r", c.agent), &diverged, want)
		assert.Contains(t, diverged.Message, want)
		assert.Equal(t, c.step, diverged.Step, want)
	}
	assert.Equal(t, []string{"price 10", "pay 11"}, s.calls)
	assert.Equal(t, stored, storedBytes(t, j))
	assert.ErrorIs(t, reins.Replay(bounded(t), j, "absent", order), reins.ErrNoRun)
}

// everything uses each kind of position, and counts in live whatever a replay must not run.
func everything(s *shop, live *int, childInput int) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		n, err := reins.Value(ctx, "n", func() int { *live++; return 3 })
		_, listenErr := reins.Listen(ctx, func(context.Context) (string, error) { *live++; return "go", nil })
		err = errors.Join(err, listenErr, reins.Sleep(ctx, time.Hour), reins.Plan(ctx, "pay"), reins.ReportProgress(ctx, 1))
		if err != nil {
			return 0, err
		}
		if _, err = reins.Parallel(ctx, upTo(n), func(ctx context.Context, i int) (int, error) { return s.call(ctx, "read", i, reins.Read) }); err != nil {
			return 0, err
		}
		out, err := reins.Child(ctx, "payer", func(ctx context.Context) (int, error) { return s.call(ctx, "pay", childInput, reins.Irreversible) })
		if err != nil {
			return 0, err
		}
		if err := reins.CheckDone(ctx, func(context.Context) error { *live++; return errors.New("not yet") }); !errors.As(err, new(*reins.Refusal)) {
			return 0, err
		}
		return s.call(ctx, "log", out.Value, reins.Write)
	}
}

func TestReplayFollowsARunAsFarAsItWasRecorded(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s, live := &shop{}, 0
	check := func(id string) {
		t.Helper()
		calls, before := len(s.calls), live
		assert.NoError(t, reins.Replay(bounded(t), j, id, everything(s, &live, 5)), id)
		assert.Equal(t, []int{calls, before}, []int{len(s.calls), live}, id)
	}
	for _, steps := range []schemas.Count{1, 2, 3, 4, 5, 6} {
		id, policy := fmt.Sprint("steps-", steps), limited(reins.Limits{Steps: steps})
		out := run(t, j, id, policy, everything(s, &live, 5))
		if check(id); out.Reason == reins.NeedsApproval {
			var diverged *reins.DivergenceError
			require.ErrorAs(t, reins.Replay(bounded(t), j, id, everything(s, &live, 6)), &diverged)
			assert.Equal(t, id+"/payer", diverged.Run)
			approveOnly(t, j, id)
			check(id)
			out = run(t, j, id, policy, everything(s, &live, 5))
			check(id)
		}
		assert.Equal(t, steps == 6, out.Reason == reins.Completed, out.Message)
	}
}

func TestReplayNoticesThatAStoppedCallIsNoLongerMade(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s := &shop{}
	priceOnly := func(ctx context.Context) (int, error) { return s.call(ctx, "price", 10, reins.Read) }
	run(t, j, "parked", reins.Policy{}, s.order(reins.Irreversible))
	run(t, j, "halted", limited(reins.Limits{Steps: 1}), s.order(reins.Write))
	for _, id := range []string{"parked", "halted"} {
		assert.ErrorContains(t, reins.Replay(bounded(t), j, id, priceOnly), `"pay"`, id)
	}
}

func TestReplayEndsAnAgentThatOnlyHeedsAStop(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	w := &reins.Worker{}
	reins.Register(w, "stubborn", func(ctx context.Context, _ int) (int, error) {
		for ctx.Err() == nil {
			if err := work(ctx, 1, cents(1)); errors.As(err, new(*reins.StopError)) {
				return 0, err
			}
		}
		return 0, ctx.Err()
	})
	require.NoError(t, reins.Submit(bounded(t), j, "r", reins.Policy{}, "stubborn", 0))
	checked, err := w.CheckParked(bounded(t), j)
	require.NoError(t, err)
	assert.Equal(t, 1, checked)
}

// payer returns a worker whose agent pays its input and a fee.
func payer(s *shop, version string, fee int) *reins.Worker {
	w := &reins.Worker{}
	reins.Register(w, "payer", func(ctx context.Context, amount int) (int, error) {
		if amount > 100 {
			amount += fee
		}
		return s.call(ctx, "pay", amount, reins.Irreversible)
	}, reins.Version(version))
	return w
}

func TestCheckParkedClearsADeploy(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s := &shop{}
	stop := serve(t, j, payer(s, "1", 0))
	for id, amount := range map[string]int{"small": 5, "large": 500} {
		require.NoError(t, reins.Submit(bounded(t), j, id, reins.Policy{}, "payer", amount, reins.Version("1"), reins.Tenant("of "+id)))
		require.Equal(t, reins.Parked, wait[int](t, j, id).Status)
	}
	stop()
	run(t, j, "not a worker's", reins.Policy{}, s.order(reins.Irreversible), reins.Agent("payer"))

	checked, err := payer(s, "1", 0).CheckParked(bounded(t), j)
	require.NoError(t, err)
	assert.Equal(t, 2, checked)
	_, err = payer(s, "1", 9).CheckParked(bounded(t), j)
	assert.EqualError(t, err, `run "large": The code no longer matches the recorded step 1 ("pay"): the value was 500 and is now 509.`)
	_, err = payer(s, "2", 0).CheckParked(bounded(t), j)
	assert.ErrorContains(t, err, `run "small": it needs version "1" of the agent "payer"`)

	export := exportFile(t, j, journal.KeyOf("of large", "large"))
	reinstest.ReplayWorker(t, export, payer(s, "1", 0))
	spy := &failureSpy{TB: t}
	reinstest.ReplayWorker(spy, export, payer(s, "1", 9))
	assert.Contains(t, spy.failure, "is now 509")
}

func exportFile(t *testing.T, j *reins.Journal, key journal.TreeKey) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "run.jsonl"))
	require.NoError(t, err)
	defer file.Close()
	_, err = operator.Operator{Store: j.Store()}.Export(bounded(t), file, key.Subject())
	require.NoError(t, err)
	return file.Name()
}

type failureSpy struct {
	testing.TB
	failure string
}

func (s *failureSpy) Errorf(format string, args ...any) { s.failure = fmt.Sprintf(format, args...) }

func TestAnExportedRunIsARegressionTest(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	s, live := &shop{}, 0
	run(t, j, "r", reins.Policy{}, everything(s, &live, 5))
	approveOnly(t, j, "r")
	require.Equal(t, reins.Completed, run(t, j, "r", reins.Policy{}, everything(s, &live, 5)).Reason)
	export := exportFile(t, j, journal.KeyOf(schemas.DefaultTenant, "r"))

	s.calls = nil
	reinstest.Replay(t, export, everything(s, &live, 5))
	spy := &failureSpy{TB: t}
	reinstest.Replay(spy, export, everything(s, &live, 6))
	assert.Contains(t, spy.failure, `run "r/payer": The code no longer matches the recorded step 1 ("pay"): the value was 5 and is now 6.`)
	assert.Empty(t, s.calls)
}
