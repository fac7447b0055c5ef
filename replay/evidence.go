package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/schemas"
)

// maxPolls bounds how many different polls a run's state follows at once.
const maxPolls = 256

// poll is a poll's latest answer, and the run's time and spend when it first came.
type poll struct {
	answer  schemas.ResultPrint
	step    int
	elapsed time.Duration
	spent   schemas.Money
}

// trip keeps a verdict against the run, as its guard's mode asks, unless an earlier one stands.
func (r *Run) trip(v guards.Verdict) {
	if v.Action == guards.Allow || r.Halt != nil || r.Tree.Imported {
		return
	}
	switch r.Tree.Policy.Mode(v.Guard) {
	case schemas.ModeOff:
		return
	case schemas.ModeObserve:
		if !slices.ContainsFunc(r.observe, func(seen guards.Verdict) bool { return seen.Guard == v.Guard }) {
			set(r.draft(), &r.observe, append(r.observe, v))
		}
		return
	case schemas.ModeEscalate:
		v.Action = guards.Escalate
	case schemas.ModeHalt:
	}
	if v.Action > r.Trip.Action {
		set(r.draft(), &r.Trip, v)
	}
}

func (r *Run) checkBudgets() {
	for a := range r.Lineage() {
		if a.Limits != (schemas.Limits{}) {
			a.trip(a.Budget(guards.Fleet{}, r.Tree.At).Overrun())
		}
	}
}

func (r *Run) observeResult(s *Step, e *schemas.StepResult) {
	switch d := r.draft(); {
	case e.Score != nil:
		r.observeScore(*e.Score)
	case s.Kind != schemas.KindTool || r.Tree.Imported:
	case d.open:
		set(d, &r.unobserved, append(r.unobserved, s))
	default:
		seen := s.observation()
		if seen.Poll {
			r.observePoll(s, seen.Print, seen.Result)
		}
		r.trip(r.history.Record(r.Tree.Policy, seen))
	}
}

func (s *Step) observation() loops.Observation {
	intent, e := s.Last().Intent, s.Result
	return loops.Observation{
		Call:   loops.Call{Step: s.Number, Name: s.Name, Effect: s.Effect, Poll: intent.Poll, Print: intent.Print},
		Result: e.Print, Failed: e.Error != nil, Transient: e.Error.Transient(),
		Nudged: len(s.Attempts[0].Intent.Notices) > 0,
	}
}

// Unremarkable reports whether a step is done with nothing to tell the model,
// and the loop guards will allow the results in the draft once those are stored.
// Only then may the step that follows it share its commit.
func (r *Run) Unremarkable(key string) bool {
	if s := r.Step(key); s == nil || s.State != Done || len(s.Notices) > 0 {
		return false
	}
	history := r.history.Clone()
	return !slices.ContainsFunc(r.unobserved, func(s *Step) bool {
		seen := s.observation()
		return seen.Poll || history.Record(r.Tree.Policy, seen).Action != guards.Allow
	})
}

func (r *Run) observeRefusal(s *Step) {
	r.checkBudgets()
	if s.Kind == schemas.KindTool && s.Refusal.Guard != "" && !r.draft().open {
		call := loops.Call{Step: s.Number, Name: s.Name, Effect: schemas.StricterEffect(s.Effect, ""), Print: s.Refusal.Print}
		r.trip(r.history.Record(r.Tree.Policy, loops.Observation{Call: call, Refused: true}))
	}
}

func (r *Run) observePoll(s *Step, call schemas.CallPrint, answer schemas.ResultPrint) {
	now := poll{answer, s.Number, r.Elapsed(r.Tree.At), r.Spent.Cost}
	first, known := r.polls[call.Hash]
	if !known || first.answer != answer {
		if len(r.polls) == maxPolls {
			clear(r.polls)
		}
		put(r.draft(), &r.polls, call.Hash, now)
		return
	}
	v := guards.Poll(s.Name, r.Tree.Policy.Tool(s.Name), now.elapsed-first.elapsed, now.spent-first.spent)
	v.Evidence = []int{first.step, s.Number}
	r.trip(v)
}

func (r *Run) observeScore(score float64) {
	below := r.Tree.Policy.Judge.Below
	if score >= below {
		set(r.draft(), &r.lowScore, 0)
		return
	}
	if r.lowScore != 0 {
		r.trip(guards.Verdict{
			Action: guards.Halt, Guard: schemas.GuardJudge, Reason: schemas.NoProgress, Evidence: []int{r.lowScore, r.judged},
			Message: fmt.Sprintf("The judge scored the run's progress below %g twice in a row, after steps %d and %d.", below, r.lowScore, r.judged),
		})
	}
	set(r.draft(), &r.lowScore, r.judged)
}

// JudgeDue reports whether the model judge should score the run now.
func (r *Run) JudgeDue() bool {
	j := r.Tree.Policy.Judge
	if j.Every == 0 || j.Mode == schemas.ModeOff || r.Calls-r.judged < j.Every || r.Status() != schemas.Running {
		return false
	}
	for s := range r.inFlight {
		if s.Role == schemas.RoleJudge {
			return false
		}
	}
	return true
}
