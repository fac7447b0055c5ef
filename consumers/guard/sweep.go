package guard

import (
	"context"
	"errors"
	"time"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func (s *shift) sweep(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for t := range s.fresh {
		s.inspect(ctx, t)
	}
	clear(s.fresh)
}

func (s *shift) patrol(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for run, at := range s.offered {
		if time.Since(at) > s.offerEvery() {
			delete(s.offered, run)
		}
	}
	for _, t := range s.follower.Trees {
		s.inspect(ctx, t)
	}
}

// offerEvery keeps a long queue of runs to about 5,000 offers a second.
func (s *shift) offerEvery() time.Duration {
	return max(patrolEvery/2, time.Duration(len(s.offered))*time.Second/5000)
}

// inspect acts on what is due in a tree. The caller holds the lock.
func (s *shift) inspect(ctx context.Context, t *index.Tree) {
	if t.Err != nil || t.State.Over() {
		return
	}
	fleet, now := s.store.Fleet(), s.store.Now()
	if len(t.State.Halts(fleet, now)) > 0 || len(t.State.Chores(now)) > 0 {
		s.act(ctx, action{"tidy", journal.RunKey{TreeKey: t.Key}}, func(w *journal.TreeWriter) error { return s.tidy(ctx, w) })
		return
	}
	for _, r := range t.State.Runs {
		run := journal.RunKey{TreeKey: t.Key, Path: r.Path}
		if r.JudgeDue() {
			s.requestScore(ctx, run)
		}
		if r.Claimable(fleet) && s.offered[run].IsZero() {
			s.offered[run] = time.Now()
			s.store.Offer(run, r.Start.Agent, r.Start.Version)
		}
	}
}

// action names a piece of work, so that it is not begun again while it is in progress.
type action struct {
	what string
	run  journal.RunKey
}

// act calls do, in the background, on a Writer that has read its tree to the
// end: the follower's own view may lag. The caller holds the lock.
func (s *shift) act(ctx context.Context, a action, do func(*journal.TreeWriter) error) {
	if s.acting[a] {
		return
	}
	s.acting[a] = true
	s.actions.Go(func() {
		s.places <- struct{}{}
		err := s.store.WithTree(ctx, a.run.TreeKey, do)
		<-s.places
		if err != nil && ctx.Err() == nil && !errors.Is(err, journal.ErrClosed) {
			s.store.Logger.Warn("The guard consumer will try again.", "action", a.what, "tree", a.run.Tree, "error", err)
			_ = journal.Pause(ctx, 10*afterError)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.acting, a)
	})
}

// tidy sends halts as signals, since the tree that most needs one would win every race.
func (s *shift) tidy(ctx context.Context, w *journal.TreeWriter) error {
	var halts []*schemas.RunHalted
	if err := w.View(func(t *replay.Tree) { halts = t.Halts(s.store.Fleet(), s.store.Now()) }); err != nil {
		return err
	}
	for _, halt := range halts {
		halt.By = Name
		if err := w.Signal(ctx, halt); err != nil {
			return err
		}
	}
	return s.store.Tidy(w, Name)
}
