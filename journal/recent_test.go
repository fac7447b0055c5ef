package journal_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

func open(t *testing.T, dir string) *journal.Store {
	store, err := journal.Open(t.Context(), dir, journal.Options{})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

// write stores commits in several trees at once.
func write(t *testing.T, store *journal.Store, trees, commits int) {
	var writers sync.WaitGroup
	for range trees {
		writers.Go(func() {
			w, err := store.Tree(journal.KeyOf("t", journal.Nonce()))
			if !assert.NoError(t, err) {
				return
			}
			defer w.Release()
			for i := range commits {
				assert.NoError(t, w.Commit(func(tx *journal.TreeTx) error {
					tx.Add(&schemas.Piece{Digest: fmt.Sprint(i)})
					return nil
				}))
			}
		})
	}
	writers.Wait()
}

func TestAFollowerGetsEachCommitOnceWhoeverWroteIt(t *testing.T) {
	dir := t.TempDir()
	own, other := open(t, dir), open(t, dir)
	ctx, stop := context.WithTimeout(t.Context(), testnats.Patience)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stop()
	got := make(chan journal.Message, 1<<16)
	follower.Go(func() {
		_ = own.FollowTrees(ctx, index.AllPartitions(), 0, func(m journal.Message) bool { got <- m; return true }) // it ends with ctx
		close(got)
	})
	var last uint64
	take := func(n int) (decoded int) {
		for range n {
			m := <-got
			require.Equal(t, last+1, m.Seq)
			require.NotEqual(t, m.Commit == nil, m.Data == nil)
			if last++; m.Commit != nil {
				decoded++
			}
		}
		return decoded
	}
	for range 2 {
		for decoded := 0; decoded == 0; decoded = take(400) { // until the follower has left the server
			write(t, own, 20, 20)
		}
		write(t, other, 1, 3)
		assert.Zero(t, take(3))

		var both sync.WaitGroup
		both.Go(func() { write(t, own, 20, 20) })
		write(t, other, 2, 10)
		both.Wait()
		take(420)
	}
}
