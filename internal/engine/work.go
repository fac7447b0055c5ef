package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// agentGrace is how long an agent's function has to return once its context has ended.
const agentGrace = 5 * time.Second

// work runs the agent under the session's claim, and records how it ends.
func (s *session) work(ctx context.Context, agent Func) (Outcome, error) {
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	defer s.cancel(errRunOver)
	defer context.AfterFunc(s.engine.ctx, func() { s.cancel(journal.ErrClosed) })()

	done := make(chan returned, 1)
	spawn(func() ([]byte, error) {
		if err := errors.Join(s.enforce(), s.countRun()); err != nil {
			return nil, err
		}
		return agent(withLane(s.ctx, s.rootLane()))
	}, func(data []byte, err error) { done <- returned{data, err} })
	got := s.supervise(done)

	interrupted := context.Cause(s.ctx)
	s.cancel(errRunOver) // for steps in goroutines that the agent did not wait for
	select {
	case <-s.whenIdle():
	case <-time.After(agentGrace):
	}
	s.mu.Lock()
	failure, cutShort := s.failure, s.cutShort
	s.mu.Unlock()
	switch {
	case failure != nil:
		return Outcome{}, failure
	case s.dry:
		return s.concludeDry(got)
	case interrupted == nil && cutShort && s.draining():
		interrupted = errHandedOver
	}
	return s.conclude(got, interrupted)
}

func (s *session) draining() bool {
	select {
	case <-s.drain:
		return true
	default:
		return false
	}
}

// supervise ends the agent's context when the run is halted, taken over or out
// of time, and returns what the agent returned.
func (s *session) supervise(done <-chan returned) returned {
	store := s.engine.Store
	stopped, stop := s.tree.When(func(t *replay.Tree) bool {
		switch {
		case s.dry:
			return false
		case t.Run(s.key.Path) != nil && t.Run(s.key.Path).Halt != nil:
			s.cancel(haltError(t.Run(s.key.Path).Halt))
		case s.fenced(t):
			s.cancel(ErrTakenOver)
		default:
			return false
		}
		return true
	})
	defer stop()
	for s.ctx.Err() == nil {
		fleetChanged, left := store.FleetChanged(), time.Duration(schemas.Unlimited)
		if !s.engine.Unguarded && !s.dry {
			// An error in either call ends the session's context.
			_ = s.enforce()
			_ = s.view(func(r *replay.Run) { left = r.TimeLeft(store.Fleet(), store.Now()) })
		}
		timer, cancel := store.Clock.WithTimeout(s.ctx, min(max(left, time.Millisecond), 24*time.Hour))
		select {
		case got := <-done:
			cancel()
			return got
		case <-stopped:
			_ = s.view(func(*replay.Run) {}) // the log may be damaged
		case <-timer.Done():
		case <-fleetChanged:
		}
		cancel()
	}
	select {
	case got := <-done:
		return got
	case <-time.After(agentGrace):
		return returned{err: context.Cause(s.ctx)}
	}
}

// conclude records how the session ends. interrupted is why its context ended
// before the agent returned, if it did.
func (s *session) conclude(got returned, interrupted error) (Outcome, error) {
	if s.sameDivergence() {
		return s.outcome(nil)
	}
	if err := CheckSize(got.data); err != nil {
		got = returned{err: fmt.Errorf("the agent's output cannot be stored: %w", err)}
	}
	park := s.firstPark()
	output, err := journal.Pack(s.tree, got.data)
	if err != nil {
		return Outcome{}, err
	}
	var parkArgs journal.Packed
	if park != nil {
		if parkArgs, err = journal.Pack(s.tree, park.args); err != nil {
			return Outcome{}, err
		}
	}
	var released, more bool
	wrapUpDue := s.hooks.WrapUp != nil
	for again := true; again && err == nil; {
		err = s.commit(func(tx *journal.TreeTx, r *replay.Run) {
			s.haltIfDue(tx, r, interrupted)
			if again = r.Halt != nil && wrapUpDue; again {
				return
			}
			switch released = false; {
			case r.Halt != nil:
				tx.Add(&schemas.RunFinished{On: r.On(), Reason: r.Halt.Reason, Message: r.Halt.Message, Output: output.Add(tx)})
			case interrupted != nil:
				released = true
				tx.Add(&schemas.RunReleased{On: r.On()})
			case park != nil:
				e := park.event
				e.On, e.Args = r.On(), parkArgs.Add(tx)
				tx.Add(&e)
			default:
				s.addFinish(tx, r, got.err, output)
			}
			more = s.parent == nil && journal.AddChores(tx)
		})
		if again && err == nil {
			wrapUpDue, err = false, s.wrapUp()
		}
	}
	return s.report(got.data, released, more, interrupted, err)
}

