package replay

import (
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

const (
	// windDown is how long a worker has to end a halted run, beyond its wrap-up
	// allowance, before the run is ended for it.
	windDown = 15 * time.Second
	// MaxCrashes is how many workers a run may lose, with no result in between, before it is parked.
	MaxCrashes = 3
)

// Halts returns the halts that are due in the tree. A run below one of them needs none of its own.
func (t *Tree) Halts(fleet guards.Fleet, now time.Time) []*schemas.RunHalted {
	var halts []*schemas.RunHalted
	var visit func(r *Run)
	visit = func(r *Run) {
		if r.Finish != nil || r.Halt != nil {
			return
		}
		if v := r.overdue(fleet, now); v.Action == guards.Halt {
			halts = append(halts, r.HaltEvent(v))
			return
		}
		for _, child := range r.Children {
			visit(child)
		}
	}
	if t.Root != nil {
		visit(t.Root)
	}
	return halts
}

// Chores returns what time has made due in the tree, halts apart, and that
// needs no worker: expiries, and the ends of runs that nobody else will end.
// Folding them may make more due.
func (t *Tree) Chores(now time.Time) []schemas.Event {
	var events []schemas.Event
	if t.Imported {
		return nil
	}
	for _, ask := range t.Asks {
		if ask.Open() && ask.Expired(now) {
			e := ask.Answer(false, "expiry", "")
			e.Expired = true
			events = append(events, e)
		}
	}
	for _, r := range t.Runs {
		for _, e := range r.Unrecorded(nil) {
			events = append(events, e)
		}
		if e := r.chore(now); e != nil {
			events = append(events, e)
		}
	}
	for _, l := range t.idleLeases(now) {
		events = append(events, &schemas.LeaseReturned{Lease: l.ID})
	}
	return events
}

func (r *Run) chore(now time.Time) schemas.Event {
	for s := range r.inFlight {
		if a := s.Last(); s.Role == schemas.RoleJudge && now.After(a.Deadline().Add(windDown)) {
			lost := &schemas.Failure{Kind: schemas.FailureTimeout, Message: "the judge's result was lost"}
			return &schemas.StepResult{On: r.On(), Step: s.Step, Error: lost, Usage: a.Intent.Hold, Estimated: true}
		}
	}
	grace := windDown
	if r.WrapUp != nil {
		grace += r.WrapUp.Time
	}
	switch status := r.Status(); {
	case status == schemas.Tripped && (r.Worker == "" || now.Sub(r.HaltedAt) > grace):
		return &schemas.RunFinished{On: r.On(), Reason: r.Halt.Reason, Message: r.Halt.Message}
	case status == schemas.Pending && r.Crashes >= MaxCrashes:
		return r.CrashLoop()
	}
	return nil
}

// CrashLoop returns the event that parks a run which keeps losing its worker.
func (r *Run) CrashLoop() *schemas.RunParked {
	return &schemas.RunParked{
		On: r.On(), Reason: schemas.CrashLoop,
		Message: "The run lost its worker three times in a row without finishing a step.",
	}
}

// Claimable reports whether any worker that declares the run's agent may take it up now.
func (r *Run) Claimable(fleet guards.Fleet) bool {
	return r.Start.Submitted && r.Status() == schemas.Pending && r.HasPlace(fleet)
}
