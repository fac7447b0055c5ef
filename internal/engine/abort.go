package engine

import (
	"context"
	"errors"
	"strings"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// maxAttempted bounds the approaches that are kept of those a model lists.
const maxAttempted = 50

// parseAbort reads the arguments of a call of the abort tool.
func parseAbort(args []byte) (*schemas.Abort, error) {
	var a schemas.Abort
	err := schemas.Unmarshal(args, &a)
	switch {
	case err != nil:
		err = errors.New("its arguments must be an object with reason (a string), attempted (a list of strings) and, optionally, needs_human (a string)")
	case strings.TrimSpace(a.Reason) == "":
		err = errors.New("reason is required")
	case a.Attempted == nil:
		err = errors.New("attempted is required: list what you tried")
	}
	if err != nil {
		return nil, &Refusal{Message: "The call of abort is invalid: " + err.Error() + "."}
	}
	a.Reason, a.NeedsHuman = schemas.Clip(a.Reason, maxMessage), schemas.Clip(a.NeedsHuman, maxMessage)
	a.Attempted = a.Attempted[:min(len(a.Attempted), maxAttempted)]
	for i, item := range a.Attempted {
		a.Attempted[i] = schemas.Clip(item, maxMessage/4)
	}
	return &a, nil
}

// Abort ends the run at the model's request. It always returns an error.
func Abort(ctx context.Context, args []byte) error {
	abort, err := parseAbort(args)
	if err != nil {
		return err
	}
	_, err = atPosition(ctx, schemas.KindAbort, "abort", nil, func(p position, id schemas.Call) (*record, []byte, error) {
		return p.store(schemas.ValueRecorded{Call: id}, nil, func(tx *journal.TreeTx, r *replay.Run) {
			halt := r.HaltEvent(guards.Verdict{Reason: schemas.AbortedByModel, Message: "The model gave up: " + abort.Reason})
			halt.Abort = abort
			tx.Add(halt)
		})
	})
	if err != nil {
		return err
	}
	l, _ := laneOf(ctx) // atPosition has found it
	var halt *schemas.RunHalted
	if err := l.session.view(func(r *replay.Run) {
		if r.Halt != nil && (!l.session.dry || r.Halt.Abort != nil) {
			halt = r.Halt
		}
	}); err != nil {
		return err
	}
	if halt != nil {
		return haltError(halt)
	}
	return &Refusal{Message: "A person has seen your report and resumed the run. Carry on with the task."}
}
