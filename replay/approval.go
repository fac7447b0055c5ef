package replay

import (
	"fmt"
	"time"

	"github.com/reins/reins/schemas"
)

// Ask is a request for approval, and its answer.
type Ask struct {
	Step     *Step
	Request  *schemas.ApprovalRequested
	At       time.Time
	Decision *schemas.ApprovalDecided
}

// ID names the request for operators: the root run, the request's number and the start of its digest.
func (a *Ask) ID() string {
	return fmt.Sprintf("%s@%d.%.8s", a.Step.Run.Tree.ID, a.Request.Ask, a.Request.Digest)
}

// Open reports whether an answer to the request would count.
func (a *Ask) Open() bool {
	return a.Decision == nil && a.Step.Ask == a && a.Step.State == Asking &&
		a.Step.Run.Halt == nil && a.Step.Run.Finish == nil
}

// Expired reports whether the time to answer has passed.
func (a *Ask) Expired(now time.Time) bool {
	return !a.Request.Expires.IsZero() && !now.Before(a.Request.Expires)
}

// Answer returns an event that decides the request.
func (a *Ask) Answer(approved bool, by, note string) *schemas.ApprovalDecided {
	e := a.Request
	return &schemas.ApprovalDecided{On: e.On, Step: e.Step, Ask: e.Ask, Digest: e.Digest, Approved: approved, By: by, Note: note}
}

// Approved reports whether a person has licensed a call with this digest at this step.
func (s *Step) Approved(digest string) bool {
	return s != nil && s.Ask != nil && s.Ask.Decision != nil && s.Ask.Decision.Approved && s.Ask.Request.Digest == digest
}

func (r *Run) asked(e *schemas.ApprovalRequested) error {
	t := r.Tree
	s := r.stepFor(e.Call)
	if (s.State != Ready && s.State != Asking) || e.Ask != len(t.Asks)+1 {
		return s.stateError()
	}
	s.State, s.Effect, s.Args, s.Ask = Asking, e.Effect, &e.Args, &Ask{Step: s, Request: e, At: t.At}
	set(r.draft(), &t.Asks, append(t.Asks, s.Ask))
	return nil
}

func (r *Run) decided(e *schemas.ApprovalDecided) {
	s := r.Step(e.Step)
	if s == nil || s.Ask == nil || s.Ask.Request.Ask != e.Ask || s.Ask.Request.Digest != e.Digest ||
		!s.Ask.Open() || e.Expired != s.Ask.Expired(r.Tree.At) {
		return
	}
	keep(r.draft(), s)
	set(r.draft(), &s.Ask.Decision, e)
	r.wake()
	if e.Approved && !e.Expired {
		s.State = Ready
		return
	}
	message := fmt.Sprintf("A person denied the call of %q.", s.Name)
	if e.Expired {
		message = fmt.Sprintf("Nobody approved the call of %q in time, so it is denied.", s.Name)
	}
	if e.Note != "" {
		message += " Their note: " + e.Note
	}
	s.refuse(&schemas.StepRefused{On: e.On, Call: s.Call, Guard: schemas.GuardApproval, Message: message, Print: s.Ask.Request.Print})
}
