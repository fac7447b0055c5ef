package alerts_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// inbox collects what a subscriber is given.
type inbox struct {
	mu  sync.Mutex
	all []schemas.Alert
}

func (in *inbox) take(_ context.Context, a schemas.Alert) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.all = append(in.all, a)
	return nil
}

// ids drops repeats, since delivery is at least once.
func (in *inbox) ids() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Compact(each(in.all, id))
}

func follow(t *testing.T, store *journal.Store, name string, filter alerts.Filter, handle alerts.Handler) {
	t.Helper()
	subscription, err := alerts.Subscribe(t.Context(), store, name, filter)
	require.NoError(t, err)
	var follower sync.WaitGroup
	follower.Go(func() { assert.NoError(t, subscription.Follow(t.Context(), handle)) })
	t.Cleanup(follower.Wait)
}

func drain(t *testing.T, store *journal.Store, name string, filter alerts.Filter) []string {
	t.Helper()
	subscription, err := alerts.Subscribe(t.Context(), store, name, filter)
	require.NoError(t, err)
	var in inbox
	require.NoError(t, subscription.Drain(t.Context(), in.take))
	return in.ids()
}

func TestKilledAndStalledSubscribersGetEveryAlert(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		store := openStore(t, target, journal.Options{})
		startGuard(t, store)
		j := open(t, target, reins.WithoutGuardConsumer())
		var steady, stalled inbox
		wake := make(chan struct{})
		follow(t, store, "steady", failures, steady.take)
		follow(t, store, "stalled", failures, func(ctx context.Context, a schemas.Alert) error {
			select {
			case <-wake:
			case <-ctx.Done():
			}
			return stalled.take(ctx, a)
		})
		for i := range 8 {
			fail(t, j, "run", fmt.Sprint("tenant-", i))
		}
		beforeKill := killAfter(t, "subscriber", target, 3)
		eventually(t, "the steady one has all", func() bool { return len(steady.ids()) == 8 })
		all := each(stored(t, store, schemas.AlertFailed), id)
		slices.Reverse(all)
		assert.Equal(t, all, steady.ids())
		assert.Empty(t, stalled.ids())

		assert.Equal(t, all, slices.Compact(append(beforeKill, drain(t, store, "killed", failures)...)))
		assert.Empty(t, drain(t, store, "killed", failures))
		close(wake)
		eventually(t, "the stalled one has all", func() bool { return slices.Equal(all, stalled.ids()) })
	})
}

func TestASubscriberKeepsItsFilter(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store, j := openStore(t, dir, journal.Options{}), open(t, dir)
	fail(t, j, "one", "acme")
	fail(t, j, "two", "other")
	assert.Len(t, drain(t, store, "acme", alerts.Filter{Tenant: "acme"}), 1)
	_, err := alerts.Subscribe(t.Context(), store, "acme", alerts.Filter{})
	assert.ErrorContains(t, err, "that subscriber takes reins_alerts.acme.*")
	_, err = alerts.Subscribe(t.Context(), store, "a.b", alerts.Filter{})
	assert.ErrorContains(t, err, "cannot name a subscriber")

	assert.Empty(t, drain(t, store, "late", alerts.Filter{Since: store.Now()}))
	fail(t, j, "three", "other")
	assert.Len(t, drain(t, store, "late", alerts.Filter{}), 1)
	require.NoError(t, alerts.Unsubscribe(t.Context(), store, "late"))
	assert.Len(t, drain(t, store, "late", alerts.Filter{}), 3)

	latest, err := alerts.Recent(t.Context(), store, alerts.Filter{Tenant: "other"}, 1)
	require.NoError(t, err)
	assert.Equal(t, []string{`Run "three" ended with an error (failed).`}, each(latest, message))
}

func TestAFailingSubscriberIsRetriedAndShown(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store, j := openStore(t, dir, journal.Options{}), open(t, dir)
	fail(t, j, "one", "acme")
	mended := make(chan struct{})
	follow(t, store, "pager", failures, func(context.Context, schemas.Alert) error {
		select {
		case <-mended:
			return nil
		default:
			return errors.New("refused password=hunter22")
		}
	})
	status := func() alerts.Subscriber {
		all, err := alerts.Subscribers(t.Context(), store)
		require.NoError(t, err)
		require.Len(t, all, 1)
		return all[0]
	}
	eventually(t, "it has failed twice", func() bool { return status().Tries >= 2 })
	assert.Equal(t, "refused password=[secret]", status().Error)
	assert.EqualValues(t, 1, status().Waiting)
	close(mended)
	eventually(t, "it has had the alert", func() bool { return status().Waiting == 0 })
	assert.Empty(t, status().Error)
}

func TestASubscriberStandsInForTheGuardConsumer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := open(t, dir)
	fail(t, j, "short-lived", "acme")
	j.Close()
	killAfter(t, "worker", dir, 1)
	var in inbox
	follow(t, openStore(t, dir, journal.Options{}), "pager", alerts.Filter{Tenant: "acme"}, in.take)
	eventually(t, "it has two alerts", func() bool { return len(in.ids()) == 2 })
	assert.Equal(t, []schemas.AlertKind{schemas.AlertFailed, schemas.AlertNoGuard}, each(in.all, func(a reins.Alert) schemas.AlertKind { return a.Kind }))
}
