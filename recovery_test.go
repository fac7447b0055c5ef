//go:build unix

package reins_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

// standby is a worker in the test's process that has the same agents as the spawned ones.
func standby(t *testing.T, j *reins.Journal) {
	w := &reins.Worker{}
	for name, agent := range processAgents {
		reins.Register(w, name, agent)
	}
	serve(t, j, w)
}

func TestC1KilledBetweenARefundAndItsResult(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		j := open(t, target)
		doomed := spawn(t, "worker", target)
		spawn(t, "guard", target)
		banks := map[string]outside{"refund-readback": newOutside(t), "refund-idempotent": newOutside(t), "refund-write": newOutside(t)}
		for agent, bank := range banks {
			require.NoError(t, reins.Submit(bounded(t), j, agent, reins.Policy{}, agent, string(bank)))
			doomed.expect(t, "paid")
		}
		doomed.kill()
		standby(t, j)

		assert.Equal(t, "found paid", wait[string](t, j, "refund-readback").Value)
		assert.Len(t, banks["refund-readback"].lines(), 1)

		assert.Equal(t, reins.Completed, wait[string](t, j, "refund-idempotent").Reason)
		keys := banks["refund-idempotent"].lines()
		assert.Equal(t, []string{keys[0], keys[0]}, keys, "the second attempt carries the same key")
		assert.NotEqual(t, banks["refund-write"].lines()[0], keys[0])

		require.Equal(t, reins.InDoubt, wait[string](t, j, "refund-write").Reason)
		require.NoError(t, j.As("ada").Resolve(bounded(t), "refund-write", reins.Resolution{Done: true, Result: []byte(`"seen on the statement"`)}))
		assert.Equal(t, "seen on the statement", wait[string](t, j, "refund-write").Value)
		assert.Len(t, banks["refund-write"].lines(), 1)
	})
}

func TestC2AFrozenWorkerIsAdmittedNothingWhenItWakes(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		j, effects := open(t, target), newOutside(t)
		zombie := spawn(t, "worker", target)
		spawn(t, "guard", target)
		require.NoError(t, reins.Submit(bounded(t), j, "r", reins.Policy{}, "two-writes", string(effects)))
		zombie.expect(t, "writing")
		require.NoError(t, zombie.Process.Signal(syscall.SIGSTOP))
		standby(t, j)
		require.Equal(t, "both", wait[string](t, j, "r").Value)

		zombie.release(t)
		require.NoError(t, zombie.Process.Signal(syscall.SIGCONT))
		zombie.expect(t, "stopped")
		ours := fmt.Sprint("@", os.Getpid())
		assert.Equal(t, []string{fmt.Sprint("first@", zombie.Process.Pid), "first" + ours, "second" + ours}, effects.lines())
		assert.Len(t, eventsOf[*schemas.StepIntent](load(t, j, "r")), 3)
	})
}

func TestSIGTERMHandsARunOverCleanly(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j, effects := open(t, dir), newOutside(t)
	leaving := spawn(t, "worker", dir)
	require.NoError(t, reins.Submit(bounded(t), j, "r", reins.Policy{}, "two-writes", string(effects)))
	leaving.expect(t, "writing")
	require.NoError(t, leaving.Process.Signal(syscall.SIGTERM))
	eventually(t, "the worker has stopped taking offers", func() bool {
		_, err := j.Store().Conn.Request("reins.work.default.two-writes."+journal.Token(""), nil, 50*time.Millisecond)
		return errors.Is(err, nats.ErrNoResponders)
	})
	leaving.release(t)
	leaving.expect(t, "stopped")
	require.NoError(t, leaving.Wait())

	standby(t, j)
	assert.Equal(t, "both", wait[string](t, j, "r").Value)
	assert.Equal(t, []string{fmt.Sprint("first@", leaving.Process.Pid), fmt.Sprint("second@", os.Getpid())}, effects.lines())
	assert.Equal(t, []*schemas.RunReleased{{}}, eventsOf[*schemas.RunReleased](load(t, j, "r")))
}

func TestARunThatKeepsKillingItsWorkerIsParked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := open(t, dir)
	require.NoError(t, reins.Submit(bounded(t), j, "r", reins.Policy{}, "poison", ""))
	for range 3 {
		spawn(t, "worker", dir).expect(t, "dying")
	}
	out := wait[string](t, j, "r")
	assert.Equal(t, []any{reins.Parked, reins.CrashLoop}, []any{out.Status, out.Reason})
	assert.Len(t, eventsOf[*schemas.RunClaimed](load(t, j, "r")), 3)
}

func TestWorkersTakeOnlyTheVersionsThatTheyDeclare(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	worker := func(version string) *reins.Worker {
		w := &reins.Worker{}
		reins.Register(w, "agent", func(context.Context, string) (string, error) { return "by " + version, nil }, reins.Version(version))
		return w
	}
	serve(t, j, worker("2"))
	for _, version := range []string{"1", "2", "2"} {
		require.NoError(t, reins.Submit(bounded(t), j, "v"+version, reins.Policy{}, "agent", "in", reins.Version(version)))
	}
	assert.ErrorContains(t, reins.Submit(bounded(t), j, "v2", reins.Policy{}, "agent", "other"), "another agent or input")
	assert.Equal(t, "by 2", wait[string](t, j, "v2").Value)
	assert.Equal(t, reins.Pending, load(t, j, "v1").Root.Status())
	serve(t, j, worker("1"))
	assert.Equal(t, "by 1", wait[string](t, j, "v1").Value)
}

