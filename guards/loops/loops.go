// Package loops holds the repetition and progress guards.
package loops

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

const remembered = 64

// PrintCall fingerprints a call. identity, if not empty, lists the top-level arguments that count.
func PrintCall(name string, args []byte, identity []string) schemas.CallPrint {
	text := jsontext.Value(slices.Clone(args))
	if len(identity) > 0 {
		text = nil
		for _, key := range identity {
			text = append(append(text, gjson.GetBytes(args, gjson.Escape(key)).Raw...), 0)
		}
	} else {
		_ = text.Format(jsontext.ReorderRawObjects(true)) // what is not JSON is hashed as it stands
	}
	return schemas.CallPrint{Hash: strconv.FormatUint(xxhash.Sum64String(name+"\x00"+string(text)), 36)}
}

// PrintResult fingerprints a result.
func PrintResult(_, result []byte) schemas.ResultPrint {
	return schemas.ResultPrint{Hash: strconv.FormatUint(xxhash.Sum64(result), 36)}
}

// Call is a tool call.
type Call struct {
	Step   int
	Name   string
	Effect schemas.Effect
	Poll   bool
	Print  schemas.CallPrint
}

// Observation is a tool call and its final outcome.
type Observation struct {
	Call
	Result                             schemas.ResultPrint
	Failed, Transient, Refused, Nudged bool
}

// History is one run's evidence. The zero History is ready.
type History struct {
	recent []Observation
	best   *float64
}

func (h *History) steps(match func(Observation) bool, window int) (steps []int) {
	for _, o := range h.recent[max(0, len(h.recent)-cmp.Or(window, remembered)):] {
		if match(o) {
			steps = append(steps, o.Step)
		}
	}
	return steps
}

// Before judges a call that is about to run.
func (h *History) Before(p *schemas.Policy, c Call) guards.Verdict {
	steps := h.steps(func(o Observation) bool { return o.Print == c.Print }, 10)
	if len(steps) < 2 || p.Repetition.Mode == schemas.ModeOff {
		return guards.Verdict{}
	}
	return guards.Verdict{
		Action: guards.Nudge, Guard: schemas.GuardRepetition, Evidence: steps,
		Message: fmt.Sprintf("You already called %q with these arguments at steps %v; try a different approach or call the `abort` tool.", c.Name, steps),
	}
}

// Record takes in a call's outcome and judges the run.
func (h *History) Record(p *schemas.Policy, o Observation) guards.Verdict {
	if o.Poll {
		return guards.Verdict{}
	}
	h.recent = append(h.recent[max(0, len(h.recent)-remembered+1):], o)
	plain := p.Repetition.SameCall > 0
	steps := h.steps(func(e Observation) bool {
		return e.Print == o.Print && (plain || e.Refused || o.Refused || e.Result == o.Result)
	}, p.Repetition.Window)
	if len(steps) < cmp.Or(p.Repetition.SameCall, 6) || p.Repetition.Mode == schemas.ModeOff {
		return guards.Verdict{}
	}
	return guards.Verdict{
		Action: guards.Halt, Guard: schemas.GuardRepetition, Reason: schemas.RepetitionDetected, Evidence: steps,
		Message: fmt.Sprintf("The run called %q with the same arguments %d times.", o.Name, len(steps)),
	}
}

// UserSpoke notes a new message from the user.
func (h *History) UserSpoke() { h.recent = nil }

// Progress notes the agent's own measure of progress; higher is better.
func (h *History) Progress(value float64) {
	if h.best == nil || value > *h.best {
		h.best, h.recent = &value, nil
	}
}

// Reset forgets all evidence.
func (h *History) Reset() { *h = History{} }
