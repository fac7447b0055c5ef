package index_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

func TestAViewAgreesWithListThroughNewRunsAndAnErasure(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	j, err := reins.Open(ctx, dir)
	require.NoError(t, err)
	t.Cleanup(j.Close)
	store, err := journal.Open(ctx, dir, journal.Options{})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	view := index.NewView(store)
	var running sync.WaitGroup
	running.Go(func() { view.Run(ctx) })
	t.Cleanup(running.Wait)

	agree := func(filter index.Filter, count int) (listed []schemas.Summary) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			listed, err = index.List(ctx, store, filter)
			require.NoError(t, err)
			seen, err := view.Runs(ctx, filter.Match)
			require.NoError(t, err)
			require.Len(t, listed, count)
			require.Len(t, seen, count)
			for i := range listed {
				require.Equal(t, listed[i], *seen[i])
			}
		}, testnats.Patience, 20*time.Millisecond)
		return listed
	}
	run := func(id string, agent func(context.Context) (int, error)) {
		_, err := reins.Run(ctx, j, id, reins.Policy{}, agent, reins.Goal("private"))
		require.NoError(t, err)
	}
	agree(index.Filter{}, 0)
	run("outer", func(context.Context) (int, error) {
		for i := range 6 {
			run(fmt.Sprint("inner-", i), func(context.Context) (int, error) { return i, nil })
			agree(index.Filter{}, i+2)
		}
		return 0, nil
	})
	agree(index.Filter{Status: []schemas.Status{schemas.Finished}}, 7)

	_, err = operator.Operator{Store: store}.Erase(ctx, agree(index.Filter{}, 7)[:1])
	require.NoError(t, err)
	newest := agree(index.Filter{}, 7)[0]
	assert.True(t, newest.Removed)
	assert.Empty(t, newest.Goal)
}
