package nats_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
)

// cable is a way to the servers that can be pulled for good, as a crash would.
type cable struct {
	mu     sync.Mutex
	conn   net.Conn
	pulled bool
}

func (c *cable) Dial(network, address string) (_ net.Conn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pulled {
		return nil, errors.New("the cable is pulled")
	}
	c.conn, err = net.Dial(network, address)
	return c.conn, err
}

func (c *cable) pull() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pulled = true
	_ = c.conn.Close()
}

func openAcme(t *testing.T, options ...reins.Option) *reins.Journal {
	return open(t, urlOf("acme"), append(options, reins.ConfinedTo("acme"))...)
}

func work(t *testing.T, j *reins.Journal, w *reins.Worker) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = w.Run(t.Context(), j)
	}()
	t.Cleanup(func() { <-done })
}

func startGuard(t *testing.T, store *journal.Store) *guard.Consumer {
	consumer, err := guard.Start(store, guard.Options{})
	require.NoError(t, err)
	t.Cleanup(consumer.Stop)
	return consumer
}

// hang returns a tool that says when it has started, and returns only when its context ends.
func hang(started chan<- struct{}) func(context.Context, string) (string, error) {
	return func(ctx context.Context, _ string) (string, error) {
		started <- struct{}{}
		<-ctx.Done()
		return "", ctx.Err()
	}
}

