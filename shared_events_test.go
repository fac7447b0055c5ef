package reins_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// A follower is given the very events that its process stored, so neither a
// fold nor the caller may be able to change them afterwards.
func TestEventsInMemoryStayAsTheyWereStored(t *testing.T) {
	t.Parallel()
	j := open(t, t.TempDir(), reins.WithoutPort())
	ctx, stop := context.WithCancel(bounded(t))
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stop()
	var mu sync.Mutex
	var position uint64
	shared := map[string][]*schemas.Commit{}
	follower.Go(func() {
		_ = j.Store().FollowTrees(ctx, index.AllPartitions(), 0, func(m journal.Message) bool { // it ends with ctx
			mu.Lock()
			defer mu.Unlock()
			if position = m.Seq; m.Commit != nil {
				shared[m.Subject] = append(shared[m.Subject], m.Commit)
			}
			return true
		})
	})
	loop := func(ctx context.Context) (string, error) {
		for {
			_, err := reins.Step(ctx, "look", "same", func(context.Context, string) (string, error) { return strings.Repeat("x", 5000), nil }, reins.Read)
			if _, refused := reins.ForModel(err); err != nil && !refused {
				return "", err
			}
		}
	}
	agent := func(ctx context.Context) (string, error) {
		if _, err := reins.Child(ctx, "helper", loop); err != nil {
			return "", err
		}
		return loop(ctx)
	}
	var key journal.TreeKey
	for n, whole := 0, false; !whole; n++ { // until all of one run has come from memory
		policy := reins.Policy{
			Observe: []reins.GuardName{"mine"}, Approval: schemas.Approval{When: []string{"a > 1"}, Effects: []schemas.Effect{schemas.Write}},
			Tools: map[string]schemas.ToolPolicy{"other": {Identity: []string{"a"}, ApproveWhen: []string{"a > 1"}}},
		}
		id := fmt.Sprint("run-", n)
		out := run(t, j, id, policy, agent, reins.Label("n", id))
		require.NotEmpty(t, out.Partial.Evidence)
		clear(out.Partial.Evidence)
		clear(out.Labels)
		clear(policy.Observe)
		clear(policy.Approval.When)
		clear(policy.Approval.Effects)
		clear(policy.Tools["other"].Identity)
		clear(policy.Tools["other"].ApproveWhen)

		key = journal.KeyOf(schemas.DefaultTenant, id)
		last, err := j.Store().LastSeq(ctx, journal.Stream, key.Subject())
		require.NoError(t, err)
		eventually(t, "the follower has the run", func() bool {
			mu.Lock()
			defer mu.Unlock()
			commits := shared[key.Subject()]
			whole = len(commits) > 0 && commits[0].Index == 1 && commits[len(commits)-1].Seq == last && commits[len(commits)-1].Index == len(commits)
			return position >= last
		})
	}
	stop()
	follower.Wait()
	commits := shared[key.Subject()]
	require.NoError(t, journal.Fold(bounded(t), j.Store(), key.Subject(), journal.NewTreeLog(key), false, func(stored *schemas.Commit) {
		for i, e := range stored.Events {
			want, err := schemas.AppendEvent(nil, e)
			require.NoError(t, err)
			got, err := schemas.AppendEvent(nil, commits[stored.Index-1].Events[i])
			require.NoError(t, err)
			assert.Equal(t, string(want), string(got))
		}
	}))
}
