package alerts

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// CatchUp raises the alerts of everything that was stored before the call,
// whether or not a guard consumer is running. If none is, it also raises the
// groups that are not yet due, since nobody would later.
func CatchUp(ctx context.Context, store *journal.Store) error {
	r, err := newStandIn(ctx, store)
	if err == nil {
		err = r.catchUp(ctx)
	}
	if err == nil && len(r.state.held) > 0 && index.Flush(ctx, store) {
		err = r.release(ctx, true)
	}
	return err
}

// standIn raises alerts in place of a guard consumer.
type standIn struct {
	*Raiser
	follower *index.Follower
}

func newStandIn(ctx context.Context, store *journal.Store) (standIn, error) {
	r, err := NewRaiser(ctx, store, index.AllPartitions())
	if err != nil {
		return standIn{}, err
	}
	r.guarding = false
	follower, err := index.NewFollower(ctx, store, nil)
	follower.Watch(index.Watch{Partitions: r.partitions, After: r.After(), See: r.See})
	return standIn{r, follower}, err
}

// stride is how many commits are read before what they hold is stored.
const stride = 50_000

func (s standIn) catchUp(ctx context.Context) error {
	settle := func() error {
		_, err := s.follower.Changes() // lets go of the trees that are over
		return errors.Join(err, s.Raise(ctx, s.follower.Position()))
	}
	var err error
	count := 0
	readErr := s.store.Read(ctx, journal.Stream, journal.AllTrees, s.follower.Position(), func(m journal.Message) bool {
		_, err = s.follower.Add(ctx, m)
		if count++; err == nil && count%stride == 0 {
			err = settle()
		}
		return err == nil
	})
	if err = errors.Join(readErr, err); err != nil {
		return fmt.Errorf("raise alerts: %w", err)
	}
	return settle()
}

const listenEvery = 500 * time.Millisecond

// noGuardAfter is how long the guard consumers may all be silent. It outlasts a restart.
var noGuardAfter = 10 * time.Second

// WatchGuards raises an alert whenever no guard consumer is alive, until ctx ends. It is for a worker that runs none.
func WatchGuards(ctx context.Context, store *journal.Store) {
	var said bool
	listen(ctx, store, func(silence time.Duration) (err error) {
		if said = said && silence >= noGuardAfter; silence >= noGuardAfter && !said {
			err = raiseNoGuard(ctx, &state{store: store})
			said = err == nil
		}
		return err
	})
}

// standBy raises a subscriber's alerts for it while no guard consumer is alive, and says that none is.
func standBy(ctx context.Context, store *journal.Store) {
	var s standIn
	listen(ctx, store, func(silence time.Duration) (err error) {
		if silence < 2*listenEvery {
			s = standIn{}
			return nil
		}
		if s.Raiser == nil {
			if s, err = newStandIn(ctx, store); err == nil {
				err = s.follower.LoadOpen(ctx)
			}
		}
		if err == nil {
			err = s.catchUp(ctx)
		}
		// Each program that opens a directory brings a guard consumer, so an idle one needs none.
		if err == nil && silence >= noGuardAfter && (!store.Embedded() || s.anyRunning()) {
			err = raiseNoGuard(ctx, &s.state)
		}
		if err != nil {
			s = standIn{}
		}
		return err
	})
}

func (s standIn) anyRunning() bool {
	for t := range s.follower.Followed() {
		for _, r := range t.State.Runs {
			if r.Worker != "" && !t.State.Imported {
				return true
			}
		}
	}
	return false
}

// listen calls tell, again and again, with how long no guard consumer has been
// heard. Time in which this process was frozen or cut off does not count.
func listen(ctx context.Context, store *journal.Store, tell func(silence time.Duration) error) {
	var heard atomic.Bool
	subscription, err := store.Conn.Subscribe(journal.GuardHeartbeat, func(*nats.Msg) { heard.Store(true) })
	if err != nil {
		return // the connection is closed
	}
	defer func() { _ = subscription.Unsubscribe() }() // fails only once the connection is closed
	for silence := time.Duration(0); journal.Pause(ctx, listenEvery) == nil; {
		if heard.Swap(false) {
			silence = 0
		} else if !store.Conn.IsConnected() {
			continue
		} else {
			silence += listenEvery
		}
		if err := tell(silence); err != nil && ctx.Err() == nil {
			store.Logger.Warn("No guard consumer is alive, and alerts could not be raised.", "error", err)
			_ = journal.Pause(ctx, noGuardAfter) // the loop sees that ctx has ended
		}
	}
}

// raiseNoGuard says it once, however many notice, until a guard consumer has been back.
func raiseNoGuard(ctx context.Context, s *state) error {
	const message = "No guard consumer is alive, so nothing stops a hung run or finds an orphan. Start reins serve."
	var raised bool
	err := s.update(ctx, func(b *batch) {
		if raised = !b.head.Unguarded; raised {
			b.head.Unguarded = true
			b.alerts = append(b.alerts, schemas.Alert{
				ID: newID(schemas.AlertNoGuard, b.now.String(), fmt.Sprint(s.headSeq)), Kind: schemas.AlertNoGuard, At: b.now, Count: 1, Message: message,
			})
		}
	})
	if err == nil && raised {
		s.store.Logger.Warn(message)
	}
	return err
}
