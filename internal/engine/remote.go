package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Remote is a run that a Host serves. Its steps have keys of the client's
// choosing, and it need not reach every recorded one. It is safe for concurrent use.
type Remote struct {
	host  *Host
	guest *guest
	key   journal.RunKey
	lent  *position // see Lend
}

// exclusive reports whether the client is a session, which has the run to itself.
func (rm *Remote) exclusive() bool { return rm.lent == nil && !rm.guest.shared }

// Key locates the run.
func (rm *Remote) Key() journal.RunKey { return rm.key }

// Close ends this use of the run. The run goes on.
func (rm *Remote) Close() {
	h := rm.host
	h.mu.Lock()
	defer h.mu.Unlock()
	rm.guest.users--
	rm.guest.heard = h.Store().Now()
}

// At returns another run of the same tree, for use until rm is closed.
func (rm *Remote) At(path string) *Remote {
	other := *rm
	other.key.Path = path
	return &other
}

// Kept returns the value of type T that this process keeps with a run while it serves it.
func Kept[T any](rm *Remote) *T {
	type key struct{ path string } // another type for each T
	value, _ := rm.guest.local.LoadOrStore(key{rm.key.Path}, new(T))
	return value.(*T)
}

// View calls read on the run, under its Writer's lock.
func (rm *Remote) View(read func(*replay.Run)) error {
	return (&session{tree: rm.guest.tree, key: rm.key}).view(read)
}

// Fetch returns one of the tree's payloads.
func (rm *Remote) Fetch(ctx context.Context, p schemas.Payload) ([]byte, error) {
	return journal.NewFetcher(rm.guest.tree).Fetch(ctx, p)
}

// Outcome reports how the run stands.
func (rm *Remote) Outcome(ctx context.Context) (Outcome, error) {
	return outcomeOf(ctx, rm.guest.tree, rm.key.Path, nil)
}

// do gives one operation a session of its own, at a key. If that parks, so does the run.
func (rm *Remote) do(ctx context.Context, key string, operation func(position) error) error {
	if p := rm.lent; p != nil {
		return operation(position{p.session, p.lane, p.key + "/" + key})
	}
	s := &session{engine: rm.host.engine, tree: rm.guest.tree, key: rm.key, remote: rm}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	defer s.cancel(nil)
	err := s.view(func(r *replay.Run) {
		s.know(r)
		// A key is a step's whole identity, so an equal call under another key is another step.
		s.script = script{resumed: true}
		if r.Era > 0 {
			s.script.earlier = newScript(r).earlier
		}
	})
	if err != nil {
		return err
	}
	l := s.rootLane()
	err = operation(position{s, l, l.prefix + key})
	if park := s.firstPark(); park != nil {
		args, parkErr := journal.Pack(s.tree, park.args)
		if parkErr == nil {
			parkErr = s.commit(func(tx *journal.TreeTx, r *replay.Run) {
				if r.Halt != nil {
					err = haltError(r.Halt)
					return
				}
				e := park.event
				e.On, e.Args = r.On(), args.Add(tx)
				tx.Add(&e)
				journal.AddChores(tx)
			})
		}
		if parkErr != nil {
			return parkErr
		}
	}
	return err
}

// stopped returns why the client can have no new step, or nil. A run that waits
// for an approval or a doubt may go on with other steps.
func (rm *Remote) stopped(r *replay.Run) error {
	switch {
	case r.Halt != nil:
		return haltError(r.Halt)
	case r.Finish != nil:
		return &StopError{Reason: r.Finish.Reason, Message: "The run has ended."}
	case rm.exclusive() && r.Claimant != rm.guest.worker:
		return ErrTakenOver
	case r.Status() == schemas.Parked && r.Park.Reason != schemas.NeedsApproval && r.Park.Reason != schemas.InDoubt:
		return &StopError{Reason: r.Park.Reason, Message: r.Park.Message, Parked: true}
	}
	return nil
}

