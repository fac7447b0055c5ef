package replay

import (
	"fmt"
	"time"

	"github.com/reins/reins/schemas"
)

// StepState is where a step stands.
type StepState string

// The states of a step.
const (
	Asking   StepState = "needs_approval"
	Ready    StepState = "ready" // approved, or free to be tried again
	InFlight StepState = "in_flight"
	InDoubt  StepState = "in_doubt" // it may have had its effect, so it cannot be tried again
	Done     StepState = "done"     // its result or error stands
	Refused  StepState = "refused"
)

// Step is one position in a run.
type Step struct {
	schemas.Call // Step is its present key
	Run          *Run
	Origin       string // its first key, which an accepted divergence does not change
	Place        int    // in Run.Steps
	Number       int    // among the run's model and tool calls, from 1
	Era          int
	At           time.Time
	State        StepState
	Effect       schemas.Effect
	Role         schemas.Role
	Args         *schemas.Payload

	Attempts []Attempt
	Tries    int  // attempts that ended in a transient error
	Unknown  bool // an attempt may have had its effect, and nobody has said
	Copied   bool // by a fork, so it is neither work nor evidence of this run
	// Accepted says that an operator let this step stand for a call of its name with other arguments.
	Accepted bool

	// What the agent is given. Notices go with any of the others.
	Result     *schemas.StepResult
	Resolution *schemas.StepResolved
	Refusal    *schemas.StepRefused
	Value      *schemas.ValueRecorded
	Child      *Run
	Notices    []schemas.Notice

	Ask *Ask
}

// Attempt is one try at a step.
type Attempt struct {
	Intent    *schemas.StepIntent
	Result    *schemas.StepResult // nil while in flight, or if it was lost
	Began     time.Time
	Charged   schemas.Usage
	Estimated bool

	settled bool
	lease   *Lease
}

// Deadline is the time after which the attempt's call does not start.
func (a *Attempt) Deadline() time.Time { return a.Began.Add(a.Intent.Timeout()) }

// Settled reports whether the attempt's hold has ended.
func (a *Attempt) Settled() bool { return a.settled }

// Settled returns the step and attempt that a folded result ended, or nil if it came twice and did nothing.
func (r *Run) Settled(e *schemas.StepResult) (*Step, *Attempt) {
	if s := r.Step(e.Step); s != nil && e.Attempt < len(s.Attempts) && s.Attempts[e.Attempt].Result == e {
		return s, &s.Attempts[e.Attempt]
	}
	return nil, nil
}

// Last returns the latest attempt, or nil.
func (s *Step) Last() *Attempt {
	if len(s.Attempts) == 0 {
		return nil
	}
	return &s.Attempts[len(s.Attempts)-1]
}

// Charged adds up all attempts.
func (s *Step) Charged() (sum schemas.Usage) {
	for i := range s.Attempts {
		sum = sum.Plus(s.Attempts[i].Charged)
	}
	return sum
}

// Output returns the payload that the step gave the agent, or nil.
func (s *Step) Output() *schemas.Payload {
	switch {
	case s.Result != nil:
		return &s.Result.Result
	case s.Resolution != nil && s.Resolution.Done:
		return &s.Resolution.Result
	case s.Value != nil:
		return &s.Value.Value
	}
	return nil
}

// Failure returns the error that the step gave the agent, or nil.
func (s *Step) Failure() *schemas.Failure {
	if s.Result == nil {
		return nil
	}
	return s.Result.Error
}

// Label names the step for people: `step 3 ("refund")`.
func (s *Step) Label() string {
	if s.Number == 0 {
		return fmt.Sprintf("the %s %q", s.Kind, s.Name)
	}
	return fmt.Sprintf("step %d (%q)", s.Number, s.Name)
}

// stepFor returns the step at the call's key, made if need be, for the caller to change.
func (r *Run) stepFor(call schemas.Call) *Step { return r.stepWithRole(call, "") }

func (r *Run) stepWithRole(call schemas.Call, role schemas.Role) *Step {
	d := r.draft()
	s := r.Step(call.Step)
	if s != nil {
		keep(d, s)
		s.Call = call
		return s
	}
	s = &Step{Call: call, Run: r, Origin: call.Step, Era: r.Era, At: r.Tree.At, State: Ready, Role: role}
	if call.Kind.IsCall() && role != schemas.RoleJudge {
		set(d, &r.Calls, r.Calls+1)
		s.Number = r.Calls
	}
	if s.Place = len(r.Steps); placeOf(call.Step) != s.Place {
		put(d, &r.byKey, call.Step, s)
	}
	set(d, &r.Steps, append(r.Steps, s))
	return s
}