func TestAConfinedWorker(t *testing.T) {
	t.Parallel()
	operator := openStore(t, "operator")
	require.Equal(t, 3, operator.Replicas)
	startGuard(t, operator)
	for name, test := range map[string]func(*testing.T){
		"submits, delegates and runs":    submitsAndDelegates,
		"recovers another's run":         recovers,
		"reads its own writes":           readsItsOwnWrites,
		"answers pings and is cancelled": func(t *testing.T) { isCancelled(t, operator) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func submitsAndDelegates(t *testing.T) {
	parents, children, id, large := openAcme(t), openAcme(t), unique("order"), strings.Repeat("large ", 20_000)
	var parent, child reins.Worker
	reins.Register(&child, "child", echo)
	reins.Register(&parent, "parent", func(ctx context.Context, text string) (string, error) {
		out, err := reins.Delegate[string](ctx, "helper", "child", text)
		return out.Value, errors.Join(err, out.Err())
	})
	work(t, parents, &parent)
	work(t, children, &child)

	client := openAcme(t)
	require.NoError(t, reins.Submit(patient(t), client, id, reins.Policy{}, "parent", large))
	out, err := reins.Wait[string](patient(t), client, id)
	require.NoError(t, err)
	require.NoError(t, out.Err())
	assert.Equal(t, "acme", out.Tenant)
	assert.Equal(t, large, out.Value)
}

func recovers(t *testing.T) {
	var refunds atomic.Int32
	worker := func(then func(context.Context, string) (string, error)) *reins.Worker {
		var w reins.Worker
		reins.Register(&w, "refunder", func(ctx context.Context, order string) (string, error) {
			if _, err := reins.Step(ctx, "refund", order, func(context.Context, string) (int32, error) { return refunds.Add(1), nil }); err != nil {
				return "", err
			}
			return reins.Step(ctx, "look", order, then, reins.Read)
		})
		return &w
	}
	line, started, id := &cable{}, make(chan struct{}, 1), unique("refund")
	doomed, heir := openAcme(t, reins.WithNATS(nats.SetCustomDialer(line)), reins.WithTimeout(10*time.Second)), openAcme(t)
	work(t, doomed, worker(hang(started)))
	require.NoError(t, reins.Submit(patient(t), heir, id, reins.Policy{}, "refunder", "4711"))
	receive(t, started)
	line.pull()
	go doomed.Close()

	work(t, heir, worker(func(context.Context, string) (string, error) { return "recovered", nil }))
	out, err := reins.Wait[string](patient(t), heir, id)
	require.NoError(t, err)
	assert.Equal(t, "recovered", out.Value)
	assert.EqualValues(t, 1, refunds.Load())
}

// A follower may not have a write yet when its leader acknowledges it. Cancel first looks the run up.
func readsItsOwnWrites(t *testing.T) {
	j := openAcme(t)
	for range 60 {
		id := unique("fresh")
		require.NoError(t, reins.Submit(patient(t), j, id, reins.Policy{}, "nobody", 0))
		require.NoError(t, j.As("ann").Cancel(patient(t), id, ""))
	}
}

func isCancelled(t *testing.T, operator *journal.Store) {
	j, started, id := openAcme(t), make(chan struct{}, 1), unique("hung")
	var w reins.Worker
	reins.Register(&w, "hanger", func(ctx context.Context, in string) (string, error) {
		return reins.Step(ctx, "hang", in, hang(started), reins.Read)
	})
	work(t, j, &w)
	require.NoError(t, reins.Submit(patient(t), j, id, reins.Policy{}, "hanger", ""))
	receive(t, started)

	key, worker := journal.KeyOf("acme", id), ""
	require.NoError(t, operator.WithTree(patient(t), key, func(w *journal.TreeWriter) error {
		return w.View(func(tree *replay.Tree) { worker = tree.Root.Worker })
	}))
	require.Eventually(t, func() bool {
		dropped, err := operator.Ping(t.Context(), worker, []journal.RunKey{{TreeKey: key}})
		return err == nil && len(dropped) == 0
	}, testnats.Patience, 10*time.Millisecond)

	require.NoError(t, open(t, urlOf("operator")).As("ann").Cancel(patient(t), id, ""))
	out, err := reins.Wait[string](patient(t), j, id)
	require.NoError(t, err)
	assert.Equal(t, reins.Cancelled, out.Reason)
}

func TestTheServerDeniesAWorkerOtherTenants(t *testing.T) {
	t.Parallel()
	for own, other := range map[string]string{"acme": "globex", "globex": "acme"} {
		denials := make(chan error, 1)
		nc, err := nats.Connect(urlOf(own), append(natsOptions(), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { denials <- err }))...)
		require.NoError(t, err)
		t.Cleanup(nc.Close)
		denied := func(subject string, err error) {
			require.NoError(t, err)
			err = receive(t, denials)
			require.ErrorIs(t, err, nats.ErrPermissionViolation)
			require.ErrorContains(t, err, subject)
		}
		tree, ledger := journal.KeyOf(other, "order").Subject(), journal.LedgerSubject(other)
		for _, subject := range []string{
			tree, ledger, journal.ControlsSubject, "reins_index.cursor.0", journal.GuardHeartbeat,
			"reins.work." + other + ".agent.v1", "reins.ping." + other + ".worker", journal.InboxPrefix(other) + ".x",
			"reins_live.control", "reins_live.ledger." + own,
			"$JS.API.DIRECT.GET.REINS", "$JS.API.DIRECT.GET.REINS." + tree, "$JS.API.DIRECT.GET.REINS." + ledger,
			"$JS.API.DIRECT.GET.REINS.reins.tree.*.*.*", "$JS.API.STREAM.MSG.GET.REINS",
			"$JS.API.CONSUMER.CREATE.REINS", "$JS.API.CONSUMER.CREATE.REINS.c", "$JS.API.CONSUMER.CREATE.REINS.c." + tree,
			"$JS.API.CONSUMER.CREATE.REINS.c." + ledger, "$JS.API.CONSUMER.CREATE.REINS.c.reins.tree.>",
			"$JS.API.CONSUMER.CREATE.REINS.c.reins.tree.*.*.*", "$JS.API.CONSUMER.CREATE.REINS_INDEX.c.reins_index.>",
			"$JS.API.CONSUMER.NAMES.REINS", "$JS.API.STREAM.INFO.REINS", "$JS.API.STREAM.PURGE.REINS", "$JS.API.STREAM.DELETE.REINS",
		} {
			denied(subject, nc.Publish(subject, nil))
		}
		for _, subject := range []string{
			">", "reins.>", tree, ledger, "reins_live.>", "reins_live.tree.*.*.*", "reins_live.tree.*." + other + ".*", "reins_live.ledger." + other,
			"reins.work.*.*.*", "reins.ping.*.*", "_INBOX.>", "reins_inbox.>", journal.InboxPrefix(other) + ".>",
		} {
			_, err := nc.SubscribeSync(subject)
			denied(subject, err)
		}
	}
}

func TestTheWrongConfinementIsNamed(t *testing.T) {
	t.Parallel()
	_, err := reins.Open(patient(t), urlOf("acme"), usualOptions()...)
	require.ErrorContains(t, err, "need reins.ConfinedTo")
	_, err = reins.Open(patient(t), urlOf("acme"), usualOptions(reins.ConfinedTo("globex"))...)
	require.ErrorContains(t, err, `do not reach what a worker of the tenant "globex" needs`)

	j, theirs := openAcme(t), runOne(t, open(t, urlOf("globex"), reins.ConfinedTo("globex")))
	require.ErrorContains(t, reins.Submit(patient(t), j, "order", reins.Policy{}, "agent", 0, reins.Tenant("globex")), `confined to the tenant "acme"`)
	_, err = reins.Wait[string](patient(t), j, theirs)
	require.ErrorIs(t, err, reins.ErrNoRun)
	_, err = reins.Wait[string](patient(t), j, theirs, reins.Tenant("globex"))
	require.ErrorContains(t, err, `the tenant "acme"`)
	require.ErrorContains(t, j.As("ann").SetCeiling(patient(t), "globex", reins.Ceiling{Runs: 1}), `the tenant "acme"`)
	require.ErrorContains(t, j.As("ann").Disable(t.Context(), reins.TargetTenant, "globex", ""), `the tenant "acme"`)
}

// It is not parallel, so that no other test's consumer is in the group.
func TestGuardConsumersShareThePartitionsAndFailOver(t *testing.T) {
	line := &cable{}
	doomedStore, err := journal.Open(patient(t), urlOf("operator"), journal.Options{NATS: append(natsOptions(), nats.SetCustomDialer(line)), Logger: quiet})
	require.NoError(t, err)
	defer doomedStore.Close()
	doomed, survivor := startGuard(t, doomedStore), startGuard(t, openStore(t, "operator"))
	var lost []int
	require.Eventually(t, func() bool {
		lost = doomed.Partitions()
		both := append(survivor.Partitions(), lost...)
		slices.Sort(both)
		return len(both) == journal.Partitions && len(slices.Compact(both)) == journal.Partitions
	}, testnats.Patience, 10*time.Millisecond)
	if len(lost) == 0 {
		t.Skip("by a chance of one in 65,536, the consumer has no share to lose")
	}
	id := unique("expiring")
	for !slices.Contains(lost, journal.KeyOf("acme", id).Partition()) {
		id = unique("expiring")
	}
	line.pull()

	// A parked run has no worker, so only a guard consumer can expire its request.
	j := openAcme(t)
	out, err := reins.Run(patient(t), j, id, reins.Policy{Approval: reins.Approval{Expiry: 3 * time.Second}}, func(ctx context.Context) (string, error) {
		return reins.Step(ctx, "refund", "4711", hang(nil), reins.Irreversible)
	})
	require.NoError(t, err)
	require.NotEqual(t, reins.Finished, out.Status)
	require.Eventually(t, func() bool {
		now, err := j.As("ann").Summary(t.Context(), id)
		return err == nil && now.Status == reins.Pending
	}, testnats.Patience, 50*time.Millisecond)
	assert.Len(t, survivor.Partitions(), journal.Partitions)
}
