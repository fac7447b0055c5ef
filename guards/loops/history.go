package loops

import (
	"math"
	"slices"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

// Call is a tool call.
type Call struct {
	Step   int // the step's number, for evidence
	Name   string
	Effect schemas.Effect
	Poll   bool
	Print  schemas.CallPrint
}

// Observation is a tool call and its final outcome.
type Observation struct {
	Call
	Result    schemas.ResultPrint
	Failed    bool // the tool returned an error
	Transient bool // the error was a time-out, 429 or 5xx
	Refused   bool // a guard refused the call, so there is no result
	Nudged    bool // the nudge that Before asked for was given
}

// History is one run's evidence of loops. The zero History is ready to use. It
// is not safe for concurrent use, and must not be copied once used.
type History struct {
	trail    trail
	memory   memory
	plain    plainRule
	progress progress
}

// Before judges a call that is about to run: Allow, Nudge or Refuse. It changes nothing.
func (h *History) Before(p *schemas.Policy, c Call) guards.Verdict {
	if c.Poll {
		return guards.Verdict{}
	}
	var repetition guards.Verdict
	if p.Repetition.SameCall > 0 {
		repetition = h.plain.before(p.Repetition, c)
	} else {
		repetition = h.trail.before(c)
	}
	return choose(p, repetition, h.progress.before())
}

// Record takes in a call's outcome and judges the run: Allow or Halt.
func (h *History) Record(p *schemas.Policy, o Observation) guards.Verdict {
	if o.Poll {
		h.trail = h.trail.with(entry{step: o.Step, change: acted}) // time has passed
		h.progress.forgive()
		return guards.Verdict{}
	}
	e := entryOf(o)
	news := h.memory.learn(e, o.Result.Sample)
	again := h.trail.endsWith(e.call)
	h.trail = h.trail.with(h.trail.rate(e, o, news))

	var repetition guards.Verdict
	if p.Repetition.SameCall > 0 {
		repetition = h.plain.record(p.Repetition, o.Call)
		if again { // the plain rule alone decides how long an unbroken repeat may go on
			return choose(p, repetition, guards.Verdict{})
		}
	} else {
		repetition = h.trail.judge()
	}
	return choose(p, repetition, h.progress.record(o, isFruitless(o, news, again)))
}

// Clone returns a History that shares nothing with h.
func (h *History) Clone() *History {
	c := *h
	c.trail, c.memory.outcomes, c.memory.phrases = slices.Clone(h.trail), slices.Clone(h.memory.outcomes), slices.Clone(h.memory.phrases)
	c.plain = plainRule{slices.Clone(h.plain.calls), slices.Clone(h.plain.steps)}
	c.progress.fruitless, c.progress.stalled = h.progress.fruitless.clone(), h.progress.stalled.clone()
	return &c
}

// UserSpoke notes a new message from the user, after which any call may be worth making again.
func (h *History) UserSpoke() {
	h.trail, h.memory = h.trail[:0], memory{}
	h.progress.restart()
}

// Progress notes the agent's own measure of progress; higher is better. A new
// best clears the evidence, and reports without one add up to a halt.
func (h *History) Progress(value float64) {
	if !math.IsNaN(value) && h.progress.report(value) {
		h.trail = h.trail[:0]
	}
}

// Reset forgets everything, so that old evidence cannot halt a resumed run.
func (h *History) Reset() { *h = History{} }

// choose returns the verdict that matters more: that of a guard that enforces, and then the sterner.
func choose(p *schemas.Policy, repetition, progress guards.Verdict) guards.Verdict {
	first, second := weight(p.Repetition.Mode, repetition), weight(p.Progress.Mode, progress)
	switch {
	case second > first:
		return progress
	case first > 0:
		return repetition
	}
	return guards.Verdict{}
}

func weight(mode schemas.Mode, v guards.Verdict) guards.Action {
	switch {
	case v.Action == guards.Allow || mode == schemas.ModeOff:
		return 0
	case mode == schemas.ModeObserve:
		return v.Action
	case v.Action == guards.Halt && mode != schemas.ModeEscalate: // ending a run outranks parking it
		return 2*guards.Halt + 1
	}
	return v.Action + guards.Halt
}