// claim takes the run, unless the client has it or shares it with whoever does.
func (rm *Remote) claim(tx *journal.TreeTx) error {
	r := tx.State.Run(rm.key.Path)
	if r == nil {
		return ErrRemoved
	}
	if err := rm.stopped(r); err != nil && r.Halt == nil {
		return err
	}
	for a := range r.Lineage() {
		if a.Worker == "" && a.Halt == nil && (a == r || (!rm.exclusive() && a.Status() == schemas.Pending)) {
			tx.Add(&schemas.RunClaimed{On: a.On(), Worker: rm.guest.worker, Epoch: a.Epoch + 1})
		}
	}
	return nil
}

// Start claims the run, and counts it toward its tenant's day. What an earlier
// session had in flight is lost. A *StopError says that it has ended or is parked.
func (rm *Remote) Start(ctx context.Context) error {
	return rm.do(ctx, "", func(p position) error {
		err := p.engine.Store.CommitTree(p.tree, func(tx *journal.TreeTx) error {
			r := tx.State.Run(rm.key.Path)
			if r == nil || !rm.exclusive() || r.Finish != nil || r.Worker == rm.guest.worker {
				return nil
			}
			if r.Worker != "" {
				tx.Add(&schemas.RunReleased{On: r.On(), Orphaned: true})
			}
			journal.AddChores(tx)
			// The code of a run that diverged may have been put right.
			if parked := r.Status() == schemas.Parked; parked && (r.Park.Reason == schemas.Escalated || r.Park.Reason == schemas.CrashLoop) {
				return nil
			}
			if r.Finish == nil {
				tx.Add(&schemas.RunClaimed{On: r.On(), Worker: rm.guest.worker, Epoch: r.Epoch + 1})
			}
			return nil
		})
		if err == nil {
			err = errors.Join(rm.parkedError(), p.enforce())
		}
		if err == nil {
			err = p.countRun()
		}
		if err == nil {
			err = p.commit(func(*journal.TreeTx, *replay.Run) {})
		}
		if err == nil {
			err = p.stopError()
		}
		return err
	})
}

func (rm *Remote) parkedError() (err error) {
	viewErr := rm.View(func(r *replay.Run) {
		if r.Status() == schemas.Parked && r.Claimant != rm.guest.worker && rm.exclusive() {
			err = &StopError{Reason: r.Park.Reason, Message: r.Park.Message, Parked: true}
		}
	})
	return errors.Join(viewErr, err)
}

