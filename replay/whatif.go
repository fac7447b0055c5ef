package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

// TrialGuards lists the guards that a recording can be tried against.
var TrialGuards = []schemas.Guard{
	schemas.GuardBudget, schemas.GuardRepetition, schemas.GuardProgress, schemas.GuardJudge, schemas.GuardApproval, schemas.GuardFanOut,
}

// WhatIf folds the recording again under a resolved policy, asking the guards
// before each step as a worker does. If only names any guards, the others are
// left out. It returns a Trial for each run, the root first.
//
// A recorded agent cannot react, so only a halt or an escalation changes what
// follows: it drops the rest of that run and of its descendants.
func (rec *Recording) WhatIf(policy schemas.Policy, only []schemas.Guard) ([]Trial, error) {
	if rec.Tree == nil || rec.Tree.Root == nil {
		return nil, nil
	}
	if len(only) == 0 {
		only = TrialGuards
	}
	sim := &simulation{real: rec.Tree, tree: &Tree{}, policy: withOnly(policy, only), only: only, trials: map[string]*Trial{}}
	trials := make([]Trial, len(rec.Tree.Runs))
	for i, r := range rec.Tree.Runs {
		sim.trials[r.Path] = &trials[i]
	}
	for _, e := range rec.events {
		if event, ok := e.Event.(schemas.RunEvent); ok {
			if err := sim.take(event, e.at); err != nil {
				return nil, fmt.Errorf("run %q: %s: %w", rec.Tree.ID, schemas.TypeOf(event), err)
			}
		}
	}
	for _, r := range rec.Tree.Runs {
		sim.conclude(r)
	}
	return trials, nil
}

// withOnly turns off the guards that are not named or, where a policy cannot, has them observe.
func withOnly(p schemas.Policy, only []schemas.Guard) *schemas.Policy {
	modes := map[schemas.Guard]*schemas.Mode{
		schemas.GuardRepetition: &p.Repetition.Mode, schemas.GuardProgress: &p.Progress.Mode, schemas.GuardJudge: &p.Judge.Mode,
	}
	for _, g := range TrialGuards {
		switch {
		case slices.Contains(only, g):
		case modes[g] != nil:
			*modes[g] = schemas.ModeOff
		default:
			p.Observe = append(slices.Clip(p.Observe), g)
		}
	}
	if !slices.Contains(only, schemas.GuardBudget) && !slices.Contains(only, schemas.GuardFanOut) {
		p.Limits = schemas.Limits{} // nobody would hear of them, and to check them takes time
	}
	if p.Judge.Every == 0 {
		p.Judge.Mode = schemas.ModeOff
	}
	return &p
}

// simulation is a second fold of a recording, which the guards may stop.
type simulation struct {
	real, tree *Tree
	policy     *schemas.Policy
	only       []schemas.Guard
	trials     map[string]*Trial // by path
}

func (t *Trial) stopped() bool { return t.Halted || t.Escalated }

// take folds a recorded event as this policy would have had it, unless its run would have been stopped.
func (sim *simulation) take(e schemas.RunEvent, at time.Time) error {
	if start, ok := e.(*schemas.RunStarted); ok {
		return sim.start(*start, at)
	}
	r := sim.tree.Run(e.RunPath())
	if r == nil {
		return nil // it would not have started
	}
	trial := sim.trials[r.Path]
	if result, ok := e.(*schemas.StepResult); ok {
		return sim.result(r, result, at)
	}
	if sim.enforce(r, at); trial.stopped() {
		return nil
	}
	switch recorded := e.(type) {
	case *schemas.StepIntent:
		intent, err := sim.intent(r, *recorded, at)
		if err != nil || trial.stopped() {
			return err
		}
		e = intent
	case *schemas.StepRefused:
		if !recorded.Copied && len(r.stepAttempts(recorded.Step)) == 0 {
			sim.obey(r, r.Admit(Request{Call: recorded.Call, Print: recorded.Print, Extra: []guards.Verdict{{Action: guards.Refuse}}}, guards.Fleet{}, at), at)
		}
	case *schemas.RunHalted:
		sim.admitNext(r, recorded.Next, at)
	case *schemas.RunResumed:
		resumed := *recorded
		resumed.Limits, e = schemas.Limits{}, &resumed
	case *schemas.GuardObserved:
		return nil
	}
	if trial.stopped() {
		return nil
	}
	err := sim.tree.Apply(e, at)
	sim.enforce(r, at)
	return err
}

