package replay

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

func (t *Tree) started(e *schemas.RunStarted) error {
	d := &t.draft
	if t.Run(e.Run) != nil {
		return fmt.Errorf("run %q has already started", e.Run)
	}
	r := &Run{Tree: t, Path: e.Run, Start: e, Limits: e.Limits, Started: t.At}
	if e.Run == "" {
		if e.Policy == nil || e.ID == "" {
			return errors.New("a root run needs an id and a policy")
		}
		r.Limits = e.Policy.Limits
		set(d, &t.Root, r)
		set(d, &t.ID, e.ID)
		set(d, &t.Tenant, e.Tenant)
		set(d, &t.Policy, e.Policy)
		set(d, &t.Imported, e.Imported)
	} else if err := r.adopt(); err != nil {
		return err
	}
	put(d, &t.byPath, e.Run, r)
	set(d, &t.Runs, append(t.Runs, r))
	r.setBusy(true)
	return nil
}

// adopt gives a new child its position in its parent.
func (r *Run) adopt() error {
	d, e := r.draft(), r.Start
	p := r.Tree.Run(e.Run[:max(strings.LastIndexByte(e.Run, '/'), 0)])
	if p == nil || p.Step(e.Step) != nil {
		return fmt.Errorf("run %q has no parent with position %s free", e.Run, e.Step)
	}
	s := p.stepFor(schemas.Call{Step: e.Step, Kind: schemas.KindChild, Name: e.Name, Digest: e.Digest})
	s.State, s.Effect, s.Child, s.Args = Done, schemas.Write, r, &e.Input
	r.Parent = p
	set(d, &p.Children, append(p.Children, r))
	for a := range p.Lineage() {
		set(d, &a.descendants, a.descendants+1)
	}
	r.countUnfinished(true)
	return nil
}

func (r *Run) countUnfinished(unfinished bool) {
	for a := range r.Parent.Lineage() {
		set(r.draft(), &a.unfinished, a.unfinished+sign(unfinished))
	}
}

func (r *Run) claimed(e *schemas.RunClaimed) error {
	if e.Epoch != r.Epoch+1 || e.Worker == "" || r.Finish != nil {
		return fmt.Errorf("epoch %d cannot claim a run that is %s at epoch %d", e.Epoch, r.Status(), r.Epoch)
	}
	d := r.draft()
	if r.Worker != "" {
		r.released(&schemas.RunReleased{Orphaned: true})
	}
	set(d, &r.Worker, e.Worker)
	set(d, &r.Claimant, e.Worker)
	set(d, &r.Tree.workers, r.Tree.workers+1)
	set(d, &r.Epoch, e.Epoch)
	set(d, &r.WrapUp, e.WrapUp)
	set(d, &r.Park, nil)
	set(d, &r.Woken, false)
	r.setBusy(true)
	r.wind(true)
	return nil
}

func (r *Run) released(e *schemas.RunReleased) {
	if e.Orphaned {
		set(r.draft(), &r.Crashes, r.Crashes+1)
	}
	r.letGo()
	r.wind(e.Orphaned)
}

// letGo takes the run from its worker. What that worker had in flight is lost.
func (r *Run) letGo() {
	if r.Worker != "" {
		set(r.draft(), &r.Worker, "")
		set(r.draft(), &r.Tree.workers, r.Tree.workers-1)
	}
	r.setListening(false)
	for s := range r.inFlight {
		if s.Role != schemas.RoleJudge {
			s.lose()
		}
	}
}

func (r *Run) parked(e *schemas.RunParked) {
	r.letGo()
	set(r.draft(), &r.Park, e)
	set(r.draft(), &r.Crashes, 0)
	r.setBusy(false)
	r.wind(false)
}

// wake lets a parked run, and each ancestor that waits for it, be claimed again.
func (r *Run) wake() {
	for a := range r.Lineage() {
		set(r.draft(), &a.Woken, true)
	}
}

func (r *Run) halted(e *schemas.RunHalted) {
	if e.Generation == r.Generation && r.Finish == nil && !r.Tree.Imported {
		r.haltFamily(e)
	}
}

