package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"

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

var errEndOfRecording = errors.New("the replay has reached the end of the recording")

// Replay runs an agent against a recorded run. No step's function is called and
// nothing is written. It returns a *DivergenceError, or nil if the code does
// what the recording says as far as that goes.
func (e *Engine) Replay(ctx context.Context, key journal.RunKey, agent Agent) error {
	return e.Store.WithTree(ctx, key.TreeKey, func(w *journal.TreeWriter) error {
		s := &session{engine: e, tree: w, key: key, dry: true}
		_, err := s.replay(ctx, s.withInput(agent))
		return err
	})
}

func (s *session) replay(ctx context.Context, agent Func) (Outcome, error) {
	if err := s.view(s.begin); err != nil {
		return Outcome{}, err
	}
	return s.work(ctx, agent)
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
	var ended bool
	if err := p.view(func(r *replay.Run) { ended = r.Finish != nil && r.Halt == nil }); err != nil {
		return err
	}
	if !ended {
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
	var ended bool
	if park := s.firstPark(); park != nil && park.event.Reason == schemas.Diverged {
		diverged = &park.event
	}
	if err := s.view(func(r *replay.Run) {
		if ended = r.Finish != nil && r.Halt == nil; diverged == nil {
			diverged = s.leftOut(r)
		}
	}); err != nil {
		return out, err
	}
	now := s.finish(got.err)
	switch {
	case diverged != nil && len(diverged.Evidence) > 0:
		return out, &DivergenceError{s.id, diverged.Evidence[0], diverged.Message}
	case diverged != nil:
		return out, &DivergenceError{s.id, 0, diverged.Message}
	case ended && now.Reason != out.Summary.Reason:
		return out, &DivergenceError{s.id, 0, fmt.Sprintf("The run ended as %s, and would now end as %s. %s", out.Summary.Reason, now.Reason, now.Message)}
	case ended && got.err == nil && !bytes.Equal(got.data, out.Output):
		return out, &DivergenceError{s.id, 0, "The output has changed: " + replay.Difference(out.Output, got.data) + "."}
	case errors.As(got.err, new(*panicError)):
		return out, &DivergenceError{s.id, 0, "The code now crashes with " + firstLine(got.err) + "."}
	}
	return out, nil
}
