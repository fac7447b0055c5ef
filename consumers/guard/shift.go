package guard

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
)

// shift is a consumer's work on one share of the partitions.
type shift struct {
	*Consumer
	share   []int
	raiser  *alerts.Raiser
	actions sync.WaitGroup
	places  chan struct{} // bounds the actions in progress

	mu       sync.Mutex
	follower *index.Follower
	fresh    map[*index.Tree]struct{} // changed since the last sweep
	acting   map[action]bool
	offered  map[journal.RunKey]time.Time
}

const (
	sweepEvery  = 50 * time.Millisecond  // the trees that changed
	patrolEvery = 500 * time.Millisecond // all live trees
	indexEvery  = 2 * time.Second
	lastIndex   = 2 * time.Second // for the index, on Stop
	maxActions  = 16
)

var errNewShare = errors.New("the share has changed")

func (c *Consumer) work(ctx context.Context, share, observed []int, stillOurs func() bool) error {
	follower, err := index.NewFollower(ctx, c.store, share)
	if err != nil {
		return err
	}
	raiser, err := alerts.NewRaiser(ctx, c.store, share)
	if err != nil {
		return err
	}
	s := &shift{
		Consumer: c, share: share, follower: follower, raiser: raiser, places: make(chan struct{}, maxActions),
		fresh: map[*index.Tree]struct{}{}, acting: map[action]bool{}, offered: map[journal.RunKey]time.Time{},
	}
	s.watch(observed)
	if err := follower.LoadOpen(ctx); err != nil {
		return err
	}
	c.store.Logger.Debug("The guard consumer has a new share.", "partitions", share)
	c.failing.Store(false)
	c.joined = math.MaxUint64
	c.current.Store(s)
	defer c.current.Store(nil)
	defer s.actions.Wait()
	tasks, taskCtx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return s.follow(taskCtx) })
	tasks.Go(func() error { return s.keepIndex(taskCtx) })
	tasks.Go(func() error { return s.keepAlerts(taskCtx) })
	tasks.Go(func() error { return every(taskCtx, sweepEvery, func() error { s.sweep(taskCtx); return nil }) })
	tasks.Go(func() error { return s.watchWorkers(taskCtx) })
	tasks.Go(func() error { return every(taskCtx, ledgersEvery, func() error { return s.tendLedgers(taskCtx) }) })
	tasks.Go(func() error {
		return every(taskCtx, patrolEvery, func() error {
			if s.patrol(taskCtx); !stillOurs() {
				return errNewShare
			}
			return nil
		})
	})
	if err = tasks.Wait(); ctx.Err() != nil && errors.Is(err, context.Canceled) {
		s.finishIndex()
	}
	if errors.Is(err, errNewShare) {
		return nil
	}
	return err
}

// every calls do at once, and again after each pause, until it fails or ctx ends.
func every(ctx context.Context, pause time.Duration, do func() error) error {
	for {
		if err := do(); err != nil {
			return err
		}
		if err := journal.Pause(ctx, pause); err != nil {
			return err
		}
	}
}

func (s *shift) follow(ctx context.Context) error {
	s.mu.Lock()
	position := s.follower.Position()
	s.mu.Unlock()
	var err error
	followErr := s.store.FollowTrees(ctx, s.follower.Partitions(), position, func(m journal.Message) bool {
		err = s.add(ctx, m)
		return err == nil
	})
	return errors.Join(followErr, err)
}

func (s *shift) add(ctx context.Context, m journal.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.follower.Add(ctx, m)
	if t != nil {
		s.fresh[t] = struct{}{}
	}
	return err
}

func (s *shift) keepIndex(ctx context.Context) error {
	requests := make(chan *nats.Msg, 64)
	subscription, err := s.store.Conn.ChanSubscribe(index.FlushSubject, requests)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }() // fails only once the connection is closed
	for {
		var request *nats.Msg
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(indexEvery):
		case request = <-requests:
		}
		// A write that Stop cut short would leave the cursor unknown.
		writeCtx, cancel := context.WithTimeout(s.store.Context(), indexTimeout)
		err := s.storeIndex(writeCtx)
		if cancel(); err != nil {
			return err
		}
		if request != nil {
			_ = request.Respond(nil) // the reader does not depend on it
		}
	}
}

const indexTimeout = 10 * time.Second

func (s *shift) storeIndex(ctx context.Context) error {
	s.mu.Lock()
	update, err := s.follower.Changes()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.follower.Store(ctx, update)
}

// finishIndex spares the next reader some catching up. If it fails, nothing is lost.
func (s *shift) finishIndex() {
	if !s.store.Conn.IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(s.store.Context(), lastIndex)
	defer cancel()
	if len(s.share) == journal.Partitions {
		readCtx, cancelRead := context.WithTimeout(ctx, lastIndex/2)
		defer cancelRead()
		_ = s.store.Read(readCtx, journal.Stream, journal.AllTrees, s.follower.Position(), func(m journal.Message) bool {
			return s.add(readCtx, m) == nil
		})
	}
	_ = s.raise(ctx)
	_ = s.storeIndex(ctx)
}
