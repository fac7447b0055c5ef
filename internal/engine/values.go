package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// atPosition takes the next position for something that is not a call. It
// returns what the log has there, or else what live stores.
func atPosition(ctx context.Context, kind schemas.Kind, name string, decode func([]byte) error,
	live func(position, schemas.Call) (*record, []byte, error),
) (*record, error) {
	p, err := enter(ctx)
	if err != nil {
		return nil, err
	}
	defer p.leave()
	id := schemas.Call{Step: p.key, Kind: kind, Name: name}
	rec, err := p.recall(id, nil)
	var data []byte
	switch {
	case err != nil || rec != nil:
	case p.dry:
		err = p.pastRecording(id, nil)
	default:
		if err = p.stopError(); err == nil {
			rec, data, err = live(p, id)
		}
	}
	if err != nil {
		return nil, err
	}
	return rec, p.deliver(rec, data, decode)
}

// store records a value at the position, with any further events that also adds.
func (p position) store(e schemas.ValueRecorded, data []byte, also func(*journal.TreeTx, *replay.Run)) (rec *record, _ []byte, err error) {
	if err := CheckSize(data); err != nil {
		return nil, nil, fmt.Errorf("the %s %q cannot be stored: %w", e.Kind, e.Name, err)
	}
	packed, err := journal.Pack(p.tree, data)
	if err != nil {
		return nil, nil, p.fail(err)
	}
	err = p.commit(func(tx *journal.TreeTx, r *replay.Run) {
		if rec = nil; r.Halt != nil {
			return
		}
		value := e
		value.On, value.Value = r.On(), packed.Add(tx)
		if tx.Add(&value); also != nil {
			also(tx, r)
		}
		rec = recordOf(r.Step(p.key))
	})
	if err == nil && rec == nil {
		err = p.stopError()
	}
	return rec, data, err
}

// Value records what produce returns, or gives back what it returned before.
func Value(ctx context.Context, name string, produce func() ([]byte, error), decode func([]byte) error) error {
	if err := CheckText("a value's name", name, MaxName, true); err != nil {
		return err
	}
	_, err := atPosition(ctx, schemas.KindValue, name, decode, func(p position, id schemas.Call) (*record, []byte, error) {
		data, err := produce()
		if err != nil {
			return nil, nil, fmt.Errorf("the value %q cannot be stored: %w", name, err)
		}
		return p.store(schemas.ValueRecorded{Call: id}, data, nil)
	})
	return err
}

// Listen records the user's next message. The run's clock stands still meanwhile.
func Listen(ctx context.Context, receive Func, decode func([]byte) error) error {
	_, err := atPosition(ctx, schemas.KindMessage, "message", decode, func(p position, id schemas.Call) (rec *record, _ []byte, err error) {
		if err := p.commit(func(tx *journal.TreeTx, r *replay.Run) { tx.Add(&schemas.WaitBegan{On: r.On()}) }); err != nil {
			return nil, nil, err
		}
		waitCtx, cancel := p.waitContext(ctx)
		defer cancel()
		data, failure := receive(withLane(waitCtx, nil))
		if failure == nil {
			failure = CheckSize(data)
		}
		if failure == nil {
			return p.store(schemas.ValueRecorded{Call: id}, data, nil)
		}
		if err := p.stopError(); err != nil {
			return nil, nil, err
		}
		err = p.commit(func(tx *journal.TreeTx, r *replay.Run) {
			tx.Add(&schemas.StepRefused{On: r.On(), Call: id, Message: schemas.Clip(failure.Error(), maxMessage)})
			rec = recordOf(r.Step(p.key))
		})
		return rec, nil, err
	})
	return err
}

// Progress records the agent's own measure of progress.
func Progress(ctx context.Context, value float64) error {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return fmt.Errorf("progress is %v: it must be a finite number", value)
	}
	_, err := atPosition(ctx, schemas.KindProgress, "progress", nil, func(p position, id schemas.Call) (*record, []byte, error) {
		return p.store(schemas.ValueRecorded{Call: id, Progress: value}, nil, nil)
	})
	return err
}

// Plan records what the agent says remains to be done.
func Plan(ctx context.Context, remaining []string) error {
	_, err := atPosition(ctx, schemas.KindPlan, "plan", nil, func(p position, id schemas.Call) (*record, []byte, error) {
		data, err := json.Marshal(remaining)
		if err != nil {
			return nil, nil, err
		}
		return p.store(schemas.ValueRecorded{Call: id}, data, nil)
	})
	return err
}

// CheckDone records whether check accepts a claim to have finished. A rejection is a Refusal.
func CheckDone(ctx context.Context, check func(context.Context) error) error {
	_, err := atPosition(ctx, schemas.KindDoneCheck, "done-check", nil, func(p position, id schemas.Call) (*record, []byte, error) {
		rejection := check(withLane(ctx, nil))
		if rejection == nil {
			return p.store(schemas.ValueRecorded{Call: id}, nil, nil)
		}
		v := guards.Verdict{
			Action: guards.Refuse, Guard: schemas.GuardDoneCheck,
			Message: "The task is not finished: " + schemas.Clip(rejection.Error(), 8*maxMessage),
		}
		rec, err := p.admit(ctx, &proposal{
			Request: replay.Request{Call: id, Extra: []guards.Verdict{v}}, estimate: &schemas.Usage{},
			start: func(tx *journal.TreeTx, r *replay.Run, _ replay.Decision, _ journal.Packed) { // reached only with guards off
				tx.Add(&schemas.StepRefused{On: r.On(), Call: id, Guard: v.Guard, Message: v.Message})
			},
		})
		return rec, nil, err
	})
	return err
}
