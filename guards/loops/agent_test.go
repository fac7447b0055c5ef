package loops_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/schemas"
)

// step is a scripted tool call, with the text that the tool answers.
type step struct {
	name, args, result      string
	poll, failed, transient bool
}

// script gives an agent's calls by position, from 0.
type script func(i int) step

// agent drives a History as the runtime does. Positions count from 1, and 0 means never.
type agent struct {
	policy  schemas.Policy
	effect  schemas.Effect
	history loops.History

	calls                       int
	nudgedAt, refusedAt, haltAt int
	nudge, halt                 guards.Verdict
}

func (a *agent) call(s step) {
	a.calls++
	call := loops.Call{Step: a.calls, Name: s.name, Effect: a.effect, Poll: s.poll, Print: loops.PrintCall(s.name, []byte(s.args), nil)}
	before := a.history.Before(&a.policy, call)
	o := loops.Observation{Call: call, Nudged: before.Action == guards.Nudge, Refused: before.Action == guards.Refuse}
	if o.Nudged && a.nudgedAt == 0 {
		a.nudgedAt, a.nudge = a.calls, before
	}
	if o.Refused && a.refusedAt == 0 {
		a.refusedAt = a.calls
	}
	if !o.Refused {
		o.Result, o.Failed, o.Transient = loops.PrintResult([]byte(s.args), []byte(quote(s.result))), s.failed, s.transient
	}
	if v := a.history.Record(&a.policy, o); v.Action == guards.Halt && a.haltAt == 0 {
		a.haltAt, a.halt = a.calls, v
	}
}

// play makes up to n calls, and stops at a halt.
func (a *agent) play(n int, next script) *agent {
	for i := 0; i < n && a.haltAt == 0; i++ {
		a.call(next(i))
	}
	return a
}

func always(s step) script { return func(int) step { return s } }

// inTurn runs the scripts round-robin, and gives each the number of the round.
func inTurn(scripts ...script) script {
	return func(i int) step { return scripts[i%len(scripts)](i / len(scripts)) }
}

// numbered puts the position in place of each # in the arguments and the result.
func numbered(name, args, result string) script {
	return func(i int) step {
		fill := strings.NewReplacer("#", fmt.Sprint(i+1))
		return step{name: name, args: fill.Replace(args), result: fill.Replace(result)}
	}
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

func random(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 1)) }

// prose returns n made-up words, the same for the same seed.
func prose(seed, n int) string {
	r := random(seed)
	words := make([]string, n)
	for i := range words {
		for range 2 + r.IntN(3) {
			words[i] += string("bdgklmprstvz"[r.IntN(12)]) + string("aiu"[r.IntN(3)])
		}
	}
	return strings.Join(words, " ")
}

func uuid(seed int) string {
	r := random(seed)
	return fmt.Sprintf("%08x-%04x-4%03x-a%03x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), r.IntN(1<<12), r.Int64N(1<<48))
}

var stuck = always(step{name: "search", args: `{"query":"weather in Paris"}`, result: "Cloudy, 12 degrees."})