func (s *Step) stateError() error { return fmt.Errorf("step %s is %s", s.Step, s.State) }

func (r *Run) intent(e *schemas.StepIntent) error {
	if err := e.Hold.Validate(); err != nil {
		return err
	}
	t, d := r.Tree, r.draft()
	s := r.stepWithRole(e.Call, e.Role)
	if (s.State != Ready && s.State != Asking) || e.Attempt != len(s.Attempts) {
		return s.stateError()
	}
	s.State, s.Effect, s.Resolution, s.Copied = InFlight, e.Effect, nil, e.Copied
	s.Attempts = append(s.Attempts, Attempt{Intent: e, Began: t.At, lease: t.Lease})
	s.Notices = append(s.Notices, e.Notices...)
	if e.Args.Size > 0 {
		s.Args = &e.Args
	}
	put(d, &r.inFlight, s, struct{}{})
	t.Lease.hold(d, e.Hold)
	r.count(func(sum *Totals) {
		sum.InFlight++
		sum.Held = sum.Held.Plus(e.Hold)
		if e.Copied {
			sum.Copied++
			return
		}
		sum.Nudges += int64(len(e.Notices))
		for _, n := range e.Notices {
			sum.countRepeat(n.Guard)
		}
		if e.Attempt == 0 && e.Role != schemas.RoleJudge {
			sum.StepCount++
		}
	})
	if e.Role == schemas.RoleJudge {
		set(d, &r.judged, r.Calls)
	}
	r.checkBudgets()
	return nil
}

func (r *Run) result(e *schemas.StepResult) error {
	s := r.Step(e.Step)
	if s == nil || e.Attempt < 0 || e.Attempt >= len(s.Attempts) {
		return fmt.Errorf("attempt %d of step %s has no intent", e.Attempt, e.Step)
	}
	if err := e.Usage.Validate(); err != nil {
		return err
	}
	d, a := r.draft(), &s.Attempts[e.Attempt]
	late := a.settled
	if late && a.Result != nil && !a.Result.Unknown {
		return nil // the attempt's real result is already known
	}
	keep(d, s)
	s.charge(a, e.Usage, e.Estimated)
	a.Result = e
	r.checkBudgets()
	if late {
		s.settleDoubt(a)
		return nil
	}
	for a := range r.Lineage() {
		if a.Crashes > 0 && s.Role != schemas.RoleJudge {
			set(d, &a.Crashes, 0)
		}
	}
	s.Notices = append(s.Notices, e.Notices...)
	for _, n := range e.Notices {
		put(d, &r.warned, n.Limit, true)
	}
	if !e.Again {
		s.Unknown = e.Unknown || (s.Unknown && e.Error != nil)
		s.deliver(e)
		return nil
	}
	if e.Error.Transient() {
		s.Tries++
	}
	s.suspend(e.Unknown)
	return nil
}

// suspend ends an attempt that gave the agent nothing.
func (s *Step) suspend(unknown bool) {
	s.State, s.Unknown = Ready, s.Unknown || unknown
	if unknown && !s.Effect.Repeatable() {
		s.State = InDoubt
	}
}

// lose charges the attempt in flight its hold, as an estimate.
func (s *Step) lose() {
	keep(s.Run.draft(), s)
	s.charge(s.Last(), s.Last().Intent.Hold, true)
	s.suspend(true)
}

// settleDoubt takes in a result that came after its attempt was given up.
func (s *Step) settleDoubt(a *Attempt) {
	e := a.Result
	if a != s.Last() || e.Unknown || e.Again {
		return
	}
	if s.Unknown && s.Over() && e.Error == nil {
		s.countChange() // though the agent was told of an error
	}
	s.Unknown = false
	if s.State == InDoubt {
		s.Run.wake()
	}
	if s.State == InDoubt || s.State == Ready {
		s.deliver(e)
	}
}

func (s *Step) deliver(e *schemas.StepResult) {
	if s.State, s.Result = Done, e; s.Copied {
		return
	}
	if e.Error == nil || e.Error.Kind == schemas.FailureInvalid {
		s.countChange()
	}
	s.Run.observeResult(s, e)
}

func (s *Step) countChange() {
	if s.Effect == schemas.Read {
		return
	}
	s.Run.count(func(sum *Totals) { sum.Changes++ })
	if s.Effect == schemas.Irreversible {
		put(s.Run.draft(), &s.Run.Tree.sent, s.Last().Intent.Print.Hash, s)
	}
}