// Watch returns a context that ends when the client can have no new step. Its cause says why.
func (rm *Remote) Watch(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	_, stop := rm.guest.tree.When(func(t *replay.Tree) bool {
		err := ErrRemoved
		if r := t.Run(rm.key.Path); r != nil {
			err = rm.stopped(r)
		}
		if err != nil {
			cancel(err)
		}
		return err != nil
	})
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Await returns once ready reports true of the run, or ctx ends.
func (rm *Remote) Await(ctx context.Context, ready func(*replay.Run) bool) error {
	return rm.guest.tree.Await(ctx, func(t *replay.Tree) bool { return t.Run(rm.key.Path) == nil || ready(t.Run(rm.key.Path)) })
}

// AwaitPerson returns once none of the steps is waiting for an approval or in
// doubt. Meanwhile the run is parked, whenever it has nothing else in flight.
func (rm *Remote) AwaitPerson(ctx context.Context, keys ...string) error {
	return rm.do(context.WithoutCancel(ctx), "", func(p position) error {
		if rm.lent != nil {
			return p.parkOn(keys)
		}
		waiting := func(r *replay.Run) *schemas.RunParked {
			for _, key := range keys {
				if park := waitOf(r.Step(p.key + key)); park != nil {
					return park
				}
			}
			return nil
		}
		parkable := func(r *replay.Run) bool {
			return waiting(r) != nil && r.InFlight == 0 && r.Halt == nil && r.Status() != schemas.Parked
		}
		for {
			var over, park bool
			var stop error
			err := p.view(func(r *replay.Run) { over, park, stop = waiting(r) == nil, parkable(r), rm.stopped(r) })
			if err != nil || stop != nil || over {
				return errors.Join(err, stop)
			}
			if park {
				err = p.commit(func(tx *journal.TreeTx, r *replay.Run) {
					if parkable(r) {
						tx.Add(waiting(r))
						journal.AddChores(tx)
					}
				})
			}
			if err = errors.Join(err, context.Cause(ctx)); err != nil {
				return err
			}
			p.await(ctx, func(r *replay.Run) bool { return waiting(r) == nil }, nil)
		}
	})
}

func waitOf(s *replay.Step) *schemas.RunParked {
	if s == nil || (s.State != replay.Asking && s.State != replay.InDoubt) {
		return nil
	}
	park := &schemas.RunParked{On: s.Run.On(), Reason: schemas.InDoubt, Evidence: evidence(s.Number)}
	if park.Message = fmt.Sprintf("Nobody knows whether %s took effect.", s.Label()); s.State == replay.Asking {
		park.Reason, park.Message = schemas.NeedsApproval, guards.ApprovalMessage(s.Name, s.Ask.Request.Why)
	}
	return park
}

// Record stores a value or a user's message under a key, and returns what the log has there.
func (rm *Remote) Record(ctx context.Context, key string, kind schemas.Kind, name string, value []byte) (stored []byte, err error) {
	err = rm.do(ctx, key, func(p position) error {
		id := schemas.Call{Step: p.key, Kind: kind, Name: name}
		rec, err := p.recall(id, nil)
		if err == nil && rec == nil {
			if rec, _, err = p.store(schemas.ValueRecorded{Call: id}, value, nil); err == nil {
				stored = value
				return nil
			}
			if rival, _ := p.look(); rival != nil && rival.Call == id { // another request was first
				rec, err = rival, nil
			}
		}
		if err == nil {
			stored, err = p.fetch(rec.Output())
		}
		return err
	})
	return stored, err
}

// Spawn starts a child under a key, or finds the one that is there, and returns
// its path. It waits while the tree has no place for it. The error may be a *Refusal.
func (rm *Remote) Spawn(ctx context.Context, key string, spec Spec) (path string, err error) {
	if err := spec.validateChild(false); err != nil {
		return "", SpecError{fmt.Errorf("child %q: %w", schemas.Clip(spec.ID, 80), err)}
	}
	err = rm.do(ctx, key, func(p position) error {
		id := spec.childCall(p.key)
		rec, err := p.recall(id, secrets.MaskFields(spec.Input))
		if err == nil && rec == nil {
			rec, err = p.admit(p.ctx, p.proposeChild(id, &spec, &session{remote: rm}, true))
		}
		switch {
		case err != nil:
			return err
		case rec.Child == nil:
			return p.deliver(rec, nil, nil)
		}
		path = rec.child
		return nil
	})
	return path, err
}

// End records the run's outcome, unless it has one. A halt takes the place of the reason given.
func (rm *Remote) End(ctx context.Context, reason schemas.Reason, message string, output []byte) (Outcome, error) {
	ends := []schemas.Reason{schemas.Completed, schemas.Failed, schemas.Cancelled, schemas.AbortedByModel, schemas.ToolErrorUnrecoverable, schemas.ProviderError}
	if err := CheckSize(output); err != nil || !slices.Contains(ends, reason) {
		return Outcome{}, SpecError{errors.Join(err, fmt.Errorf("a client can end a run with an output that fits, and one of the reasons %v", ends))}
	}
	err := rm.do(ctx, "", func(p position) error {
		packed, err := journal.Pack(p.tree, output)
		if err != nil {
			return err
		}
		return p.commit(func(tx *journal.TreeTx, r *replay.Run) {
			if p.haltIfDue(tx, r, nil); r.Finish != nil {
				return
			}
			e := &schemas.RunFinished{On: r.On(), Reason: reason, Message: schemas.Clip(message, maxMessage), Output: packed.Add(tx)}
			if r.Halt != nil {
				e.Reason, e.Message = r.Halt.Reason, r.Halt.Message
			}
			tx.Add(e)
			for _, m := range slices.Collect(r.Family()) { // no client will end these
				if m.Finish == nil && m.Worker == rm.guest.worker && !modelInFlight(m) {
					tx.Add(&schemas.RunFinished{On: m.On(), Reason: m.Halt.Reason, Message: m.Halt.Message})
				}
			}
			journal.AddChores(tx)
		})
	})
	if err != nil && !errors.As(err, new(*StopError)) {
		return Outcome{}, err
	}
	return rm.Outcome(ctx)
}

// since returns the time from then until now, on the journal's clock.
func (rm *Remote) since(then time.Time) time.Duration { return rm.host.Store().Now().Sub(then) }
