package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// At describes a run as it stood when one of its steps was answered. Step 0 is its start.
func At(rec *replay.Recording, r *replay.Run, number int, o Options) (*Run, error) {
	then, err := rec.At(r, number)
	if err != nil {
		return nil, err
	}
	// The fleet's limits are today's, and say nothing about then.
	run, err := Of(then, Options{Now: then.Tree.At, PayloadSize: o.PayloadSize, Reveal: o.Reveal})
	run.AsOf = then.Tree.At
	return run, err
}

// Explanation is the story of one run, with its descendants, in five parts.
type Explanation struct {
	Run schemas.Summary `json:"run"`
	// Asked is the run's goal, or else its input.
	Asked string `json:"asked"`
	// Did adds up the calls by model and by tool, the dearest first.
	Did []schemas.Use `json:"did"`
	// Changed holds the last tool calls that changed something or may have, of Changes in all.
	Changed []Deed `json:"changed,omitempty"`
	Changes int    `json:"changes"`
	// Wrong is nil if nothing is known to have gone wrong.
	Wrong  *Fault   `json:"wrong,omitzero"`
	Advice []string `json:"advice"`
}

// Deed is a step, and the run that it is in.
type Deed struct {
	Run string `json:"run"`
	Step
}

// Fault is where a run went wrong.
type Fault struct {
	Run     string         `json:"run"` // the one asked about, or a relative in which the trouble began
	Reason  schemas.Reason `json:"reason"`
	Message string         `json:"message"`
	// Step is where it began, or 0 if no one step is to blame.
	Step     int    `json:"step,omitzero"`
	Evidence []Step `json:"evidence,omitempty"`
	// StepsSince and SpentSince are what that run went on to use after Step.
	StepsSince int           `json:"steps_since"`
	SpentSince schemas.Usage `json:"spent_since"`
}

const maxChanged, maxEvidence, maxAsked = 10, 12, 2000

// Why explains a run of a recording.
func Why(rec *replay.Recording, r *replay.Run, o Options) (*Explanation, error) {
	d := &describer{Options: o, tree: r.Tree}
	out := &Explanation{Run: r.Summary(), Asked: d.text(r.Start.Goal)}
	if !o.Reveal {
		out.Run = display.Summary(out.Run)
	}
	out.Asked = schemas.Clip(cmp.Or(out.Asked, string(d.payload(&r.Start.Input))), maxAsked)
	d.addDeeds(out, r)
	cause, err := findCause(rec, r)
	if err != nil {
		return nil, err
	}
	if cause != nil {
		out.Wrong = d.fault(cause)
	}
	for _, line := range advise(r, cause) {
		out.Advice = append(out.Advice, d.text(line))
	}
	return out, d.err
}

func (d *describer) addDeeds(out *Explanation, r *replay.Run) {
	var family []schemas.Summary
	var changes []*replay.Step
	for m := range r.Family() {
		family = append(family, m.Summary())
		for _, s := range m.Steps {
			// An imported log does not say which calls were writes.
			if s.MayHaveChanged() && !r.Tree.Imported {
				changes = append(changes, s)
			}
		}
	}
	out.Did, out.Changes = replay.MergeUses(family), len(changes)
	slices.SortStableFunc(out.Did, func(a, b schemas.Use) int {
		return cmp.Or(cmp.Compare(b.Usage.Cost, a.Usage.Cost), cmp.Compare(b.Usage.Tokens.Total(), a.Usage.Tokens.Total()), cmp.Compare(b.Calls, a.Calls))
	})
	slices.SortStableFunc(changes, func(a, b *replay.Step) int { return a.At.Compare(b.At) })
	for _, s := range changes[max(0, len(changes)-maxChanged):] {
		out.Changed = append(out.Changed, Deed{s.Run.ID(), d.step(s)})
	}
}

func (d *describer) fault(c *cause) *Fault {
	f := &Fault{Run: c.run.ID(), Reason: c.reason, Message: d.text(c.message)}
	if len(c.evidence) == 0 {
		return f
	}
	f.Step = slices.Min(c.evidence)
	after := false
	for _, s := range c.run.Steps {
		if after && !s.Copied {
			f.SpentSince = f.SpentSince.Plus(s.Charged())
			if f.StepsSince += min(s.Number, 1); s.Child != nil {
				f.StepsSince, f.SpentSince = f.StepsSince+int(s.Child.StepCount), f.SpentSince.Plus(s.Child.Spent)
			}
		}
		after = after || s.Number == f.Step
		if len(f.Evidence) < maxEvidence && slices.Contains(c.evidence, s.Number) {
			f.Evidence = append(f.Evidence, d.step(s))
		}
	}
	return f
}

// cause is the best account of a run's trouble.
type cause struct {
	run      *replay.Run
	reason   schemas.Reason
	guard    schemas.Guard
	message  string
	evidence []int
	unheeded bool // the loop guards were not enforcing when the run was recorded
}

// findCause prefers a loop that nothing stopped to the budget that it then used up.
func findCause(rec *replay.Recording, r *replay.Run) (*cause, error) {
	own := recordedCause(r)
	if own != nil && (own.reason == schemas.RepetitionDetected || own.reason == schemas.NoProgress || own.run.Finish == nil) {
		return own, nil
	}
	policy, err := schemas.Policy{Tools: r.Tree.Policy.Tools}.Resolve()
	if err != nil {
		return nil, err
	}
	trials, err := rec.WhatIf(policy, []schemas.Guard{schemas.GuardRepetition, schemas.GuardProgress})
	if err != nil {
		return nil, err
	}
	for _, trial := range trials {
		m := r.Tree.Find(trial.ID)
		if !trial.Halted || len(trial.Evidence) == 0 || !slices.Contains(slices.Collect(m.Lineage()), r) {
			continue
		}
		if m.Generation > 0 || (m.Halt != nil && m.Halt.Guard == trial.Guard) {
			continue // a guard did stop it, and a person or its parent went on
		}
		message := fmt.Sprintf("%s The default guards would have halted it after step %d.", trial.Message, trial.StepsRun)
		return &cause{m, trial.Reason, trial.Guard, message, trial.Evidence, true}, nil
	}
	return own, nil
}

// recordedCause follows a run's reason to the run in which it arose.
func recordedCause(r *replay.Run) *cause {
	reason, message := r.Why()
	c := &cause{run: r, reason: reason, message: message}
	switch {
	case reason == "" || reason == schemas.Completed:
		return nil
	case r.Halt != nil:
		c.run, c.guard, c.evidence = r.HaltedBy, r.Halt.Guard, r.Halt.Evidence
	case r.Finish == nil:
		if child := r.Tree.Run(r.Park.Child); r.Park.Child != "" && child != nil {
			return cmp.Or(recordedCause(child), c)
		}
		c.evidence = r.Park.Evidence
	case r.Step(r.Finish.Step) != nil:
		c.evidence = failuresUpTo(r.Step(r.Finish.Step))
	default:
		for _, child := range slices.Backward(r.Children) {
			if passedOn, _ := child.Why(); passedOn == reason {
				return recordedCause(child)
			}
		}
	}
	return c
}

// failuresUpTo returns the numbers of the failed calls of one name since it last succeeded.
func failuresUpTo(last *replay.Step) (numbers []int) {
	for _, s := range last.Run.Steps {
		switch {
		case s.Name != last.Name || s.Number == 0 || s.Number > last.Number:
		case s.Failure() == nil && s.Refusal == nil:
			numbers = nil
		default:
			numbers = append(numbers, s.Number)
		}
	}
	return numbers
}