func (s *session) report(output []byte, released, more bool, interrupted, err error) (Outcome, error) {
	if err != nil {
		// Someone else may have ended the run, which is an outcome all the same.
		if out, viewErr := s.outcome(nil); viewErr == nil && out.Summary.Status == schemas.Finished {
			return out, nil
		}
		if !errors.As(err, new(*StopError)) && !errors.Is(err, errRunOver) && !errors.Is(err, interrupted) {
			return Outcome{}, err
		}
		return Outcome{}, ErrTakenOver
	}
	if more {
		if err := s.engine.Store.Tidy(s.tree, ""); err != nil {
			return Outcome{}, err
		}
	}
	if released {
		return Outcome{}, interrupted
	}
	return s.outcome(output)
}

func (s *session) haltIfDue(tx *journal.TreeTx, r *replay.Run, interrupted error) {
	if target, v := r.Overdue(s.engine.Store.Fleet(), tx.Now); target != nil && !s.engine.Unguarded {
		tx.Add(target.HaltEvent(v))
	}
	if r.Halt == nil && interrupted != nil && s.parent != nil && s.parent.ctx.Err() == nil && !s.draining() && s.engine.ctx.Err() == nil {
		// The parent ended this child's context and goes on, so the child must have an outcome.
		tx.Add(r.HaltEvent(cancelledByParent))
	}
}

// firstPark returns the reason to park that a person should see first, or nil.
func (s *session) firstPark() *park {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.parks) == 0 {
		return nil
	}
	i := slices.IndexFunc(s.parks, func(p park) bool { return p.event.Reason == schemas.Diverged })
	return new(s.parks[max(i, 0)])
}

// sameDivergence reports whether a session that was tried on a diverged run
// diverged again before it wrote anything.
func (s *session) sameDivergence() (same bool) {
	park := s.firstPark()
	_ = s.view(func(r *replay.Run) { // conclude meets any error next
		same = r.Epoch < s.epoch && r.Status() == schemas.Parked &&
			((park != nil && park.event.Reason == schemas.Diverged) || (park == nil && s.leftOut(r) != nil))
	})
	return same
}

// leftOut returns an event that parks the run if its function has returned short of a recorded step.
func (s *session) leftOut(r *replay.Run) *schemas.RunParked {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := s.script.unreached(func(step *scripted) bool { return step.needed })
	if key == "" {
		return nil
	}
	return &schemas.RunParked{
		On: r.On(), Reason: schemas.Diverged, Evidence: evidence(r.Step(key).Number), Divergence: &schemas.Divergence{Recorded: key},
		Message: fmt.Sprintf("The code no longer matches the recorded %s: it now returns before that.", r.Step(key).Label()),
	}
}

func (s *session) addFinish(tx *journal.TreeTx, r *replay.Run, err error, output journal.Packed) {
	if park := s.leftOut(r); park != nil {
		if err != nil {
			park.Message += " It returned the error: " + firstLine(err)
		}
		tx.Add(park)
		return
	}
	e := s.finish(err)
	e.On, e.Output = r.On(), output.Add(tx)
	tx.Add(&e)
}

// finish gives the reason for what an agent that nothing stopped has returned.
func (s *session) finish(err error) schemas.RunFinished {
	if err == nil {
		return schemas.RunFinished{Reason: schemas.Completed}
	}
	e := schemas.RunFinished{Reason: schemas.Failed, Message: schemas.Clip("The agent failed: "+err.Error(), 4*maxMessage)}
	if failed, ok := errors.AsType[*StepError](err); ok && failed.run == s {
		e.Step, e.Reason, e.Message = failed.key, schemas.ToolErrorUnrecoverable, "A tool's error ended the run: "+firstLine(err)
		if failed.model {
			e.Reason, e.Message = schemas.ProviderError, "A model call's error ended the run: "+firstLine(err)
		}
	}
	if stop, ok := errors.AsType[*StopError](err); ok && !stop.Parked {
		e.Reason, e.Message = stop.Reason, schemas.Clip(stop.Message, maxMessage) // a child's outcome, passed on
	}
	return e
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return schemas.Clip(line, maxMessage)
}
