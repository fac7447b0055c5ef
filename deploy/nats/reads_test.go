package nats_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
)

func TestOnlyALongReadMakesAConsumer(t *testing.T) {
	t.Parallel()
	store := openStore(t, "operator")
	for _, length := range []int{3, 700} {
		subject := "reins.quota.reads." + unique("log")
		var batch []*nats.Msg
		var written, read []string
		for i := range length {
			written = append(written, strconv.Itoa(i))
			batch = append(batch, &nats.Msg{Subject: subject, Data: []byte(written[i])})
		}
		_, err := store.PublishBatch(patient(t), batch)
		require.NoError(t, err)
		creations, err := store.Conn.SubscribeSync("$JS.API.CONSUMER.CREATE.REINS.*." + subject)
		require.NoError(t, err)

		// A replica that lags makes any read use a consumer, for a moment.
		require.Eventually(t, func() bool {
			before, _, _ := creations.Pending()
			read = nil
			err = store.Read(t.Context(), journal.Stream, subject, 0, func(m journal.Message) bool {
				read = append(read, string(m.Data))
				return true
			})
			after, _, _ := creations.Pending()
			return assert.NoError(t, err) && assert.Equal(t, written, read) && (after > before) == (length == 700)
		}, testnats.Patience, time.Millisecond)
	}
}

func TestARequestIsTriedAgainWhenItsConnectionIsLost(t *testing.T) {
	t.Parallel()
	store := openStore(t, "operator")
	var last error
	require.NoError(t, store.Retry(patient(t), func(ctx context.Context) error {
		if errors.Is(last, context.Canceled) {
			return nil
		}
		require.NoError(t, store.Conn.ForceReconnect())
		<-ctx.Done()
		last = ctx.Err()
		return last
	}))
}

// A replica that restarts after a crash can destroy a compressed block.
func TestAReplicatedStreamIsNeverCompressed(t *testing.T) {
	t.Parallel()
	url := startCluster(t, testnats.Fsync, "enabled").URL("app")
	options := journal.Options{Logger: quiet, Timeout: testnats.Patience}
	store, err := journal.Open(patient(t), url, options)
	require.NoError(t, err)
	defer store.Close()
	stream, err := store.EnsureStream(patient(t), jetstream.StreamConfig{Name: journal.Stream})
	require.NoError(t, err)
	config := stream.CachedInfo().Config
	require.Equal(t, jetstream.NoCompression, config.Compression)

	config.Compression = jetstream.S2Compression
	_, err = store.JS.UpdateStream(patient(t), config)
	require.NoError(t, err)
	_, err = journal.Open(patient(t), url, options)
	require.ErrorContains(t, err, "no compression")
}
