package journal_test

import (
	"bytes"
	"os"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func TestMain(m *testing.M) { os.Exit(testnats.Main(m)) }

func openTree(t *testing.T, store *journal.Store, key journal.TreeKey) *journal.TreeWriter {
	w, err := store.Tree(key)
	require.NoError(t, err)
	t.Cleanup(w.Release)
	return w
}

func addPiece(t *testing.T, w *journal.TreeWriter) {
	require.NoError(t, w.Commit(func(tx *journal.TreeTx) error {
		tx.Add(&schemas.Piece{Digest: journal.Nonce()})
		return nil
	}))
}

// A long stream is slow to make, so the first part makes it for the others.
func TestALongStream(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		require.True(t, t.Run("thin and dense logs", func(t *testing.T) { readsThinAndDenseLogs(t, target) }))
		t.Run("a quiet log", func(t *testing.T) { checksOfAQuietLogMissNothing(t, target) })
		t.Run("a ledger of two processes", func(t *testing.T) { restatesExportsAndPrunesALedger(t, target) })
	})
}

func readsThinAndDenseLogs(t *testing.T, target string) {
	ctx, store := t.Context(), open(t, target)
	thin, dense := journal.KeyOf("t", "thin"), journal.KeyOf("t", "dense")
	w := openTree(t, store, thin)
	addPiece(t, w)
	addPiece(t, w)

	const commits = 2000
	var chain schemas.Chain
	var batch []*nats.Msg
	for i := range commits {
		c := &schemas.Commit{Header: schemas.Header{Index: i + 1, At: store.Now()}}
		data, err := c.Encode(chain)
		require.NoError(t, err)
		require.NoError(t, chain.Extend(c))
		batch = append(batch, &nats.Msg{Subject: dense.Subject(), Data: data})
	}
	for _, half := range [][]*nats.Msg{batch[:commits/2], batch[commits/2:]} {
		_, err := store.PublishBatch(ctx, half)
		require.NoError(t, err)
	}
	pass(t, store, 29)

	require.NoError(t, w.Signal(ctx, &schemas.Piece{Digest: "guarded"}))
	late := open(t, target)
	require.NoError(t, openTree(t, late, thin).Signal(ctx, &schemas.Piece{Digest: "unguarded"}))
	addPiece(t, w)
	require.NoError(t, store.WithTree(ctx, dense, func(w *journal.TreeWriter) error { return w.Signal(ctx, &schemas.Piece{Digest: "last"}) }))

	reader := open(t, target)
	gets := requests(t, reader, "$JS.API.STREAM.MSG.GET."+journal.Stream)
	pages, scanned := requests(t, reader, "$JS.API.DIRECT.GET."+journal.Stream), requests(t, reader, consumerCreation)
	log, err := reader.Load(ctx, thin, nil)
	require.NoError(t, err)
	assert.Equal(t, 5, log.Chain.Index)
	assert.Zero(t, pages()+scanned())

	log, err = reader.Load(ctx, dense, nil)
	require.NoError(t, err)
	assert.Equal(t, commits+1, log.Chain.Index)
	assert.Less(t, gets(), commits/10, "a signal has no index, and must not make a long log look short")
}

func checksOfAQuietLogMissNothing(t *testing.T, target string) {
	ctx, store, key := t.Context(), open(t, target), journal.KeyOf("t", "quiet")
	w := openTree(t, store, key)
	addPiece(t, w) // its creator neither knocks nor is followed, so only a check brings the news
	write(t, store, 1, 3)
	checker := openTree(t, open(t, target), key)
	for range 3 {
		require.NoError(t, checker.CatchUp(ctx))
		assert.Equal(t, w.Seq(), checker.Seq())
		require.NoError(t, checker.CatchUp(ctx))
		addPiece(t, w)
	}
}

func restatesExportsAndPrunesALedger(t *testing.T, target string) {
	ctx, stores := t.Context(), []*journal.Store{open(t, target), open(t, target)}
	ledgerOf := func(store *journal.Store) journal.Ledger {
		ledger, err := store.Ledger(ctx, "t")
		require.NoError(t, err)
		return ledger
	}
	grant := func(l journal.Ledger) string {
		lease, _, err := l.Grant("t", journal.KeyOf("t", "r"), replay.LeaseNeed{Amount: schemas.Spend{Cost: 5}})
		if !assert.NoError(t, err) {
			return ""
		}
		return lease.Lease
	}
	first := ledgerOf(stores[0])
	kept := grant(first)
	var settled schemas.Money
	for first.Base() == 0 {
		var workers sync.WaitGroup
		for i := range 6 {
			l := ledgerOf(stores[i%2])
			workers.Go(func() {
				for range 3 {
					assert.NoError(t, l.Settle(grant(l), schemas.Spend{Cost: 3}))
				}
			})
		}
		workers.Wait()
		settled += 6 * 3 * 3
		require.NoError(t, first.Sync(ctx))
		require.Less(t, settled, schemas.Money(1000), "the ledger is never restated")
	}
	check := func(store *journal.Store) {
		require.NoError(t, ledgerOf(store).Sync(ctx))
		require.NoError(t, ledgerOf(store).View(func(l *replay.Ledger) {
			assert.Equal(t, settled, l.Day(store.Now(), "").Spent.Cost)
			assert.Len(t, l.Open, 1)
			assert.Contains(t, l.Open, kept)
		}))
		found, err := operator.Operator{Store: store}.Verify(ctx, []string{journal.LedgerSubject("t")})
		require.NoError(t, err)
		assert.Empty(t, found.Damage)
	}
	check(stores[1])
	check(open(t, target))

	var export bytes.Buffer
	_, err := operator.Operator{Store: stores[0]}.Export(ctx, &export, journal.LedgerSubject("t"))
	require.NoError(t, err)
	restore := func(store *journal.Store) (added bool) {
		require.NoError(t, operator.Operator{Store: store}.Restore(ctx, "export", bytes.NewReader(export.Bytes()), func(_ schemas.Place, isNew bool, err error) {
			assert.NoError(t, err)
			added = isNew
		}))
		return added
	}
	assert.False(t, restore(stores[0]), "the journal that it came from has it")
	elsewhere := open(t, t.TempDir())
	assert.True(t, restore(elsewhere))
	check(elsewhere)

	other := open(t, t.TempDir())
	grant(ledgerOf(other))
	require.NoError(t, operator.Operator{Store: other}.Restore(ctx, "export", bytes.NewReader(export.Bytes()), func(_ schemas.Place, _ bool, err error) {
		assert.ErrorIs(t, err, journal.ErrExists)
	}))

	require.NoError(t, first.Compact(ctx))
	check(stores[1])
	check(open(t, target))
}
