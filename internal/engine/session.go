package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// session is one worker's turn at one run.
type session struct {
	engine   *Engine
	tree     *journal.TreeWriter
	key      journal.RunKey
	parent   *session // of an inline child
	hooks    Hooks
	offered  bool            // a Worker took it up, rather than a call of Run
	drain    <-chan struct{} // closed when no further step should start
	dry      bool            // replay only: write nothing, run nothing
	recorded recordedEnding  // for a dry session
	remote   *Remote         // set if the session is one operation of a client elsewhere

	// Set by begin.
	id, tenant string
	born       time.Time // of the tree
	policy     *schemas.Policy
	epoch      int // that it has claimed, or will claim with its first event
	era        int
	fetcher    *journal.Fetcher

	ctx    context.Context // the agent's; it ends when no step may go on
	cancel context.CancelCauseFunc

	mu       sync.Mutex
	lanes    map[string]*lane
	parks    []park
	notices  []notice
	script   script
	grants   []*schemas.LeaseTaken // for the next commit
	busy     int                   // positions in progress
	idle     chan struct{}         // closed when busy is back at zero, if anyone waits
	failure  error                 // the journal's, which ends the session with nothing recorded
	cutShort bool                  // a position was left undone, for another session
}

// begin notes what the session needs of the run, as it stands before the claim.
func (s *session) begin(r *replay.Run) {
	s.know(r)
	s.script = newScript(r)
}

func (s *session) know(r *replay.Run) {
	t := r.Tree
	s.id, s.tenant, s.born, s.policy, s.epoch, s.era = r.ID(), t.Tenant, t.Root.Started, t.Policy, r.Epoch+1, r.Era
	s.fetcher = journal.NewFetcher(s.tree)
}

func (s *session) claim(tx *journal.TreeTx, r *replay.Run) {
	s.begin(r)
	s.addClaim(tx)
}

// addClaim adds the claims that the session and its parents have put off.
func (s *session) addClaim(tx *journal.TreeTx) {
	if s.remote != nil {
		return
	}
	if s.parent != nil {
		s.parent.addClaim(tx)
	}
	if r := tx.State.Run(s.key.Path); r.Epoch < s.epoch {
		claim := &schemas.RunClaimed{On: r.On(), Worker: s.engine.Worker, Epoch: s.epoch}
		if s.hooks.Allowance != nil && r.Parent == nil {
			// A submitted run whose budget is too small for it has no wrap-up.
			claim.WrapUp, _ = fitAllowance(*s.hooks.Allowance, r.Limits)
		}
		tx.Add(claim)
	}
}

// fenced reports whether the run, or the parent in whose function it runs, is no longer the session's.
func (s *session) fenced(t *replay.Tree) bool {
	r := t.Run(s.key.Path)
	if r == nil || s.dry {
		return r == nil
	}
	if r.Finish != nil || r.Epoch > s.epoch || (r.Epoch == s.epoch && r.Worker != s.engine.Worker) {
		return true
	}
	return s.parent != nil && s.parent.fenced(t)
}

// view calls read on the run as far as it is known.
func (s *session) view(read func(*replay.Run)) error {
	removed := false
	err := s.tree.View(func(t *replay.Tree) {
		if r := t.Run(s.key.Path); r != nil {
			read(r)
		} else {
			removed = true
		}
	})
	if removed {
		return s.fail(ErrRemoved)
	}
	return s.fail(err)
}

