// Package operator holds what people do to runs and to the fleet, for the Go
// API and the CLI alike. Every change is journaled with the name of who made it.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Operator acts on a journal in one person's name.
type Operator struct {
	Store *journal.Store
	// Name is recorded with each action. It defaults to the user that the process runs as.
	Name string
	// Tenant, if set, is the only one whose runs are meant.
	Tenant string
}

const maxNote = 4 << 10

// By returns the name that actions are journaled under.
func (o Operator) By() string {
	if o.Name != "" {
		return schemas.Clip(o.Name, engine.MaxName)
	}
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return cmp.Or(os.Getenv("USER"), "unknown")
}

// target is a run that has been found, and its tree's Writer.
type target struct {
	*journal.TreeWriter
	key journal.RunKey
}

// run returns the target's run in t, or why it cannot be acted on.
func (tg target) run(t *replay.Tree) (*replay.Run, error) {
	if t.Removed != nil {
		return nil, engine.ErrRemoved
	}
	if r := t.Run(tg.key.Path); r != nil {
		return r, nil
	}
	return nil, journal.ErrNoRun
}

func (tg target) view(read func(*replay.Run) error) (err error) {
	viewErr := tg.View(func(t *replay.Tree) {
		var r *replay.Run
		if r, err = tg.run(t); err == nil {
			err = read(r)
		}
	})
	return errors.Join(viewErr, err)
}

// onRun finds a run and calls do. It names the verb and the run in any error.
func (o Operator) onRun(ctx context.Context, verb, id string, do func(target) error) error {
	key, err := o.Store.Locate(ctx, o.Tenant, id)
	if err != nil {
		return err
	}
	err = o.Store.WithTree(ctx, key.TreeKey, func(w *journal.TreeWriter) error { return do(target{w, key}) })
	if err != nil {
		return fmt.Errorf("%s run %q: %w", verb, id, err)
	}
	return nil
}

// offer tells workers of the runs that an action has made claimable, sooner than the guard consumer would.
func (o Operator) offer(tg target) error {
	return tg.View(func(t *replay.Tree) {
		for _, r := range t.Runs {
			if r.Claimable(o.Store.Fleet()) {
				o.Store.Offer(journal.RunKey{TreeKey: tg.key.TreeKey, Path: r.Path}, r.Start.Agent, r.Start.Version)
			}
		}
	})
}

// Summary returns a run at a glance, read from its log.
func (o Operator) Summary(ctx context.Context, id string) (s schemas.Summary, err error) {
	err = o.onRun(ctx, "read", id, func(tg target) error {
		err := tg.view(func(r *replay.Run) error {
			s = r.Summary()
			return nil
		})
		if errors.Is(err, engine.ErrRemoved) {
			return tg.View(func(t *replay.Tree) { s = t.RemovedSummary(id) })
		}
		return err
	})
	return s, err
}

// ErrEnded means that a run had ended before it could be cancelled.
var ErrEnded = errors.New("it has already ended")

// Cancel stops a run and its descendants. When it returns, no further step will be admitted.
func (o Operator) Cancel(ctx context.Context, id, note string) error {
	if err := engine.CheckText("the note", note, maxNote, false); err != nil {
		return err
	}
	message := "Cancelled by " + o.By() + "."
	if note != "" {
		message = "Cancelled by " + o.By() + ": " + note
	}
	return o.onRun(ctx, "cancel", id, func(tg target) error {
		for sent := false; ; sent = true { // again only if a resume crossed the signal
			var halt *schemas.RunHalted
			err := tg.view(func(r *replay.Run) error {
				switch {
				case r.Finish != nil && (!sent || !r.Cancelled):
					return fmt.Errorf("%w (%s)", ErrEnded, r.Finish.Reason)
				case r.Tree.Imported:
					return errors.New("it is being imported")
				case !r.Cancelled:
					halt = r.HaltEvent(guards.Verdict{Reason: schemas.Cancelled, Message: message})
					halt.By = o.By()
				}
				return nil
			})
			if err != nil {
				return err
			}
			if halt == nil {
				return o.Store.Tidy(tg.TreeWriter, o.By()) // ends the runs that have no worker
			}
			if err := tg.Signal(ctx, halt); err != nil {
				return err
			}
		}
	})
}

// Resumption says how a run is to go on.
type Resumption struct {
	// Limits replace the run's own, where they are set. What was spent still counts.
	Limits schemas.Limits
	// AcceptDivergence goes on with the code as it now is. No finished effect is repeated.
	AcceptDivergence bool
}

// Resume lets a halted or parked run go on, or changes the limits of a live one.
func (o Operator) Resume(ctx context.Context, id string, how Resumption) error {
	if err := how.Limits.Validate(); err != nil {
		return err
	}
	return o.onRun(ctx, "resume", id, func(tg target) error {
		if err := o.Store.Tidy(tg.TreeWriter, o.By()); err != nil {
			return err
		}
		err := tg.Commit(func(tx *journal.TreeTx) error {
			r, err := tg.run(tx.State)
			if err == nil {
				err = checkResumable(r, how)
			}
			if err != nil {
				return err
			}
			halt := r.Halt
			tx.Add(&schemas.RunResumed{On: r.On(), By: o.By(), Limits: how.Limits, AcceptDivergence: how.AcceptDivergence})
			return o.checkRoom(tx, r, halt)
		})
		if err != nil {
			return err
		}
		return o.offer(tg)
	})
}

func checkResumable(r *replay.Run, how Resumption) error {
	if err := r.CanResume(); err != nil {
		return err
	}
	var diverged bool
	for m := range r.Family() {
		diverged = diverged || (m.Finish == nil && m.Park != nil && m.Park.Divergence != nil)
	}
	switch reason, _ := r.Why(); {
	case how.AcceptDivergence && !diverged:
		return errors.New("it has no divergence to accept")
	case how != Resumption{}:
	case reason == schemas.NeedsApproval:
		return errors.New("it waits for an approval: approve or deny that")
	case reason == schemas.InDoubt:
		return errors.New("a step is in doubt: resolve that")
	case reason == "":
		return fmt.Errorf("it is %s, and no new limit was given", r.Status())
	}
	return nil
}

// checkRoom refuses to resume a halted run that would be halted again at once.
func (o Operator) checkRoom(tx *journal.TreeTx, r *replay.Run, halt *schemas.RunHalted) error {
	if halt == nil {
		return nil
	}
	_, v := r.Overdue(o.Store.Fleet(), tx.Now)
	if v.Action != guards.Halt {
		v = r.Fits(guards.Draw{NewStep: halt.Reason == schemas.BudgetSteps && halt.Next != ""}, o.Store.Fleet(), tx.Now)
	}
	if v.Action == guards.Halt {
		return fmt.Errorf("it would be halted again at once (%s), so lift that first: %s", v.Reason, v.Message)
	}
	return nil
}