func (r *Run) stepAttempts(key string) []Attempt {
	if s := r.Step(key); s != nil {
		return s.Attempts
	}
	return nil
}

func (sim *simulation) start(e schemas.RunStarted, at time.Time) error {
	if e.Run == "" {
		e.Policy, e.Imported = sim.policy, false
		return sim.tree.Apply(&e, at)
	}
	path := sim.real.Run(e.Run).Parent.Path
	if parent := sim.tree.Run(path); parent != nil && !sim.trials[path].stopped() {
		sim.obey(parent, parent.Admit(Request{Call: schemas.Call{Step: e.Step, Kind: schemas.KindChild, Name: e.Name}}, guards.Fleet{}, at), at)
	}
	if parent := sim.trials[path]; parent.stopped() {
		sim.trials[e.Run].stopLike(parent)
		return nil
	}
	return sim.tree.Apply(&e, at)
}

// intent asks the guards about a recorded attempt, and returns it as this policy would have stored it.
func (sim *simulation) intent(r *Run, e schemas.StepIntent, at time.Time) (*schemas.StepIntent, error) {
	if e.Role != "" || e.Copied {
		return &e, nil
	}
	req := Request{Call: e.Call, Effect: e.Effect, Poll: e.Poll, Print: e.Print, Hold: e.Hold}
	var args []byte
	if e.Kind == schemas.KindTool {
		var err error
		if args, err = sim.real.Text(cmp.Or(sim.real.Run(r.Path).Step(e.Step).Args, &e.Args)); err != nil {
			return nil, err
		}
		tool := sim.policy.Tool(e.Name)
		// The log does not say whether the code declared the effect, or a policy or the default gave it.
		if tool.Effect != "" && (e.Effect == schemas.Write || e.Effect == sim.real.Policy.Tool(e.Name).Effect) {
			req.Effect = ""
		}
		req.Under(tool, args)
	}
	d := r.Admit(req, guards.Fleet{}, at)
	if sim.obey(r, d, at); d.Action <= guards.Wait && e.Kind == schemas.KindTool && e.Attempt == 0 {
		sim.gate(r, req, args)
	}
	e.Effect, e.Poll, e.Print, e.Notices, e.TimeoutUS = req.Effect, req.Poll, req.Print, d.Notices, sim.timeout(r, &e, at).Microseconds()
	return &e, nil
}

// timeout keeps a recorded time-out that is longer than its policy gave, since the code asked for that.
func (sim *simulation) timeout(r *Run, e *schemas.StepIntent, at time.Time) time.Duration {
	was := sim.real.Policy
	given := cmp.Or(was.Tool(e.Name).Timeout, was.ToolTimeout)
	if e.Kind == schemas.KindModel {
		given = was.ModelTimeout
	}
	if e.Timeout() > given {
		return r.Timeout(e.Call, e.Timeout(), guards.Fleet{}, at)
	}
	return r.Timeout(e.Call, 0, guards.Fleet{}, at)
}

func (sim *simulation) gate(r *Run, req Request, args []byte) {
	why := guards.Approval(sim.policy, req.Name, req.Effect, args, req.Hold)
	switch {
	case why == "":
	case sim.policy.Mode(schemas.GuardApproval) == schemas.ModeObserve:
		sim.observe(r, []guards.Verdict{{Guard: schemas.GuardApproval, Message: guards.ApprovalMessage(req.Name, why)}})
	default:
		sim.trials[r.Path].Approvals++
	}
}

// result also settles a step that was in flight when its run was stopped.
func (sim *simulation) result(r *Run, e *schemas.StepResult, at time.Time) error {
	attempts := r.stepAttempts(e.Step)
	if e.Attempt >= len(attempts) {
		return nil
	}
	intent := attempts[e.Attempt].Intent
	if intent.Role == "" && !intent.Copied && time.Duration(e.LatencyUS)*time.Microsecond > intent.Timeout() && slices.Contains(sim.only, schemas.GuardBudget) {
		sim.trials[r.Path].Timeouts++
	}
	err := sim.tree.Apply(e, at)
	sim.enforce(r, at)
	return err
}

