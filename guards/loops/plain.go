package loops

import (
	"cmp"
	"fmt"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

// plainReach is the most tool calls that the plain rule looks back over.
const plainReach = 4096

// plainRule counts the same call among the latest ones, whatever their results.
type plainRule struct {
	calls []uint64
	steps []int
}

// matches returns the steps that made a call, in a window of which one place is left for the call in hand.
func (r *plainRule) matches(rule schemas.Repetition, call uint64) (steps []int) {
	from := max(0, len(r.calls)+1-min(cmp.Or(max(rule.Window, 0), plainReach), plainReach))
	for i, old := range r.calls[from:] {
		if old == call {
			steps = append(steps, r.steps[from+i])
		}
	}
	return steps
}

// before nudges from the last repeat that is allowed.
func (r *plainRule) before(rule schemas.Repetition, c Call) guards.Verdict {
	steps := r.matches(rule, hashOf(c.Print.Hash))
	if len(steps) < max(1, rule.SameCall-2) {
		return guards.Verdict{}
	}
	return nudge(schemas.GuardRepetition, steps, "You already called %q with these arguments at %s.", c.Name, listSteps(steps))
}

func (r *plainRule) record(rule schemas.Repetition, c Call) guards.Verdict {
	call := hashOf(c.Print.Hash)
	steps := r.matches(rule, call)
	kept := max(0, len(r.calls)+1-plainReach)
	r.calls, r.steps = append(r.calls[kept:], call), append(r.steps[kept:], c.Step)
	if len(steps)+1 < rule.SameCall {
		return guards.Verdict{}
	}
	steps = append(steps, c.Step)
	return guards.Verdict{
		Action: guards.Halt, Guard: schemas.GuardRepetition, Reason: schemas.RepetitionDetected, Evidence: steps,
		Message: fmt.Sprintf("The run called %q with the same arguments %d times, at %s.", c.Name, len(steps), listSteps(steps)),
	}
}
