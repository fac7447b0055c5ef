package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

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