// commit stores what decide adds, as long as the session has the run.
func (s *session) commit(decide func(*journal.TreeTx, *replay.Run)) error {
	if s.dry {
		return s.endOfRecording()
	}
	var grants []*schemas.LeaseTaken
	err := s.engine.Store.CommitTree(s.tree, func(tx *journal.TreeTx) error {
		if s.remote != nil {
			if err := s.remote.claim(tx); err != nil {
				return err
			}
		} else if s.fenced(tx.State) {
			return ErrTakenOver
		}
		s.addClaim(tx)
		// A grant stays until it is stored, or a lane that came first would ask for another.
		s.mu.Lock()
		grants = slices.Clone(s.grants)
		s.mu.Unlock()
		for _, granted := range grants {
			journal.Take(tx, granted)
		}
		decide(tx, tx.State.Run(s.key.Path))
		return nil
	})
	s.mu.Lock()
	s.grants = slices.DeleteFunc(s.grants, func(g *schemas.LeaseTaken) bool { return slices.Contains(grants, g) })
	s.mu.Unlock()
	if errors.Is(err, ErrTakenOver) {
		s.cancel(ErrTakenOver)
		return s.stopError()
	}
	return s.fail(err)
}

// fail ends the session on an error of the journal. Nothing more is tried, so
// the run is left for a later claim.
func (s *session) fail(err error) error {
	if err != nil {
		s.mu.Lock()
		if s.failure == nil {
			s.failure = err
		}
		s.mu.Unlock()
		if s.cancel != nil {
			s.cancel(err)
		}
	}
	return err
}

func haltError(halt *schemas.RunHalted) error {
	return &StopError{Reason: halt.Reason, Message: halt.Message}
}

// stopError returns why nothing new may start in the session, or nil.
func (s *session) stopError() error {
	var halt *schemas.RunHalted
	if err := s.view(func(r *replay.Run) { halt = r.Halt }); err != nil {
		return err
	}
	if halt != nil {
		return haltError(halt)
	}
	err := context.Cause(s.ctx)
	select {
	case <-s.drain:
		err = errHandedOver
	default:
	}
	if err != nil {
		s.mu.Lock()
		s.cutShort = true
		s.mu.Unlock()
	}
	return err
}

// waitContext returns a context for a wait between steps. It ends with ctx, with
// the session, and when the worker drains.
func (s *session) waitContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-s.ctx.Done():
		case <-s.drain:
		case <-ctx.Done():
		}
		cancel()
	}()
	return ctx, cancel
}

// sleepUntil waits on the journal's clock, and returns an error only if the session must stop.
func (s *session) sleepUntil(ctx context.Context, until time.Time) error {
	clock := s.engine.Store.Clock
	if d := until.Sub(clock.Now()); d > 0 && !s.dry {
		ctx, cancel := s.waitContext(ctx)
		defer cancel()
		if clock.Sleep(ctx, d) != nil {
			return s.stopError()
		}
	}
	return nil
}

// recheck bounds a wait for something that no commit announces, such as midnight.
const recheck = time.Second

// await returns when it is worth asking the guards again.
func (s *session) await(ctx context.Context, ready func(*replay.Run) bool, or <-chan struct{}) {
	fired, stop := s.tree.When(func(t *replay.Tree) bool {
		r := t.Run(s.key.Path)
		return r == nil || r.Halt != nil || ready(r)
	})
	defer stop()
	timer := time.NewTimer(recheck)
	defer timer.Stop()
	select {
	case <-fired:
	case <-or:
	case <-timer.C:
	case <-ctx.Done():
	case <-s.ctx.Done():
	case <-s.drain:
	}
}

// enforce halts the run, or an ancestor, if a guard's verdict is due.
func (s *session) enforce() error {
	store := s.engine.Store
	var due bool
	err := s.view(func(r *replay.Run) {
		target, _ := r.Overdue(store.Fleet(), store.Now())
		due = target != nil
	})
	if err != nil || !due || s.engine.Unguarded || s.dry {
		return err
	}
	return s.commit(func(tx *journal.TreeTx, r *replay.Run) {
		if target, v := r.Overdue(store.Fleet(), tx.Now); target != nil {
			tx.Add(target.HaltEvent(v))
		}
	})
}

// idempotencyKey is the same for every attempt at a step, in every session. The
// tree's time of birth keeps an id that is reused in a new journal apart.
func (s *session) idempotencyKey(origin string) string {
	text := fmt.Sprintf("%q %q %q %d", s.tenant, s.id, origin, s.born.UnixMicro())
	return schemas.Digest([]byte(text))[:32]
}
