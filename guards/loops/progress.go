package loops

import (
	"fmt"
	"slices"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

// Counts of fruitless calls in a row, or of reports in a row without a new best.
const (
	progressNudge = 6
	progressHalt  = 16
	nudgeRest     = 3 // calls that go without a nudge after one was given
)

// isFruitless reports whether a step brought the run nothing. again says that
// the step before it made the same call. A new call with an old answer is not
// enough, since that is what honest bulk work looks like.
func isFruitless(o Observation, n news, again bool) bool {
	result := o.Result.Shape
	switch {
	case o.Refused || o.Transient:
		return true
	case o.Failed || result == schemas.ShapeError:
		return n.knownResult
	case again && o.Result.Sample != "":
		return n.knownResult
	case again:
		return n.sameAsLast
	case n.wornOut:
		return true
	}
	empty := result == schemas.ShapeNone || result == schemas.ShapeBlank || result == schemas.ShapeEcho
	switch o.Print.Shape {
	case schemas.ShapeQuery:
		return empty || result != schemas.ShapeOK && n.sameAsLast || n.sampled > 0 && n.unseen <= n.sampled/8
	case schemas.ShapePhrase:
		return result == schemas.ShapeNone || o.Effect == schemas.Read && empty && (result != schemas.ShapeEcho || n.knownResult)
	}
	return false
}

// progress follows the results of a run, and the measure that its agent reports.
type progress struct {
	fruitless cited // the unbroken run of fruitless calls up to now
	stalled   cited // the last call before each report that was no new best
	rest      int   // calls left before the next nudge

	best     float64
	measured bool // best is set
	lastStep int
	lastName string
	called   bool // a call was recorded since the last report
}

func (p *progress) before() guards.Verdict {
	switch {
	case p.rest > 0:
	case len(p.fruitless.steps) >= progressNudge:
		return nudge(schemas.GuardProgress, slices.Clone(p.fruitless.steps), "Your calls to %s brought nothing new.", &p.fruitless)
	case len(p.stalled.steps) >= progressNudge:
		return nudge(schemas.GuardProgress, slices.Clone(p.stalled.steps),
			"Your measure of progress has not passed %g, despite your calls to %s.", p.best, &p.stalled)
	}
	return guards.Verdict{}
}

func (p *progress) record(o Observation, fruitless bool) guards.Verdict {
	if p.rest > 0 {
		p.rest--
	} else if o.Nudged && max(len(p.fruitless.steps), len(p.stalled.steps)) >= progressNudge {
		p.rest = nudgeRest
	}
	p.lastStep, p.lastName, p.called = o.Step, o.Name, true
	if fruitless {
		p.fruitless.add(o.Step, o.Name, progressHalt)
	} else {
		p.forgive()
	}
	switch {
	case len(p.fruitless.steps) == progressHalt:
		return noProgress(p.fruitless, fmt.Sprintf("The last %d tool calls brought nothing new: %s.", progressHalt, &p.fruitless))
	case len(p.stalled.steps) == progressHalt:
		return noProgress(p.stalled, fmt.Sprintf("The agent's measure of progress has not passed %g in its last %d reports.", p.best, progressHalt))
	}
	return guards.Verdict{}
}

func noProgress(evidence cited, message string) guards.Verdict {
	return guards.Verdict{
		Action: guards.Halt, Guard: schemas.GuardProgress, Reason: schemas.NoProgress,
		Message: message, Evidence: slices.Clone(evidence.steps),
	}
}

// report takes the agent's measure, and says whether it is a new best. Reports
// with no call between them count as one.
func (p *progress) report(value float64) (improved bool) {
	if !p.measured || value > p.best {
		p.best, p.measured = value, true
		p.restart()
		return true
	}
	if p.called {
		p.stalled.add(p.lastStep, p.lastName, progressHalt)
	}
	p.called = false
	return false
}

// forgive ends the run of fruitless calls.
func (p *progress) forgive() { p.fruitless.clear() }

// restart drops all evidence, and keeps the best measure.
func (p *progress) restart() {
	p.fruitless.clear()
	p.stalled.clear()
	p.rest, p.called = 0, false
}