func TestTransientErrorsAreRetriedAndEachAttemptIsCharged(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	var failures atomic.Int32
	agent := func(ctx context.Context) (string, error) {
		return reins.Model(ctx, "chat", "hi", func(ctx context.Context, _ string) (string, error) {
			if err := reins.Charge(ctx, "", cents(1)); err != nil || failures.Add(-1) < 0 {
				return "answer", err
			}
			return "", reins.Transient(errors.New("429"))
		})
	}
	failures.Store(2)
	out := run(t, j, "passes", reins.Policy{}, agent)
	assert.Equal(t, []any{"answer", int64(1), 3 * reins.Cent}, []any{out.Value, out.Steps, out.Cost})
	assert.Len(t, eventsOf[*schemas.StepResult](load(t, j, "passes")), 3)
	assert.InDelta(t, 562, out.RunTimeMS, 188, "two pauses, of up to 250 and 500 ms on the test's clock")

	failures.Store(3)
	assert.Equal(t, reins.ProviderError, run(t, j, "outage", reins.Policy{}, agent).Reason)
	require.NoError(t, j.As("test").Resume(bounded(t), "outage", reins.Resumption{}))
	out = run(t, j, "outage", reins.Policy{}, agent)
	assert.Equal(t, []any{"answer", 4 * reins.Cent}, []any{out.Value, out.Cost})
}

func TestAWriteWithAnUnknownOutcomeIsNeverRepeatedBlindly(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	var attempts []time.Time
	agent := func(options ...reins.StepOption) func(context.Context) (int, error) {
		return func(ctx context.Context) (int, error) {
			return reins.Step(ctx, "pay", "", func(context.Context, string) (int, error) {
				if attempts = append(attempts, clock.Now()); len(attempts) == 1 {
					return 0, fmt.Errorf("post: %w", syscall.ECONNRESET)
				}
				return len(attempts), nil
			}, options...)
		}
	}
	notDone := reins.ReadBack(func(context.Context, string) (int, bool, error) { return 0, false, nil })
	assert.Equal(t, 2, run(t, j, "read back", reins.Policy{}, agent(notDone, reins.Timeout(time.Minute))).Value)
	assert.GreaterOrEqual(t, attempts[1].Sub(attempts[0]), time.Minute+5*time.Second, `"not done" counts only after the deadline and a margin`)

	operator := j.As("ada")
	attempts = nil
	require.Equal(t, reins.InDoubt, run(t, j, "not done", reins.Policy{}, agent()).Reason)
	assert.ErrorContains(t, operator.Resume(bounded(t), "not done", reins.Resumption{}), "resolve that")
	require.NoError(t, operator.Resolve(bounded(t), "not done", reins.Resolution{Step: 1}))
	assert.ErrorIs(t, operator.Resolve(bounded(t), "not done", reins.Resolution{Step: 1, Done: true}), reins.ErrAnswered)
	assert.Equal(t, 2, run(t, j, "not done", reins.Policy{}, agent()).Value)

	attempts = nil
	require.Equal(t, reins.InDoubt, run(t, j, "mistyped", reins.Policy{}, agent()).Reason)
	require.NoError(t, operator.Resolve(bounded(t), "mistyped", reins.Resolution{Done: true, Result: []byte(`"seven"`)}))
	assert.Contains(t, run(t, j, "mistyped", reins.Policy{}, agent()).Message, "cannot read the recorded result")
	require.NoError(t, operator.Resolve(bounded(t), "mistyped", reins.Resolution{Done: true, Result: []byte(`7`)}))
	assert.Equal(t, 7, run(t, j, "mistyped", reins.Policy{}, agent()).Value)
	assert.Len(t, attempts, 1)
}

func TestASecondProcessTakesTheDirectoryOverWhenItsOwnerIsKilled(t *testing.T) {
	t.Parallel()
	dir, effects := t.TempDir(), newOutside(t)
	owner := spawn(t, "owner", dir, "theirs", "two-writes", string(effects))
	owner.expect(t, "writing")
	secret, err := os.Stat(filepath.Join(dir, "secret"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), secret.Mode())

	require.NoError(t, owner.Process.Signal(syscall.SIGSTOP))
	_, err = reins.Open(bounded(t), dir, reins.WithTimeout(time.Second))
	assert.ErrorContains(t, err, "it may be frozen")
	require.NoError(t, owner.Process.Signal(syscall.SIGCONT))

	j := open(t, dir)
	out := run(t, j, "ours", limited(reins.Limits{Steps: 6}), func(ctx context.Context) (string, error) {
		assert.NoError(t, work(ctx, 100, cents(1)))
		owner.kill()
		return forever(cents(1))(ctx)
	})
	assert.Equal(t, "5 done", out.Value)
	theirs := run(t, j, "theirs", reins.Policy{}, func(ctx context.Context) (string, error) { return processAgents["two-writes"](ctx, string(effects)) })
	assert.Equal(t, "both", theirs.Value)
}
