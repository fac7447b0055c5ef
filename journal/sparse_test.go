package journal_test

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// pass fills the stream with others' messages.
func pass(t *testing.T, store *journal.Store, thousands int) {
	batch := make([]*nats.Msg, journal.MaxBatch)
	for i := range batch {
		batch[i] = &nats.Msg{Subject: "reins.quota.other.other"}
	}
	for range thousands {
		_, err := store.PublishBatch(t.Context(), batch)
		require.NoError(t, err)
	}
}

const consumerCreation = "$JS.API.CONSUMER.CREATE.>"

// requests returns a count of the requests that have been made on a subject since.
func requests(t *testing.T, store *journal.Store, subject string) func() int {
	sent, err := store.Conn.SubscribeSync(subject)
	require.NoError(t, err)
	return func() int {
		require.NoError(t, store.Conn.Flush())
		count, _, err := sent.Pending()
		require.NoError(t, err)
		return count
	}
}

func TestALogThatIsThinlySpreadIsReadWithoutAScan(t *testing.T) {
	t.Parallel()
	ctx, store, key := t.Context(), open(t, t.TempDir()), journal.KeyOf("t", "r")
	var want []uint64
	add := func(batch ...*nats.Msg) {
		last, err := store.PublishBatch(ctx, batch)
		require.NoError(t, err)
		for i := range batch {
			want = append(want, last-uint64(len(batch)-1-i))
		}
	}
	guarded := func() *nats.Msg { return journal.Guarded(key.Subject(), nil, want[len(want)-1]) }
	unguarded := &nats.Msg{Subject: key.Subject()}
	pass(t, store, 1)
	add(unguarded, unguarded, unguarded)
	pass(t, store, 31)
	add(guarded(), unguarded)
	add(guarded())
	pass(t, store, 1)
	add(unguarded)

	read := func(after uint64) (got []uint64) {
		require.NoError(t, store.Read(ctx, journal.Stream, key.Subject(), after, func(m journal.Message) bool {
			got = append(got, m.Seq)
			return true
		}))
		return got
	}
	scanned := requests(t, store, consumerCreation)
	assert.Equal(t, want, read(0))
	for i := range 3 {
		assert.Equal(t, want[i+1:], read(want[i]))
	}
	assert.Zero(t, scanned())

	require.NoError(t, store.Purge(ctx, key.Subject(), want[3]))
	assert.Equal(t, want[3:], read(want[0]), "a message that is named may be gone")
	assert.Equal(t, 1, scanned())
}

func TestALedgerIsReadFromWhereItWasLastRestated(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	store := open(t, dir)
	ledger, err := store.Ledger(ctx, "t")
	require.NoError(t, err)
	pass(t, store, 9)
	requests, err := store.Conn.SubscribeSync(consumerCreation)
	require.NoError(t, err)
	for runs := 1; runs <= 6; runs++ {
		lease, _, err := ledger.Grant("t", journal.KeyOf("t", "r"), replay.LeaseNeed{Amount: schemas.Spend{Cost: 5}})
		require.NoError(t, err)
		require.NoError(t, ledger.Settle(lease.Lease, schemas.Spend{Cost: 3}))
		require.Equal(t, runs >= 4, ledger.Base() > 0)

		fresh, err := open(t, dir).Ledger(ctx, "t")
		require.NoError(t, err)
		request, err := requests.NextMsg(testnats.Patience)
		require.NoError(t, err)
		assert.Equal(t, max(ledger.Base(), 1), gjson.GetBytes(request.Data, "config.opt_start_seq").Uint())
		require.NoError(t, fresh.View(func(l *replay.Ledger) { assert.EqualValues(t, 3*runs, l.Day(store.Now(), "").Spent.Cost) }))
	}
}