// charge ends an attempt's hold, if it has not ended, and sets what the attempt cost.
func (s *Step) charge(a *Attempt, used schemas.Usage, estimated bool) {
	r, d := s.Run, s.Run.draft()
	keep(d, a)
	hold, was := a.Intent.Hold, *a
	a.settled, a.Charged, a.Estimated = true, used, estimated
	if !was.settled {
		drop(d, r.inFlight, s)
		a.lease.release(d, hold)
	}
	a.lease.spend(d, used.Minus(was.Charged))
	r.count(func(sum *Totals) {
		if !was.settled {
			sum.InFlight--
			sum.Held = sum.Held.Minus(hold)
		}
		sum.Spent = sum.Spent.Minus(was.Charged).Plus(used)
		sum.Excess = sum.Excess.Minus(excess(was.Charged, hold)).Plus(excess(used, hold))
		if was.Estimated {
			sum.Estimated = sum.Estimated.Minus(was.Charged)
		}
		if estimated {
			sum.Estimated = sum.Estimated.Plus(used)
		}
	})
	if !estimated {
		r.Tree.learn(s, used)
	}
}

func excess(used, hold schemas.Usage) schemas.Usage {
	return schemas.Usage{Cost: max(used.Cost-hold.Cost, 0), Tokens: schemas.Tokens{
		InputUncached: max(used.Tokens.Input()-hold.Tokens.Input(), 0),
		Output:        max(used.Tokens.Output-hold.Tokens.Output, 0),
	}}
}

// Resolvable reports whether a resolution of the step would count. A person may
// correct a result that they gave, if the run parked because it could not read it.
func (s *Step) Resolvable(done bool) bool {
	park := s.Run.Park
	unreadable := done && s.Result == nil && s.Resolution != nil && s.Resolution.Done &&
		park != nil && park.Divergence != nil && park.Divergence.Recorded == s.Step
	return s.State == InDoubt || (s.Unknown && s.State == Ready && s.Effect != schemas.Read) || unreadable
}

func (r *Run) resolved(e *schemas.StepResolved) {
	s := r.Step(e.Step)
	if s == nil || e.Attempt != len(s.Attempts)-1 || !s.Resolvable(e.Done) {
		return
	}
	keep(r.draft(), s)
	if e.Done && s.State != Done {
		s.countChange()
	}
	s.State, s.Unknown, s.Resolution = Ready, false, e
	if e.Done {
		s.State = Done
	}
	if e.By != "" {
		s.Tries = 0
		r.wake()
	}
}

func (r *Run) refused(e *schemas.StepRefused) error {
	s := r.stepFor(e.Call)
	if s.State != Ready && s.State != Asking {
		return s.stateError()
	}
	if e.Args.Size > 0 {
		s.Args = &e.Args
	}
	if e.Kind == schemas.KindMessage {
		r.setListening(false)
	}
	s.refuse(e)
	return nil
}

func (s *Step) refuse(e *schemas.StepRefused) {
	s.State, s.Refusal, s.Copied = Refused, e, e.Copied
	if len(s.Attempts) > 0 || s.Copied {
		return // it has drawn on the step limit already
	}
	s.Run.count(func(sum *Totals) {
		sum.Refusals++
		sum.countRepeat(e.Guard)
	})
	s.Run.observeRefusal(s)
}

func (r *Run) matched(e *schemas.StepMatched) error {
	s := r.Step(e.Recorded)
	if s == nil || s.Era == r.Era || r.Step(e.Step) != nil {
		return fmt.Errorf("step %s cannot take over step %s", e.Step, e.Recorded)
	}
	keep(r.draft(), s)
	if a := s.Last(); a != nil && s.Effect != schemas.Read && a.Intent.Digest != e.Digest {
		put(r.draft(), &r.displaced, a.Intent.Digest, s)
	}
	s.Call, s.Era = e.Call, r.Era
	put(r.draft(), &r.byKey, e.Step, s)
	return nil
}

// Displaced returns the write that was made with this digest, if an accepted
// divergence has since given its record to another call.
func (r *Run) Displaced(digest string) *Step { return r.displaced[digest] }

func (r *Run) valueRecorded(e *schemas.ValueRecorded) error {
	s := r.stepFor(e.Call)
	if s.State != Ready {
		return s.stateError()
	}
	s.State, s.Effect, s.Value = Done, schemas.Read, e
	d := r.draft()
	switch e.Kind {
	case schemas.KindMessage:
		r.setListening(false)
		if !d.open {
			r.history.UserSpoke()
		}
	case schemas.KindProgress:
		if !d.open {
			r.history.Progress(e.Progress)
		}
	case schemas.KindPlan:
		set(d, &r.Plan, s)
	default:
	}
	return nil
}
