//go:build unix

package reins_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/reinstest"
)

func startGuard(t *testing.T, j *reins.Journal) *guard.Consumer {
	t.Helper()
	consumer, err := guard.Start(j.Store(), guard.Options{})
	require.NoError(t, err)
	t.Cleanup(consumer.Stop)
	return consumer
}

// runaways are agents that only a guard stops, with the policy and reason for each.
var runaways = map[string]struct {
	policy reins.Policy
	agent  func(context.Context) (string, error)
	reason reins.Reason
}{
	"steps":      {limited(reins.Limits{Steps: 5, Cost: 20 * reins.Cent}), forever(cents(1)), reins.BudgetSteps},
	"cost":       {limited(reins.Limits{Steps: 8, Cost: 3 * reins.Cent}), forever(cents(1)), reins.BudgetCost},
	"repetition": {reins.Policy{}, func(ctx context.Context) (string, error) { return searchFor(1<<30, new(int))(ctx) }, reins.RepetitionDetected},
	"progress": {reins.Policy{}, func(ctx context.Context) (string, error) {
		for n := 0; ; n++ {
			if _, err := reins.Step(ctx, "search", prose(n, 30), func(context.Context, string) ([]string, error) { return []string{}, nil }, reins.Read); err != nil {
				return "", err
			}
		}
	}, reins.NoProgress},
}

func TestTheGuardConsumerAloneStopsAWorkerWhoseGuardsAreOff(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		j := open(t, target, reins.WithoutGuardConsumer())
		j.TurnOffInlineGuards()
		startGuard(t, open(t, target, reins.WithoutGuardConsumer()))
		for id, c := range runaways {
			assert.Equal(t, c.reason, run(t, j, id, c.policy, c.agent).Reason, id)
			tree := load(t, j, id)
			assert.Equal(t, guard.Name, tree.Root.Halt.By)
			assert.Zero(t, tree.admittedAfterHalt())
		}
	})
}

func TestKillingTheGuardConsumerChangesNoVerdict(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := open(t, dir, reins.WithoutGuardConsumer())
	j.TurnOffInlineGuards()
	consumer := spawn(t, "guard", dir)
	want := map[string]reins.Outcome[string]{}
	for id, c := range runaways {
		want[id] = run(t, j, id, c.policy, c.agent)
	}

	// Each run starts under one consumer, passes all its limits under none, and goes quiet before the next starts.
	begun, overrun, killed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	results := map[string]func() (reins.Outcome[string], error){}
	for id, c := range runaways {
		calls := 0
		results[id] = background(bounded(t), j, "again-"+id, c.policy, c.agent, reins.WithGuard("pacer", func(ctx context.Context, _ reins.GuardRequest) reins.Verdict {
			switch calls++; calls {
			case 2:
				begun <- struct{}{}
				<-killed
			case 40:
				overrun <- struct{}{}
				<-ctx.Done()
			}
			return reins.Verdict{}
		}))
		receive(t, begun)
	}
	_, err := j.Runs(bounded(t), reins.Filter{}) // has the consumer store its position
	require.NoError(t, err)
	consumer.kill()
	close(killed)
	for range runaways {
		receive(t, overrun)
	}
	_, err = j.Runs(bounded(t), reins.Filter{}) // moves the position past every message, so only the list of open trees is left
	require.NoError(t, err)
	spawn(t, "guard", dir)
	for id, result := range results {
		out, err := result()
		require.NoError(t, err)
		assert.Equal(t, []any{want[id].Reason, want[id].Message, want[id].Partial.Evidence}, []any{out.Reason, out.Message, out.Partial.Evidence})
		assert.EqualValues(t, 39, out.Steps)
	}
}

func TestTheGuardConsumerEnforcesTheDeadlineOfAHungOrDeadWorker(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"hung": syscall.SIGSTOP, "dead": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, clock := t.TempDir(), reinstest.NewClock(time.Now())
			j := open(t, dir, reins.WithClock(clock))
			worker := spawn(t, "run", dir, "r", "block", "")
			worker.expect(t, "blocked")
			require.NoError(t, worker.Process.Signal(signal))
			clock.Advance(7 * time.Hour)
			out := wait[string](t, j, "r")
			assert.Equal(t, []any{reins.Finished, reins.BudgetTime}, []any{out.Status, out.Reason})
			assert.Equal(t, guard.Name, load(t, j, "r").Root.Halt.By)
		})
	}
}
