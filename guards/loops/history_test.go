package loops_test

import (
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/schemas"
)

func reading(i int) step { return step{name: "read", args: fmt.Sprint(i), result: prose(i, 60)} }

func TestVerdictsNameTheirEvidence(t *testing.T) {
	t.Parallel()
	a := new(agent).play(2, reading).play(6, stuck)
	assert.Equal(t, guards.Verdict{
		Action: guards.Nudge, Guard: schemas.GuardRepetition, Evidence: []int{3, 4},
		Message: `You already called "search" with these arguments at steps 3 and 4, and the answer was one you already had. ` +
			"Try a different approach, or call the `abort` tool if the task cannot be done.",
	}, a.nudge)
	assert.Equal(t, guards.Verdict{
		Action: guards.Halt, Guard: schemas.GuardRepetition, Reason: schemas.RepetitionDetected, Evidence: []int{3, 4, 5, 6, 7},
		Message: `The run kept repeating calls that changed nothing: "search" at steps 3, 4, 5, 6 and 7.`,
	}, a.halt)

	a = new(agent).play(20, reworded(`{"query":"$"}`, "[]"))
	assert.Contains(t, a.nudge.Message, `Your calls to "search" at steps 1, 2, 3, 4, 5 and 6 brought nothing new.`)
	assert.Equal(t, `The last 16 tool calls brought nothing new: "search" at steps 1, 2, 3, 4, …, 14, 15 and 16.`, a.halt.Message)
	assert.Len(t, a.halt.Evidence, 16)
}

func TestEveryHaltFollowsAWarning(t *testing.T) {
	t.Parallel()
	halts := 0
	for seed := range 500 {
		r := random(seed)
		calls, results := 1+r.IntN(8), 1+r.IntN(4)
		a := (&agent{effect: schemas.Effects[seed%len(schemas.Effects)]}).play(60, func(int) step {
			result := r.IntN(results)
			return step{name: "tool", args: fmt.Sprint(r.IntN(calls)), result: prose(result, result*15), failed: r.IntN(8) == 0}
		})
		if a.haltAt > 0 {
			halts++
			require.True(t, a.nudgedAt > 0 && a.nudgedAt < a.haltAt, "seed %d", seed)
			require.Contains(t, a.halt.Evidence, a.haltAt, "seed %d", seed)
		}
	}
	assert.Greater(t, halts, 100)
}

func TestModes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		repetition, progress schemas.Mode
		want                 schemas.Guard
	}{
		{"", "", schemas.GuardRepetition},
		{schemas.ModeOff, "", schemas.GuardProgress},
		{schemas.ModeObserve, "", schemas.GuardProgress},
		{schemas.ModeObserve, schemas.ModeEscalate, schemas.GuardProgress},
		{schemas.ModeEscalate, schemas.ModeObserve, schemas.GuardRepetition},
		{schemas.ModeObserve, schemas.ModeOff, schemas.GuardRepetition},
		{schemas.ModeOff, schemas.ModeOff, ""},
	} {
		var a agent
		a.policy.Repetition.Mode, a.policy.Progress.Mode = c.repetition, c.progress
		for i := range 30 {
			a.haltAt = 0
			a.call(stuck(i))
		}
		assert.Equal(t, c.want, a.halt.Guard, "%+v", c)
		assert.Equal(t, c.want == "", a.nudgedAt == 0, "%+v", c)
	}
}

func TestPlainRule(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rule     schemas.Repetition
		next     script
		evidence []int
	}{
		"three in a row":       {schemas.Repetition{SameCall: 3}, stuck, []int{1, 2, 3}},
		"whatever the results": {schemas.Repetition{SameCall: 3}, numbered("next", `{}`, "#"), []int{1, 2, 3}},
		"failures all run":     {schemas.Repetition{SameCall: 3}, always(step{name: "a", failed: true}), []int{1, 2, 3}},
		"within the window":    {schemas.Repetition{SameCall: 3, Window: 5}, inTurn(stuck, reading), []int{1, 3, 5}},
		"beyond the window":    {schemas.Repetition{SameCall: 3, Window: 4}, inTurn(stuck, reading), nil},
		"in the whole run":     {schemas.Repetition{SameCall: 2}, func(i int) step { return reading(i % 250) }, []int{1, 251}},
		"polls are exempt":     {schemas.Repetition{SameCall: 2}, always(step{name: "a", poll: true}), nil},
	} {
		a := (&agent{policy: schemas.Policy{Repetition: c.rule}}).play(300, c.next)
		assert.Equal(t, c.evidence, a.halt.Evidence, name)
		assert.Zero(t, a.refusedAt, name)
	}
	a := (&agent{policy: schemas.Policy{Repetition: schemas.Repetition{SameCall: 40}}}).play(50, stuck)
	assertHalted(t, a, schemas.RepetitionDetected, 39)
	assert.Equal(t, 40, a.haltAt)
}

func TestNewInformationClearsTheEvidence(t *testing.T) {
	t.Parallel()
	for name, inform := range map[string]func(*loops.History, int){
		"the user speaks":      func(h *loops.History, _ int) { h.UserSpoke() },
		"a new best":           func(h *loops.History, i int) { h.Progress(float64(i - 100)) },
		"L11 operator resumes": func(h *loops.History, _ int) { h.Reset() },
	} {
		var a agent
		for i := range 50 {
			a.play(2, stuck)
			inform(&a.history, i)
		}
		assert.Zero(t, a.haltAt, name)
		assert.NotZero(t, a.play(6, stuck).haltAt, name)
	}
}

func TestStalledMeasureHalts(t *testing.T) {
	t.Parallel()
	var a agent
	a.history.Progress(math.NaN())
	for i := 0; i < 30 && a.haltAt == 0; i++ {
		a.call(reading(i))
		for range 5 { // reports with no call between them count once
			a.history.Progress(float64(1 - i%2))
		}
	}
	assert.Equal(t, 8, a.nudgedAt)
	assert.Equal(t, 18, a.haltAt)
	assert.Equal(t, "The agent's measure of progress has not passed 1 in its last 16 reports.", a.halt.Message)
}

func observations(n int) []loops.Observation {
	all := make([]loops.Observation, n)
	for i := range all {
		s := reading(i)
		all[i].Call = loops.Call{Step: i + 1, Name: s.name, Print: loops.PrintCall(s.name, []byte(s.args), nil)}
		all[i].Result = loops.PrintResult([]byte(s.args), []byte(quote(s.result)))
	}
	return all
}

// Not parallel, since it reads the size of the heap.
func TestStateIsBounded(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	steps := observations(500)
	for _, c := range []struct{ runs, calls, sameCall, limit int }{
		{1000, 8, 0, 4 << 10},
		{50, 500, 0, 8 << 10},
		{1, 15_000, 1000, 160 << 10},
	} {
		policy := schemas.Policy{Repetition: schemas.Repetition{SameCall: c.sameCall}}
		before := heap()
		histories := make([]loops.History, c.runs)
		for i := range c.runs * c.calls {
			histories[i/c.calls].Record(&policy, steps[i%len(steps)])
		}
		size := (heap() - before) / c.runs
		t.Logf("%+v: %d bytes a run", c, size)
		assert.Less(t, size, c.limit)
		runtime.KeepAlive(histories)
	}
	runtime.KeepAlive(steps)
}

func BenchmarkRecord(b *testing.B) {
	var (
		h      loops.History
		policy schemas.Policy
	)
	steps := observations(1000)
	for i := 0; b.Loop(); i++ {
		h.Record(&policy, steps[i%len(steps)])
	}
}
