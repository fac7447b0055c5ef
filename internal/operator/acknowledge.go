package operator

import (
	"context"
	"errors"
	"fmt"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Acknowledge records that a person has dealt with a run that has ended, which takes it out of the inbox.
func (o Operator) Acknowledge(ctx context.Context, id, note string) error {
	if err := checkNote(note); err != nil {
		return err
	}
	return o.onRun(ctx, "acknowledge", id, func(tg target) error {
		return tg.commit(func(tx *journal.TreeTx, r *replay.Run) error {
			switch {
			case r.Finish == nil:
				return errors.New("it has not ended")
			case r.Acknowledged != nil:
				return fmt.Errorf("%w: %s has acknowledged it", ErrAnswered, r.Acknowledged.By)
			}
			tx.Add(&schemas.RunAcknowledged{On: r.On(), By: o.By(), Note: note})
			return nil
		})
	})
}
