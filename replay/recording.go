package replay

import (
	"fmt"
	"iter"
	"time"

	"github.com/reins/reins/schemas"
)

// Recording is a tree's events with their payloads, kept so that they can be
// folded again: in part, or under another policy. The zero Recording is empty.
type Recording struct {
	// Tree is the fold of all the events.
	Tree   *Tree
	events []timedEvent
}

type timedEvent struct {
	at time.Time
	schemas.Event
}

func newTreeWithPayloads() *Tree { return &Tree{Pieces: map[string]*schemas.Payload{}} }

// Record folds events, whose payloads must have their Data, into a new Recording.
func Record(events iter.Seq2[time.Time, schemas.Event]) (*Recording, error) {
	rec := &Recording{}
	for at, e := range events {
		if err := rec.Add(at, e); err != nil {
			return nil, err
		}
	}
	return rec, nil
}

// Add folds one more event.
func (rec *Recording) Add(at time.Time, e schemas.Event) error {
	if rec.Tree == nil {
		rec.Tree = newTreeWithPayloads()
	}
	if err := rec.Tree.Apply(e, at); err != nil {
		return fmt.Errorf("%s: %w", schemas.TypeOf(e), err)
	}
	rec.events = append(rec.events, timedEvent{at, e})
	return nil
}

// Keep notes a commit that a Log has already folded into t. It suits journal's Store.Load.
func (rec *Recording) Keep(t *Tree, c *schemas.Commit) {
	if rec.Tree = t; c.Base {
		rec.events = nil
	}
	for _, e := range c.Events {
		rec.events = append(rec.events, timedEvent{c.At, e})
	}
}

// StepKey returns the position that an event is about, or "".
func StepKey(e schemas.Event) string {
	switch e := e.(type) {
	case *schemas.StepIntent:
		return e.Step
	case *schemas.StepResult:
		return e.Step
	case *schemas.StepRefused:
		return e.Step
	case *schemas.StepResolved:
		return e.Step
	case *schemas.ApprovalRequested:
		return e.Step
	case *schemas.ApprovalDecided:
		return e.Step
	}
	return ""
}

// Numbered returns the run's model or tool call with that number.
func (r *Run) Numbered(number int) (*Step, error) {
	for _, s := range r.Steps {
		if s.Number == number && number > 0 {
			return s, nil
		}
	}
	if r.Calls == 0 {
		return nil, fmt.Errorf("run %q has no step %d: it has no steps", r.ID(), number)
	}
	return nil, fmt.Errorf("run %q has no step %d: its last is %d", r.ID(), number, r.Calls)
}

// Over reports whether the agent has had the step's answer.
func (s *Step) Over() bool { return s.State == Done || s.State == Refused }

// At returns a run of the recording, in a tree of its own, as it stood when one
// of its steps was answered or, if it never was, at that step's last event.
// Step 0 is the moment at which the run started.
func (rec *Recording) At(r *Run, number int) (*Run, error) {
	if number != 0 {
		if _, err := r.Numbered(number); err != nil {
			return nil, err
		}
	}
	t, end := newTreeWithPayloads(), 0
	for i, e := range rec.events {
		if err := t.Apply(e.Event, e.at); err != nil {
			return nil, err
		}
		then := t.Run(r.Path)
		if on, ok := e.Event.(schemas.RunEvent); !ok || on.RunPath() != r.Path {
			continue
		}
		if number == 0 {
			return then, nil
		}
		if s := then.Step(StepKey(e.Event)); s != nil && s.Number == number {
			if end = i + 1; s.Over() {
				return then, nil
			}
		}
	}
	earlier := &Recording{}
	for _, e := range rec.events[:end] {
		if err := earlier.Add(e.at, e.Event); err != nil {
			return nil, err
		}
	}
	return earlier.Tree.Run(r.Path), nil
}
