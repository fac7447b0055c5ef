package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Run starts a root run, or carries on with it, and returns when it has ended
// or parked. If a live worker has the run, Run waits for that one.
func (e *Engine) Run(ctx context.Context, spec Spec, agent Func) (out Outcome, err error) {
	defer func() { err = inRun(spec.ID, err) }()
	key, start, err := e.root(&spec, false)
	if err != nil {
		return out, err
	}
	s := &session{engine: e, key: journal.RunKey{TreeKey: key}, hooks: spec.Hooks}
	letGo, err := e.hold(ctx, s.key)
	if err != nil {
		return out, err
	}
	defer letGo()
	if s.tree, err = e.Store.Tree(key); err != nil {
		return out, err
	}
	defer s.tree.Release()
	created, err := e.create(ctx, s.tree, start, nil, s.claim)
	if err != nil {
		return out, err
	}
	if created {
		return s.work(ctx, agent)
	}
	return s.resume(ctx, agent)
}

func inRun(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("run %q: %w", schemas.Clip(id, 80), err)
}

// create stores a tree's first event, unless it has one. A new run, the usual
// case, costs no read: the commit's guard finds out if the id is taken.
func (e *Engine) create(ctx context.Context, w *journal.TreeWriter, start schemas.RunStarted, input []byte,
	then func(*journal.TreeTx, *replay.Run),
) (created bool, err error) {
	if err := errors.Join(context.Cause(ctx), context.Cause(e.ctx), e.Store.Controls().View(func(*replay.Controls) {})); err != nil {
		return false, err
	}
	if w.Seq() != 0 {
		if err := w.Sync(ctx); err != nil {
			return false, err
		}
	}
	packed, err := journal.Pack(w, input)
	if err != nil {
		return false, err
	}
	err = w.Commit(func(tx *journal.TreeTx) error {
		t := tx.State
		switch created = t.Root == nil; {
		case t.Removed != nil:
			return ErrRemoved
		case t.Imported:
			return errors.New("the id belongs to an imported run, which cannot be run")
		case created:
			first := start
			first.Input = packed.Add(tx)
			if tx.Add(&first); then != nil {
				then(tx, t.Root)
			}
		case start.Submitted && t.Root.Start.Digest != start.Digest:
			return errors.New("the id is taken by a run with another agent or input")
		}
		return nil
	})
	return created, err
}

// Submit stores a root run for any worker that declares its agent. Submitting
// the same id, agent and input again does nothing.
func (e *Engine) Submit(ctx context.Context, spec Spec) (err error) {
	defer func() { err = inRun(spec.ID, err) }()
	key, start, err := e.root(&spec, true)
	if err = errors.Join(err, CheckText("the agent's name", spec.Agent, MaxName, true)); err != nil {
		return err
	}
	w, err := e.Store.Tree(key)
	if err != nil {
		return err
	}
	defer w.Release()
	if _, err = e.create(ctx, w, start, spec.Input, nil); err == nil {
		e.Store.Offer(journal.RunKey{TreeKey: key}, spec.Agent, spec.Version)
	}
	return err
}

// turn is what a look at a recorded run tells a session to do.
type turn int

const (
	turnWork   turn = iota // it has the run
	turnReport             // the run has ended or is parked
	turnWait               // another worker has it, or there is no place for a child
)

// resume claims a recorded run and works on it, or reports its outcome.
func (s *session) resume(ctx context.Context, agent Func) (Outcome, error) {
	var gone claimant // the claim whose worker is known to have dropped the run
	for {
		next, owner, err := s.tryClaim(gone)
		switch {
		case err != nil:
			return Outcome{}, err
		case next == turnWork:
			return s.work(ctx, agent)
		case next == turnReport:
			return s.outcome(nil)
		}
		if gone, err = s.outlast(ctx, owner); err != nil {
			return Outcome{}, err
		}
	}
}

type claimant struct {
	worker string
	epoch  int
}

func (s *session) tryClaim(gone claimant) (next turn, owner claimant, err error) {
	store := s.engine.Store
	err = store.CommitTree(s.tree, func(tx *journal.TreeTx) error {
		r := tx.State.Run(s.key.Path)
		if r == nil {
			return ErrRemoved
		}
		if s.parent != nil && s.parent.fenced(tx.State) {
			return ErrTakenOver
		}
		if r.Status() == schemas.Parked {
			journal.AddChores(tx) // an approval may have expired
		}
		// An inline child belongs to whoever has its parent. And this process holds
		// the run for one session alone, so an earlier claim of its own is dead.
		if owner = (claimant{r.Worker, r.Epoch}); r.Worker != "" && (owner == gone || s.parent != nil || r.Worker == s.engine.Worker) {
			tx.Add(&schemas.RunReleased{On: r.On(), Orphaned: true})
		}
		if r.Status() == schemas.Pending && r.Crashes >= replay.MaxCrashes {
			tx.Add(r.CrashLoop())
			journal.AddChores(tx)
		}
		switch status := r.Status(); {
		case status == schemas.Parked && r.Park.Reason == schemas.Diverged && !s.offered:
			// The code may have been put right. The claim waits for the first new event,
			// so that meeting the same difference again writes nothing.
			next = turnWork
			s.begin(r)
		case status == schemas.Finished || status == schemas.Parked:
			next = turnReport
		case r.Worker != "" || (r.Halt == nil && !r.HasPlace(store.Fleet())):
			next = turnWait
		default:
			next = turnWork
			s.claim(tx, r)
		}
		return nil
	})
	return next, owner, err
}

// outlast waits until the run is no longer owner's, or owner has dropped it:
// then it returns owner.
func (s *session) outlast(ctx context.Context, owner claimant) (claimant, error) {
	store := s.engine.Store
	changed, stop := s.tree.When(func(t *replay.Tree) bool {
		r := t.Run(s.key.Path)
		if r == nil || r.Worker != owner.worker || r.Epoch != owner.epoch {
			return true
		}
		return r.Worker == "" && (r.Halt != nil || r.HasPlace(store.Fleet()))
	})
	defer stop()
	for heard := time.Now(); ; {
		if owner.worker != "" {
			dropped, err := store.Ping(ctx, owner.worker, []journal.RunKey{s.key})
			if len(dropped) > 0 || errors.Is(err, journal.ErrNoWorker) || (err != nil && time.Since(heard) > journal.Silence) {
				return owner, context.Cause(ctx)
			}
			if err == nil {
				heard = time.Now()
			}
		}
		select {
		case <-changed:
			return claimant{}, nil
		case <-time.After(time.Second):
			if owner.worker == "" {
				return claimant{}, nil // the fleet's limits may have changed
			}
		case <-ctx.Done():
			return claimant{}, context.Cause(ctx)
		case <-s.engine.ctx.Done():
			return claimant{}, journal.ErrClosed
		}
	}
}
