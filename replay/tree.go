package replay

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reins/reins/schemas"
)

// Tree is the state of a root run and all its descendants. The zero Tree has no events yet.
type Tree struct {
	ID       string
	Tenant   string
	Policy   *schemas.Policy
	Root     *Run   // nil before the first event, and after removal
	Runs     []*Run // in the order in which they started
	At       time.Time
	Imported bool
	Removed  *schemas.TreeRemoved

	// Asks holds every request for approval, Asks[i] being number i+1.
	Asks []*Ask

	// Pieces finds the parts of large payloads by digest. It is filled only if it is not nil.
	Pieces map[string]*schemas.Payload

	Lease   *Lease // the one that new steps draw on, if any
	Leases  map[string]*Lease
	Counted bool // toward the tenant's runs of some day

	byPath  map[string]*Run
	largest map[callName]schemas.Usage // the most that a call of each name has used
	sent    map[string]*Step           // irreversible calls that were made, by their print's hash
	workers int                        // runs that a worker holds
	draft   Draft
}

type callName struct {
	kind schemas.Kind
	name string
}

// Draft implements State.
func (t *Tree) Draft() *Draft { return &t.draft }

func (t *Tree) reset() { *t = Tree{} }

// Run returns the run at path, "" being the root, or nil.
func (t *Tree) Run(path string) *Run {
	if path == "" {
		return t.Root
	}
	return t.byPath[path]
}

// Find returns the run with the given id, or nil.
func (t *Tree) Find(id string) *Run {
	if id == t.ID {
		return t.Root
	}
	if path, ok := strings.CutPrefix(id, t.ID+"/"); ok && path != "" {
		return t.Run(path)
	}
	return nil
}

// Over reports whether nothing more will happen in the tree unless an operator resumes it.
func (t *Tree) Over() bool {
	if t.Root == nil {
		return t.Removed != nil
	}
	return t.Root.Finish != nil && t.Root.unfinished == 0 && t.Root.InFlight == 0 && len(t.OpenLeases()) == 0
}

// Apply implements State.
func (t *Tree) Apply(e schemas.Event, at time.Time) error {
	if t.Removed != nil {
		return nil // a signal that crossed the removal
	}
	set(&t.draft, &t.At, at)
	switch e := e.(type) {
	case *schemas.Piece:
		if t.Pieces != nil {
			put(&t.draft, &t.Pieces, e.Digest, &e.Text)
		}
		return nil
	case *schemas.TreeRemoved:
		if len(e.Runs) == 0 {
			return errors.New("it names no run")
		}
		set(&t.draft, &t.Removed, e)
		t.ID, t.Tenant = e.Runs[0].ID, e.Runs[0].Tenant
		return nil
	case *schemas.RunStarted:
		return t.started(e)
	case *schemas.LeaseTaken:
		t.leaseTaken(e)
		return nil
	case *schemas.LeaseReturned:
		t.leaseReturned(e)
		return nil
	case schemas.RunEvent:
		r := t.Run(e.RunPath())
		if r == nil {
			return fmt.Errorf("no run %q has started", e.RunPath())
		}
		return r.apply(e)
	}
	return errors.New("it does not belong in a run's log")
}

func (r *Run) apply(e schemas.RunEvent) error {
	// Signals come without a look at the state, so one that does not fit is a
	// no-op. Any other event that does not fit is damage.
	switch e := e.(type) {
	case *schemas.RunHalted:
		r.halted(e)
	case *schemas.ApprovalDecided:
		r.decided(e)
	case *schemas.StepResolved:
		r.resolved(e)
	case *schemas.RunClaimed:
		return r.claimed(e)
	case *schemas.RunReleased:
		r.released(e)
	case *schemas.RunParked:
		r.parked(e)
	case *schemas.RunResumed:
		return r.resumed(e)
	case *schemas.RunFinished:
		return r.finished(e)
	case *schemas.RunAcknowledged:
		set(r.draft(), &r.Acknowledged, e)
	case *schemas.StepIntent:
		return r.intent(e)
	case *schemas.StepResult:
		return r.result(e)
	case *schemas.StepRefused:
		return r.refused(e)
	case *schemas.StepMatched:
		return r.matched(e)
	case *schemas.ValueRecorded:
		return r.valueRecorded(e)
	case *schemas.ApprovalRequested:
		return r.asked(e)
	case *schemas.WaitBegan:
		r.setListening(true)
	case *schemas.GuardObserved:
		set(r.draft(), &r.Observed, append(r.Observed, e))
	}
	return nil
}

// Estimate returns the hold for a call that declares none: the most that a call
// of that name has used in this tree, and for a model at least the tokens in its arguments.
func (t *Tree) Estimate(kind schemas.Kind, name string, argsSize int) schemas.Usage {
	hold := t.largest[callName{kind, name}]
	if more := schemas.EstimateTokens(argsSize) - hold.Tokens.Input(); kind == schemas.KindModel && more > 0 {
		hold.Tokens.InputUncached += more
	}
	return hold
}

func (t *Tree) learn(s *Step, used schemas.Usage) {
	key := callName{s.Kind, s.Name}
	most := t.largest[key]
	next := schemas.Usage{
		Cost: max(most.Cost, used.Cost),
		Tokens: schemas.Tokens{
			InputUncached: max(most.Tokens.Input(), used.Tokens.Input()),
			Output:        max(most.Tokens.Output, used.Tokens.Output),
		},
	}
	if next != most {
		put(&t.draft, &t.largest, key, next)
	}
}

// Sent returns the irreversible call with this print that the tree has already made, or nil.
func (t *Tree) Sent(call schemas.CallPrint) *Step { return t.sent[call.Hash] }
