package loops

import (
	"fmt"
	"slices"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

// Points of evidence. Reruns alone stop short of a halt, which always takes a futile repeat.
const (
	nudgePoints = 2
	rerunPoints = 3
	haltPoints  = 4
)

// refuseAfter is how many failures in a row get the same call refused.
const refuseAfter = 2

// score gives a point for each futile repeat in reach, and a few for the other repeats on the trail.
func (t trail) score() (points, futiles int) {
	repeats := 0
	for i := range t {
		if t[i].repeat == futile && i >= len(t)-reach {
			futiles++
		} else if t[i].repeat != justified {
			repeats++
		}
	}
	return futiles + min(repeats, rerunPoints), futiles
}

// deservesNudge reports whether making this call now looks like a loop.
func (t trail) deservesNudge(call uint64) bool {
	previous, since := t.latest(call)
	switch {
	case previous == nil:
		return false
	case previous.failed && t.endsWith(call), previous.same && (since <= slight || previous.failure):
		return true
	case since == acted:
		return false
	}
	points, futiles := t.score()
	yielding := previous.repeat == rerun && previous.change == learned // such as the next item of a queue
	wasFruitless := previous.repeat != justified && previous.same && previous.long
	return points >= nudgePoints && (futiles > 0 || wasFruitless || since <= slight && !yielding)
}

func (t trail) before(c Call) guards.Verdict {
	call := hashOf(c.Print.Hash)
	if !t.deservesNudge(call) {
		return guards.Verdict{}
	}
	if failures := t.failuresInARow(call, hashOf(c.Print.Spelling)); len(failures) >= refuseAfter {
		v := nudge(schemas.GuardRepetition, failures,
			"This call was not run: %q failed with the same arguments at %s, and nothing has changed since.", c.Name, listSteps(failures))
		v.Action = guards.Refuse
		return v
	}
	var steps []int
	for _, e := range t {
		if e.call == call {
			steps = append(steps, e.step)
		}
	}
	outcome := ""
	switch previous, _ := t.latest(call); {
	case previous.refused:
		outcome = ", and it was refused"
	case previous.failed:
		outcome = ", and it failed"
	case previous.same:
		outcome = ", and the answer was one you already had"
	}
	return nudge(schemas.GuardRepetition, steps, "You already called %q with these arguments at %s%s.", c.Name, listSteps(steps), outcome)
}

// failuresInARow returns the steps at the end of the trail at which a call failed.
// It must be spelt the same, since a change of letter case may be the very fix.
func (t trail) failuresInARow(call, spelling uint64) (steps []int) {
	for _, e := range slices.Backward(t) {
		if e.call != call || e.spelling != spelling || !e.failed && !e.refused {
			break
		}
		if e.failed {
			steps = append(steps, e.step)
		}
	}
	slices.Reverse(steps)
	return steps
}

// judge halts a run whose last call was a plain repeat, if the evidence is enough and the agent had a warning to act on.
func (t trail) judge() guards.Verdict {
	last, earlier := &t[len(t)-1], t[:len(t)-1]
	if last.repeat != futile && (last.repeat != rerun || !last.same) {
		return guards.Verdict{}
	}
	if points, _ := t.score(); points < haltPoints {
		return guards.Verdict{}
	}
	if warning, _ := earlier.find(func(e *entry) bool { return e.warned }); warning == nil {
		return guards.Verdict{}
	}
	evidence := t.repeats()
	return guards.Verdict{
		Action: guards.Halt, Guard: schemas.GuardRepetition, Reason: schemas.RepetitionDetected, Evidence: evidence.steps,
		Message: fmt.Sprintf("The run kept repeating calls that changed nothing: %s.", &evidence),
	}
}

// repeats cites every step that made a call which was then repeated.
func (t trail) repeats() (evidence cited) {
	for i, e := range t {
		if slices.ContainsFunc(t[i:], func(later entry) bool { return later.call == e.call && later.repeat != justified }) {
			evidence.add(e.step, e.name, trailLength)
		}
	}
	return evidence
}
