package loops

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/reins/reins/schemas"
)

const (
	trailLength = 32 // tool calls that the trail holds
	reach       = 16 // a call repeats only one of this many latest calls
)

// change is how much a step may have altered the world, or what the agent knows of it.
type change uint8

const (
	unchanged change = iota // an old answer to an old call, or no answer
	slight                  // a result that is mostly old
	learned                 // a new result
	acted                   // a new write was acknowledged, so checking again is in order
)

// repeat is how a step stands to the ones before it.
type repeat uint8

const (
	justified repeat = iota // a new call, or one with a reason to be made again
	rerun                   // a call made before, which may be honest work
	futile                  // a call made before, which could not help and did not
)

// entry is what the trail keeps of a step. Its call is zero if nothing can repeat it.
type entry struct {
	step                   int
	name                   string
	call, spelling, result uint64
	change                 change
	repeat                 repeat

	same    bool // the call had this result before
	long    bool // the result is more than an acknowledgement could be
	failed  bool // the tool returned an error
	failure bool // it did, or its result reads as one
	refused bool
	warned  bool // the repetition guard had a nudge or a refusal for it
}

func entryOf(o Observation) entry {
	return entry{
		step: o.Step, name: o.Name,
		call: hashOf(o.Print.Hash), spelling: hashOf(o.Print.Spelling), result: hashOf(o.Result.Hash),
		long: o.Result.Sample != "", refused: o.Refused,
		failed: o.Failed, failure: o.Failed || o.Result.Shape == schemas.ShapeError,
	}
}

func hashOf(text string) uint64 { return xxhash.Sum64String(text) }

// trail is a run's latest tool calls, oldest first.
type trail []entry

func (t trail) with(e entry) trail {
	if len(t) >= trailLength {
		t = slices.Delete(t, 0, 1)
	}
	return append(t, e)
}

func (t trail) inReach() trail { return t[max(0, len(t)-reach):] }

func (t trail) endsWith(call uint64) bool { return len(t) > 0 && t[len(t)-1].call == call }

// find returns the latest entry in reach that matches, or nil, and the greatest change after it.
func (t trail) find(match func(*entry) bool) (found *entry, since change) {
	t = t.inReach()
	for i := len(t) - 1; i >= 0; i-- {
		if match(&t[i]) {
			return &t[i], since
		}
		since = max(since, t[i].change)
	}
	return nil, since
}

func (t trail) latest(call uint64) (found *entry, since change) {
	return t.find(func(e *entry) bool { return e.call == call })
}

// rate completes the entry of the step that comes next.
func (t trail) rate(e entry, o Observation, n news) entry {
	if o.Transient {
		return entry{step: o.Step}
	}
	e.warned = o.Refused || t.deservesNudge(e.call)
	previous, since := t.latest(e.call)
	switch {
	case previous == nil:
		e.change = changeOfNewCall(e, o, n)
		if e.failure && n.knownResult { // another way to an old error
			e.repeat = rerun
		}
	case o.Refused:
		e.result, e.same, e.repeat = previous.result, true, futile
	default:
		t.rateRepeat(&e, previous, since, n)
	}
	return e
}

// rateRepeat rates a call that was last made at previous.
func (t trail) rateRepeat(e, previous *entry, since change, n news) {
	telling, again := e.long || e.failure, t.endsWith(e.call)
	twin, sinceTwin := t.find(func(old *entry) bool { return old.call == e.call && old.result == e.result })
	e.same = twin == previous || twin != nil && (telling || !again) // a die may show an old face
	switch {
	case e.same:
	case e.long && n.stale():
		e.change = slight
	default:
		e.change = learned
	}
	switch {
	case e.same && sinceTwin == unchanged,
		e.same && sinceTwin == slight && telling, // a short answer may be the "ok" of a needed step
		e.long && n.knownResult && since <= slight,
		e.failure && twin == previous && since < acted,
		e.failure && e.change == slight && since == unchanged:
		e.repeat = futile
	case since == acted, again && !e.same: // checking a write; paging
		e.repeat = justified
	default:
		e.repeat = rerun
	}
}

func changeOfNewCall(e entry, o Observation, n news) change {
	switch {
	case e.refused:
		return unchanged
	case e.failure && n.stale():
		return slight
	case e.failure:
		return learned
	case o.Effect == schemas.Idempotent || o.Effect == schemas.Irreversible:
		return acted
	// Write is also the effect of a tool that declares none, so its answer has to look like a write's.
	case o.Effect != schemas.Read && !e.long && o.Result.Shape != schemas.ShapeNone:
		return acted
	case n.stale() && !n.knownResult:
		return slight
	}
	return learned
}
