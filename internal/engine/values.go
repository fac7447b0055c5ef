package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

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

// Sleep waits for d, counted from the first time that the run got here.
func Sleep(ctx context.Context, d time.Duration) error {
	rec, err := atPosition(ctx, schemas.KindSleep, "sleep", nil, func(p position, id schemas.Call) (*record, []byte, error) {
		return p.store(schemas.ValueRecorded{Call: id, Until: p.engine.Store.Now().Add(d)}, nil, nil)
	})
	if err != nil {
		return err
	}
	l, _ := laneOf(ctx) // atPosition has found it
	cut, err := l.nextSleep()
	if err != nil {
		return err
	}
	s := l.session
	if cutSleeps[cut] == nil {
		if err := s.sleepUntil(ctx, rec.Value.Until); err != nil || ctx.Err() == nil || !s.engine.Store.Now().Before(rec.Value.Until) || s.dry {
			return err
		}
		if cut = sleepCancelled; errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			cut = sleepTimedOut
		}
	}
	_, err = atPosition(ctx, schemas.KindSleep, cut, nil, func(p position, id schemas.Call) (*record, []byte, error) {
		return p.store(schemas.ValueRecorded{Call: id, Until: s.engine.Store.Now()}, nil, nil)
	})
	return cmp.Or(err, cutSleeps[cut])
}

// A sleep that the agent's own context cuts short is followed in the log by one
// of these, so that a replay is given the same error.
const sleepCancelled, sleepTimedOut = "sleep cancelled", "sleep timed out"

var cutSleeps = map[string]error{sleepCancelled: context.Canceled, sleepTimedOut: context.DeadlineExceeded}

// nextSleep returns the name of the sleep that the log has at the lane's next position, or "".
func (l *lane) nextSleep() (name string, err error) {
	l.session.mu.Lock()
	key := l.prefix + strconv.Itoa(l.count+1)
	l.session.mu.Unlock()
	err = l.session.view(func(r *replay.Run) {
		if s := r.Step(key); s != nil && s.Kind == schemas.KindSleep {
			name = s.Name
		}
	})
	return name, err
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

const maxAttempted = 50

// ParseAbort reads the arguments of a call of the abort tool.
func ParseAbort(args []byte) (*schemas.Abort, error) {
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
	abort, err := ParseAbort(args)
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
