package operator

import (
	"context"
	"errors"
	"fmt"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// ErrEnded means that a run had ended before it could be cancelled.
var ErrEnded = errors.New("it has already ended")

// Cancel stops a run and its descendants. When it returns, no further step will be admitted.
func (o Operator) Cancel(ctx context.Context, id, note string) error {
	if err := checkNote(note); err != nil {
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
