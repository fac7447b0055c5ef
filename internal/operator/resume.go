package operator

import (
	"context"
	"errors"
	"fmt"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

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
		err := tg.commit(func(tx *journal.TreeTx, r *replay.Run) error {
			if err := checkResumable(r, how); err != nil {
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
