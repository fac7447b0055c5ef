package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// DivergenceError is the first difference between an agent's code and a recorded run.
type DivergenceError struct {
	Run     string
	Step    int // its number, or zero if the difference is not at a model or tool call
	Message string
}

func (e *DivergenceError) Error() string { return fmt.Sprintf("run %q: %s", e.Run, e.Message) }

// errEndOfRecording is a StopError, which an agent knows to return.
var errEndOfRecording = &StopError{Message: "the replay has reached the end of the recording", Parked: true}

// Replay runs an agent against a recorded run. No step's function is called and
// nothing is written. It returns a *DivergenceError, or nil if the code does
// what the recording says as far as that goes.
func (e *Engine) Replay(ctx context.Context, key journal.RunKey, agent Agent) error {
	return e.replayWith(ctx, key, func(*replay.Run) (Agent, error) { return agent, nil })
}

// ReplaySubmitted is Replay with the agent that a worker would run. It reports
// false, and does nothing, for a run that no worker takes up.
func (e *Engine) ReplaySubmitted(ctx context.Context, key journal.RunKey, agents []Registration) (submitted bool, err error) {
	err = e.replayWith(ctx, key, func(r *replay.Run) (Agent, error) {
		if submitted = r.Start.Submitted; !submitted {
			return nil, nil
		}
		for _, a := range agents {
			if a.Name == r.Start.Agent && a.Version == r.Start.Version {
				return a.Agent, nil
			}
		}
		return nil, fmt.Errorf("it needs version %q of the agent %q, which this worker does not register", r.Start.Version, r.Start.Agent)
	})
	return submitted, err
}

func (e *Engine) replayWith(ctx context.Context, key journal.RunKey, choose func(*replay.Run) (Agent, error)) error {
	return e.Store.WithTree(ctx, key.TreeKey, func(w *journal.TreeWriter) (err error) {
		var agent Agent
		viewErr := w.View(func(t *replay.Tree) {
			switch r := t.Run(key.Path); {
			case t.Removed != nil:
				err = ErrRemoved
			case r == nil:
				err = journal.ErrNoRun
			case t.Imported:
				err = fmt.Errorf("run %q was imported, so no code of yours made it", r.ID())
			default:
				agent, err = choose(r)
			}
		})
		if err = errors.Join(viewErr, err); err != nil || agent == nil {
			return err
		}
		s := &session{engine: e, tree: w, key: key, dry: true}
		_, err = s.replay(ctx, s.withInput(agent))
		if stopped := errors.Join(context.Cause(ctx), context.Cause(e.ctx)); stopped != nil {
			return stopped // whatever the agent made of that is no divergence
		}
		return err
	})
}

func (s *session) replay(ctx context.Context, agent Func) (Outcome, error) {
	err := s.view(func(r *replay.Run) {
		s.begin(r)
		s.recorded = endingOf(r)
	})
	if err != nil {
		return Outcome{}, err
	}
	for i := range s.script.steps {
		s.script.steps[i].needed = true // even a call that was refused, or still awaits approval
	}
	return s.work(ctx, agent)
}

// recordedEnding is how a run stood when its replay began. A live one may go on meanwhile.
type recordedEnding struct {
	byItself bool   // its function returned, and nothing had stopped it
	next     string // the call at which it was halted, if any
}

func endingOf(r *replay.Run) recordedEnding {
	if r.Halt != nil && r.HaltedBy == r && len(r.Children) == 0 { // else the call may be a descendant's
		return recordedEnding{next: r.Halt.Next}
	}
	return recordedEnding{byItself: r.Finish != nil && r.Halt == nil}
}

// endOfRecording stops a replay where the recorded run stopped.
func (s *session) endOfRecording() error {
	s.mu.Lock()
	s.cutShort = true
	s.mu.Unlock()
	var halt *schemas.RunHalted
	if err := s.view(func(r *replay.Run) { halt = r.Halt }); err != nil || halt == nil {
		return errors.Join(err, errEndOfRecording)
	}
	return haltError(halt)
}

// pastRecording answers a call that the recording lacks. That is a divergence
// only if the recorded run ended of its own accord.
func (p position) pastRecording(call schemas.Call, args []byte) error {
	rec, err := p.look()
	if err != nil {
		return err
	}
	if rec != nil || !p.recorded.byItself {
		return p.endOfRecording()
	}
	return p.park(schemas.RunParked{
		Reason:  schemas.Diverged,
		Message: fmt.Sprintf("The code now goes on to the %s %q, where the recorded run had ended.", call.Kind, call.Name),
	}, args)
}

func (s *session) concludeDry(got returned) (Outcome, error) {
	out, err := s.outcome(nil)
	if err != nil {
		return out, err
	}
	var diverged *schemas.RunParked
	if park := s.firstPark(); park != nil && park.event.Reason == schemas.Diverged {
		diverged = &park.event
	} else if err := s.view(func(r *replay.Run) { diverged = s.leftOut(r) }); err != nil {
		return out, err
	} else if diverged != nil && got.err != nil {
		diverged.Message += " It returned the error: " + firstLine(got.err)
	}
	switch {
	case diverged != nil && len(diverged.Evidence) > 0:
		return out, &DivergenceError{s.id, diverged.Evidence[0], diverged.Message}
	case diverged != nil:
		return out, &DivergenceError{s.id, 0, diverged.Message}
	}
	if message := s.otherEnding(out, got); message != "" {
		return out, &DivergenceError{s.id, 0, message}
	}
	return out, nil
}

// otherEnding says how an agent that made all the recorded calls then ended differently, if it did.
func (s *session) otherEnding(was Outcome, got returned) string {
	s.mu.Lock()
	stopped := s.cutShort || len(s.parks) > 0
	s.mu.Unlock()
	switch now := s.finish(got.err); {
	case s.recorded.byItself && now.Reason != was.Summary.Reason:
		return strings.TrimSpace(fmt.Sprintf("The run ended as %s, and would now end as %s. %s", was.Summary.Reason, now.Reason, firstLine(errors.New(now.Message))))
	case s.recorded.byItself && got.err == nil && !bytes.Equal(got.data, was.Output):
		return "The output has changed: " + replay.Difference(was.Output, got.data) + "."
	case s.recorded.byItself:
	case errors.As(got.err, new(*panicError)):
		return "The code now crashes with " + firstLine(got.err) + "."
	case s.recorded.next != "" && !stopped:
		return fmt.Sprintf("The code now returns where the recorded run went on to call %q.", s.recorded.next)
	case was.Summary.Status != schemas.Finished && was.Summary.Status != schemas.Tripped && got.err != nil && !stopped:
		return "The code now fails after the recorded steps: " + firstLine(got.err)
	}
	return ""
}
