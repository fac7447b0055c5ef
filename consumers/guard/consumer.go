// Package guard is the guard consumer: the second line behind the guards that
// workers run inline, and the only one for a worker that is hung or dead.
//
// It rebuilds each live tree's state from the journal, with the same fold and
// rules as a worker, and appends what is due: halts, the ends of runs that
// nobody will end, expiries, and releases of orphans. It offers claimable runs
// to workers, settles stranded leases, keeps the run index, raises alerts, and
// has the model judge score the runs that ask for it.
//
// Its position is stored with the index, and every action is a no-op when it is
// late or repeated. So any number may run at once, and any may be killed.
package guard

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
)

// Name is how the consumer signs its halts.
const Name = "guard consumer"

// Options configure a consumer.
type Options struct {
	// Judge scores the runs whose policy asks for that, in any partition.
	Judge Judge
	// Observers share its delivery of the journal.
	Observers []Observer
}

// Consumer is one member of the group that shares the journal's partitions.
type Consumer struct {
	store   *journal.Store
	options Options
	group   *group
	stop    context.CancelFunc
	done    chan struct{}
	noJudge sync.Once // warns that a run asked for one

	current atomic.Pointer[shift]
	failing atomic.Bool     // its last shift ended on an error, and the next has not begun
	seen    index.Positions // how far the observers have got
	// joined is where the journal ended at Start, until the first shift. The
	// observers are owed what follows, though another consumer deals with it first.
	joined uint64
}

// Start runs a consumer until Stop is called.
func Start(store *journal.Store, o Options) (*Consumer, error) {
	if store.Confined != "" {
		return nil, errors.New("the guard consumer needs credentials for the whole journal")
	}
	kind, joined := plainMember, uint64(math.MaxUint64)
	if len(o.Observers) > 0 {
		last, err := store.LastSeq(store.Context(), journal.Stream, ">")
		if err != nil {
			return nil, err
		}
		kind, joined = observingMember, last
	}
	group, err := join(store.Conn, kind)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(store.Context())
	closeBench, err := openBench(ctx, store, o.Judge)
	if err != nil {
		stop()
		group.leave()
		return nil, err
	}
	c := &Consumer{store: store, options: o, group: group, stop: stop, done: make(chan struct{}), joined: joined}
	go func() {
		defer close(c.done)
		defer group.leave()
		defer closeBench()
		c.run(ctx)
	}()
	return c, nil
}

// Stop brings the index up to date, as far as a moment allows, and leaves the group.
func (c *Consumer) Stop() {
	c.stop()
	<-c.done
}

// Partitions returns the consumer's present share.
func (c *Consumer) Partitions() []int { return c.group.share() }

const (
	// settle is how long a consumer waits to hear from the others before it takes a share.
	settle     = 50 * time.Millisecond
	afterError = 500 * time.Millisecond
	// maxYield is how long a new consumer lets its process's own reads go first.
	maxYield = time.Second
)

// run works one shift after another. A shift ends when the share changes, or on an error.
func (c *Consumer) run(ctx context.Context) {
	for pause, began := settle, time.Now(); journal.Pause(ctx, pause) == nil; {
		pause = settle
		if time.Since(began) < maxYield && c.store.Busy(2*settle) {
			continue // after a crash those are runs that resume, and the consumer would read the same logs
		}
		share, observed := c.group.share(), c.group.observed()
		if len(share)+len(observed) == 0 {
			continue
		}
		err := c.work(ctx, share, observed, func() bool {
			return slices.Equal(share, c.group.share()) && slices.Equal(observed, c.group.observed())
		})
		if err != nil && ctx.Err() == nil && !errors.Is(err, journal.ErrConflict) {
			c.store.Logger.Warn("The guard consumer is starting over.", "error", err)
			c.failing.Store(true)
			pause = afterError
		}
	}
}
