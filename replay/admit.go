package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/schemas"
)

// Request asks to admit one attempt at a step.
type Request struct {
	schemas.Call
	Effect schemas.Effect
	Poll   bool
	Print  schemas.CallPrint
	Hold   schemas.Usage
	// Extra holds the verdicts of the user's own guards.
	Extra []guards.Verdict
}

// Under applies what a policy says about a tool to a call as its code declares it.
func (req *Request) Under(tool schemas.ToolPolicy, args []byte) {
	req.Effect, req.Poll = schemas.StricterEffect(req.Effect, tool.Effect), req.Poll || tool.Poll
	if len(tool.Identity) > 0 {
		req.Print = loops.PrintCall(req.Name, args, tool.Identity)
	}
}

// Decision is what all the guards together make of a request.
type Decision struct {
	guards.Verdict
	Target   *Run             // the run to halt: the one that asked, or an ancestor
	Notices  []schemas.Notice // nudges
	Observed []guards.Verdict // from guards that only observe
}

func (d *Decision) consider(r *Run, v guards.Verdict) {
	switch {
	case v.Action == guards.Allow:
	case r.Tree.Policy.Mode(v.Guard) == schemas.ModeObserve:
		if v.Action > guards.Wait {
			d.Observed = append(d.Observed, v)
		}
	case v.Action == guards.Nudge:
		d.Notices = append(d.Notices, schemas.Notice{Guard: v.Guard, Message: v.Message})
	default:
		d.enforce(r, v)
	}
}

func (d *Decision) enforce(r *Run, v guards.Verdict) {
	if v.Action > d.Action {
		d.Verdict, d.Target = v, r
	}
}

// binding is Budget with only the limits that a guard enforces. If the policy
// sets the guard to observe, those are the fleet's: a run cannot opt out of them.
func (r *Run) binding(guard schemas.Guard, fleet guards.Fleet, now time.Time) guards.Budget {
	b := r.Budget(fleet, now)
	if r.observes(guard) {
		if b.Limits = fleet.Limits; r.Parent != nil {
			b.Limits = schemas.Limits{}
		}
	}
	return b
}

func (r *Run) observes(guard schemas.Guard) bool {
	return r.Tree.Policy.Mode(guard) == schemas.ModeObserve
}

// Admit asks every guard but approval and the tenant's ceiling, which need the
// arguments and the ledger. The run must not be halted.
func (r *Run) Admit(req Request, fleet guards.Fleet, now time.Time) Decision {
	var d Decision
	if d.Target, d.Verdict = r.Overdue(fleet, now); d.Action == guards.Halt {
		return d
	}
	d.consider(r, r.Trip)
	s := r.Step(req.Step)
	first := s == nil || len(s.Attempts) == 0
	draw := guards.Draw{Hold: req.Hold, NewStep: first && req.Kind.IsCall(), Model: req.Kind == schemas.KindModel}
	r.admitDraw(&d, draw, fleet, now)
	switch req.Kind {
	case schemas.KindChild:
		d.enforce(r, r.fanOut(true, func(a *Run) schemas.Limits { return a.binding(schemas.GuardFanOut, fleet, now).Limits }))
		if r.observes(schemas.GuardFanOut) {
			d.consider(r, r.fanOut(true, func(a *Run) schemas.Limits { return a.Limits }))
		}
	case schemas.KindTool:
		d.consider(r, fleet.Check(schemas.TargetTool, req.Name))
		if first {
			call := loops.Call{Step: r.Calls + 1, Name: req.Name, Effect: req.Effect, Poll: req.Poll, Print: req.Print}
			d.consider(r, r.history.Before(r.Tree.Policy, call))
		}
	default:
	}
	for _, v := range req.Extra {
		d.consider(r, v)
	}
	if d.Action == guards.Refuse && first && !draw.NewStep { // a refusal is drawn on the step limit too
		r.admitDraw(&d, guards.Draw{NewStep: true}, fleet, now)
	}
	return d
}

func (r *Run) admitDraw(d *Decision, draw guards.Draw, fleet guards.Fleet, now time.Time) {
	for a := range r.Lineage() {
		if a.Limits == (schemas.Limits{}) {
			continue
		}
		d.enforce(a, a.binding(schemas.GuardBudget, fleet, now).Admit(draw))
		if r.observes(schemas.GuardBudget) {
			d.consider(a, a.Budget(fleet, now).Admit(draw))
		}
	}
}

// Fits returns the budgets' verdict alone on a draw.
func (r *Run) Fits(draw guards.Draw, fleet guards.Fleet, now time.Time) guards.Verdict {
	var d Decision
	r.admitDraw(&d, draw, fleet, now)
	return d.Verdict
}

// fanOut judges one more busy child of r: a new one, or one that comes back to work.
func (r *Run) fanOut(isNew bool, limits func(*Run) schemas.Limits) (worst guards.Verdict) {
	var depth int64
	for a := range r.Lineage() {
		depth++
		family := guards.Family{Active: a.active + 1}
		if a != r && r.isActive() {
			family.Active = 0 // the child takes over its parent's place
		}
		if isNew {
			family.Depth, family.Total = depth, a.descendants+1
		}
		if v := guards.FanOut(limits(a), family); v.Action > worst.Action {
			worst = v
		}
	}
	return worst
}