func (r *Run) haltFamily(e *schemas.RunHalted) {
	d := r.draft()
	for m := range r.Family() {
		if m.Finish != nil {
			continue
		}
		if e.Reason == schemas.Cancelled {
			set(d, &m.Cancelled, true)
		}
		if m.Halt == nil {
			set(d, &m.Halt, e)
			set(d, &m.HaltedBy, r)
			set(d, &m.HaltedAt, r.Tree.At)
		}
	}
}

func (r *Run) finished(e *schemas.RunFinished) error {
	if r.Finish != nil {
		return errors.New("the run has already finished")
	}
	if r.Park != nil && r.Parent != nil {
		r.Parent.wake()
	}
	r.letGo()
	set(r.draft(), &r.Finish, e)
	set(r.draft(), &r.Ended, r.Tree.At)
	r.countUnfinished(false)
	r.setBusy(false)
	r.wind(false)
	if r.unfinished > 0 {
		r.haltFamily(&schemas.RunHalted{On: r.On(), Reason: schemas.Cancelled, Message: "The run that started it has ended."})
	}
	return nil
}

// CanResume returns why an operator cannot resume the run, or nil.
func (r *Run) CanResume() error {
	switch {
	case r.Tree.Imported:
		return errors.New("it was imported, so it cannot run")
	case r.Status() == schemas.Tripped || (r.Finish != nil && r.unfinished > 0):
		return errors.New("it is still winding down: try again in a moment")
	case r.Finish != nil && r.Finish.Reason == schemas.Completed:
		return errors.New("it has completed")
	case r.Finish != nil && r.Parent != nil:
		return fmt.Errorf("its parent may have acted on its outcome: resume the root, %q", r.Tree.ID)
	}
	return nil
}

func (r *Run) resumed(e *schemas.RunResumed) error {
	if err := r.CanResume(); err != nil {
		return err
	}
	d := r.draft()
	set(d, &r.Limits, r.Limits.With(e.Limits))
	for m := range r.Family() {
		if m.Finish != nil && (m == r || m.HaltedBy == r) {
			m.reopen()
		}
		if m.Finish != nil || m.Halt != nil {
			continue
		}
		if m.Park != nil && m.Park.Divergence != nil && e.AcceptDivergence {
			set(d, &m.Era, m.Era+1)
			if s := m.Step(m.Park.Divergence.Recorded); s != nil && s.Name == m.Park.Divergence.Name {
				set(d, &s.Accepted, true)
			}
			set(d, &m.Park, &schemas.RunParked{})
		}
		if m.Worker == "" || m.Trip.Action == guards.Escalate { // else it is not about to park for anything that this lifts
			m.wake()
		}
		m.forgetEvidence()
	}
	return nil
}

func (r *Run) reopen() {
	d := r.draft()
	// The error that ended the run is tried afresh, unless the agent went on after it.
	if s := r.Step(r.Finish.Step); s != nil && s == r.lastOwnStep() && s.Effect.Repeatable() {
		keep(d, s)
		s.State, s.Result, s.Refusal, s.Tries = Ready, nil, nil, 0
	}
	set(d, &r.Finish, nil)
	set(d, &r.Acknowledged, nil)
	set(d, &r.Ended, time.Time{})
	set(d, &r.Reopened, r.Tree.At)
	set(d, &r.Halt, nil)
	set(d, &r.HaltedBy, nil)
	set(d, &r.Cancelled, false)
	set(d, &r.Park, nil)
	r.countUnfinished(true)
}

func (r *Run) lastOwnStep() *Step {
	for i := len(r.Steps) - 1; i >= 0; i-- {
		if r.Steps[i].Role == "" {
			return r.Steps[i]
		}
	}
	return nil
}

// forgetEvidence starts a new generation, in which nothing from before can stop the run.
func (r *Run) forgetEvidence() {
	d := r.draft()
	set(d, &r.Generation, r.Generation+1)
	set(d, &r.Trip, guards.Verdict{})
	set(d, &r.Crashes, 0)
	set(d, &r.warned, nil)
	set(d, &r.polls, nil)
	set(d, &r.lowScore, 0)
	if !d.open {
		r.history.Reset()
	}
}