// admitNext asks about the call at which a recorded run was halted. The log has
// only its name, so the tree's last call of that name stands in for it.
func (sim *simulation) admitNext(r *Run, name string, at time.Time) {
	if name == "" || r.Halt != nil || r.Finish != nil {
		return
	}
	draw := guards.Draw{NewStep: true}
	for m := range r.Family() {
		for _, s := range m.Steps {
			if s.Name == name && s.Last() != nil {
				draw.Model, draw.Hold = s.Kind == schemas.KindModel, s.Last().Intent.Hold
				if learned := sim.tree.Estimate(s.Kind, name, 0); learned.Spend().Covers(draw.Hold.Spend()) {
					draw.Hold = learned
				}
			}
		}
	}
	var d Decision
	r.admitDraw(&d, draw, guards.Fleet{}, at)
	sim.obey(r, d, at)
}

// enforce stops the run, or an ancestor, if the fold has a verdict against it.
func (sim *simulation) enforce(r *Run, at time.Time) {
	if r.Finish != nil {
		return
	}
	if target, v := r.Overdue(guards.Fleet{}, at); target != nil {
		sim.stop(target, v, at)
	}
}

func (sim *simulation) obey(r *Run, d Decision, at time.Time) {
	trial := sim.trials[r.Path]
	sim.observe(r, d.Observed)
	switch {
	case d.Action >= guards.Escalate:
		sim.stop(d.Target, d.Verdict, at)
	case d.Action == guards.Refuse && d.Guard != "":
		trial.Refusals++
	case len(d.Notices) > 0:
		trial.Nudges++
	}
}

func (sim *simulation) observe(r *Run, verdicts []guards.Verdict) {
	r.Observed = append(r.Observed, r.Unrecorded(verdicts)...)
}

// stop ends a run and its unfinished descendants.
func (sim *simulation) stop(target *Run, v guards.Verdict, at time.Time) {
	trial := sim.trials[target.Path]
	trial.Halted, trial.Escalated = v.Action == guards.Halt, v.Action == guards.Escalate
	trial.Reason, trial.Guard, trial.Message, trial.Evidence = v.Reason, v.Guard, v.Message, v.Evidence
	sim.tree.At = at
	target.halted(target.HaltEvent(v))
	for m := range target.Family() {
		if m.Finish == nil {
			sim.trials[m.Path].stopLike(trial)
			_ = m.finished(&schemas.RunFinished{On: m.On(), Reason: v.Reason}) // fails only for a finished run
		}
	}
}

func (t *Trial) stopLike(ancestor *Trial) {
	t.Halted, t.Escalated, t.Reason, t.Guard, t.Message = ancestor.Halted, ancestor.Escalated, ancestor.Reason, ancestor.Guard, ancestor.Message
}

// conclude fills in a recorded run's Trial. Its parent's is complete.
func (sim *simulation) conclude(recorded *Run) {
	trial, r := sim.trials[recorded.Path], sim.tree.Run(recorded.Path)
	trial.ID, trial.Total, trial.Success = recorded.ID(), amountOf(recorded), recorded.Success()
	if trial.Recorded, _ = recorded.Why(); recorded.Parent != nil {
		trial.Parent = recorded.Parent.ID()
	}
	if r == nil {
		if trial.Halted {
			trial.Saved = trial.Total
		}
		return
	}
	for m := range r.Family() {
		if sim.trials[m.Path].Halted {
			trial.Saved = trial.Total.minus(amountOf(r))
			break
		}
	}
	sim.observe(r, nil) // what the fold itself has found since the last step
	trial.Observed = slices.DeleteFunc(r.Observed, func(e *schemas.GuardObserved) bool { return !slices.Contains(sim.only, e.Guard) })
	trial.StepsRun = r.Calls
	trial.Unjudged = sim.policy.Judge.Mode != schemas.ModeOff && r.Calls >= sim.policy.Judge.Every
	for _, s := range r.Steps {
		if s.Kind == schemas.KindTool {
			trial.ToolCallsRun++
		}
		if s.Result != nil && s.Result.Score != nil {
			trial.Unjudged = false
		}
	}
}