// HasPlace reports whether the run may be claimed without passing a limit on concurrent children.
func (r *Run) HasPlace(fleet guards.Fleet) bool {
	limits := func(a *Run) schemas.Limits { return a.binding(schemas.GuardFanOut, fleet, time.Time{}).Limits }
	return r.busy || r.Parent == nil || r.busyChildren > 0 || r.Parent.fanOut(false, limits).Action == guards.Allow
}

// Overdue returns the outermost of the run and its ancestors that should be
// halted now and is not, with the verdict.
func (r *Run) Overdue(fleet guards.Fleet, now time.Time) (target *Run, verdict guards.Verdict) {
	for a := range r.Lineage() {
		if v := a.overdue(fleet, now); v.Action == guards.Halt {
			target, verdict = a, v
		}
	}
	return target, verdict
}

func (r *Run) overdue(fleet guards.Fleet, now time.Time) guards.Verdict {
	t := r.Tree
	if r.Halt != nil || r.Finish != nil || t.Imported {
		return guards.Verdict{}
	}
	if r.Trip.Action == guards.Halt {
		return r.Trip
	}
	for _, v := range [...]guards.Verdict{fleet.Check(schemas.TargetTenant, t.Tenant), fleet.Check(schemas.TargetAgent, r.Start.Agent)} {
		if v.Action == guards.Halt {
			return v
		}
	}
	return r.binding(schemas.GuardBudget, fleet, now).Overrun()
}

// HaltEvent returns the event that records a verdict against the run.
func (r *Run) HaltEvent(v guards.Verdict) *schemas.RunHalted {
	return &schemas.RunHalted{
		On: r.On(), Generation: r.Generation,
		Reason: cmp.Or(v.Reason, schemas.Disabled), Message: v.Message, Guard: v.Guard, Evidence: v.Evidence,
	}
}

// Unrecorded returns events for those of the verdicts, and of the fold's own
// findings, that come from a guard which has no observation on record yet.
func (r *Run) Unrecorded(verdicts []guards.Verdict) []*schemas.GuardObserved {
	var events []*schemas.GuardObserved
	for _, v := range slices.Concat(r.observe, verdicts) {
		same := func(e *schemas.GuardObserved) bool { return e.Guard == v.Guard }
		if !slices.ContainsFunc(r.Observed, same) && !slices.ContainsFunc(events, same) {
			events = append(events, &schemas.GuardObserved{On: r.On(), Guard: v.Guard, Reason: v.Reason, Message: v.Message, Evidence: v.Evidence})
		}
	}
	return events
}

// TimeLeft returns how long the run may go on, by its own limit and its ancestors'.
func (r *Run) TimeLeft(fleet guards.Fleet, now time.Time) time.Duration {
	left := time.Duration(schemas.Unlimited)
	for a := range r.Lineage() {
		left = min(left, a.binding(schemas.GuardBudget, fleet, now).TimeLeft())
	}
	return left
}

// maxTimeout stands in for an unlimited time-out, so that a deadline is always a valid time.
const maxTimeout = 100 * 365 * 24 * time.Hour

// Timeout returns the time for one call. A time-out that the step or its tool
// asks for replaces the policy's, but not a child's or the fleet's, and all are
// clipped to the time that the run has left.
func (r *Run) Timeout(call schemas.Call, asked time.Duration, fleet guards.Fleet, now time.Time) time.Duration {
	of := func(l schemas.Limits) time.Duration {
		if call.Kind == schemas.KindModel {
			return cmp.Or(l.ModelTimeout, maxTimeout)
		}
		return cmp.Or(l.ToolTimeout, maxTimeout)
	}
	if call.Kind == schemas.KindTool {
		asked = cmp.Or(r.Tree.Policy.Tool(call.Name).Timeout, asked)
	}
	timeout := min(cmp.Or(asked, of(r.Tree.Root.Limits)), of(fleet.Limits), r.TimeLeft(fleet, now), maxTimeout)
	for a := r; a.Parent != nil; a = a.Parent {
		timeout = min(timeout, of(a.Limits))
	}
	return (max(timeout, 0) + time.Microsecond - 1).Truncate(time.Microsecond) // as it is stored, and never early
}

// Warnings returns the notices that are due once an attempt's result is in, and
// that the run has not had.
func (r *Run) Warnings(used schemas.Usage, fleet guards.Fleet, now time.Time) []schemas.Notice {
	var notices []schemas.Notice
	for a := range r.Lineage() {
		b := a.Budget(fleet, now)
		b.Spent = b.Spent.Plus(used)
		notices = append(notices, b.Warnings(func(limit string) bool {
			return r.warned[limit] || slices.ContainsFunc(notices, func(n schemas.Notice) bool { return n.Limit == limit })
		})...)
	}
	return notices
}
