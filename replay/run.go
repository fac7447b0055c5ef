package replay

import (
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/schemas"
)

// Run is the state of one run in a tree.
type Run struct {
	Tree     *Tree
	Parent   *Run
	Children []*Run
	Path     string
	Start    *schemas.RunStarted
	Limits   schemas.Limits // its own, as last set; a child's may be zero
	Started  time.Time
	Ended    time.Time
	Reopened time.Time // when it was last resumed after it had ended

	Steps    []*Step // every position, in the order of its first event
	Calls    int     // the model and tool steps among them
	Totals           // with descendants
	Observed []*schemas.GuardObserved
	Plan     *Step // the agent's latest word on what remains

	Worker     string // empty while no worker holds the run
	Claimant   string // the worker of the latest claim, even if it has let go
	Epoch      int
	WrapUp     *schemas.Allowance // as the latest claim set it aside
	Crashes    int                // workers lost since the run last got anywhere
	Generation int                // resumes so far
	Era        int                // accepted divergences so far

	Park     *schemas.RunParked
	Woken    bool // something that the run may wait for has happened since its last claim
	Halt     *schemas.RunHalted
	HaltedAt time.Time
	// HaltedBy is the run that was halted or that ended: this one, or an ancestor.
	HaltedBy  *Run
	Cancelled bool // by the halt or after it, so there is no wrap-up
	Finish    *schemas.RunFinished

	Acknowledged *schemas.RunAcknowledged // since it last finished

	// Trip is the first verdict that the fold reached against the run. It is
	// kept until a resume, so a guard that reads the log late still agrees with
	// one that read it at once.
	Trip guards.Verdict

	byKey    map[string]*Step // but for those that placeOf finds
	inFlight map[*Step]struct{}
	history  loops.History
	polls    map[string]poll // by the hash of the call's print
	warned   map[string]bool
	observe  []guards.Verdict // what guards set to observe have found
	lowScore int              // the step of the judge's last score, if it was low
	judged   int              // Calls when the judge was last asked

	unobserved []*Step // tool calls whose results are in the draft, and so not in history

	displaced map[string]*Step // by the digest with which each was made

	clock        clock
	busy         bool  // started or claimed, and neither parked nor finished since
	busyChildren int   // children that are busy
	active       int64 // busy descendants with no busy children
	descendants  int64
	unfinished   int // descendants
}

// Totals add up a run and its descendants.
type Totals struct {
	StepCount int64 // model and tool calls admitted
	Copied    int64 // calls that a fork took from the original
	Refusals  int64
	Nudges    int64
	Repeats   int64 // nudges and refusals by the repetition guard
	Changes   int64 // tool calls that changed something, or may have
	InFlight  int64
	Spent     schemas.Usage
	Held      schemas.Usage
	Estimated schemas.Usage // the part of Spent that was not reported
	Excess    schemas.Usage // the part of Spent beyond declared holds
}

func (t *Totals) countRepeat(by schemas.Guard) {
	if by == schemas.GuardRepetition {
		t.Repeats++
	}
}

func (r *Run) draft() *Draft { return &r.Tree.draft }

// ID returns the root's id, followed for a child by a slash and its path.
func (r *Run) ID() string {
	if r.Parent == nil {
		return r.Tree.ID
	}
	return r.Tree.ID + "/" + r.Path
}

// Agent returns the name of the run's agent. A child that names none has its parent's.
func (r *Run) Agent() string {
	for a := range r.Lineage() {
		if a.Start.Agent != "" {
			return a.Start.Agent
		}
	}
	return ""
}

// On returns the part of an event that names this run.
func (r *Run) On() schemas.On { return schemas.On{Run: r.Path} }

// Step returns the step at a key, or nil.
func (r *Run) Step(key string) *Step {
	if i := placeOf(key); i >= 0 && i < len(r.Steps) && r.Steps[i].Origin == key {
		return r.Steps[i]
	}
	return r.byKey[key]
}

// placeOf returns where a step with this key stands in a run that does one thing at a time, or -1.
func placeOf(key string) int {
	if key == "" || strings.ContainsFunc(key, func(c rune) bool { return c < '0' || c > '9' }) {
		return -1
	}
	number, _ := strconv.Atoi(key) // too large a number is no place either
	return number - 1
}

// Status says where the run stands.
func (r *Run) Status() schemas.Status {
	switch {
	case r.Finish != nil:
		return schemas.Finished
	case r.Halt != nil:
		return schemas.Tripped
	case r.Worker != "":
		return schemas.Running
	case r.Park != nil && !r.Woken:
		return schemas.Parked
	}
	return schemas.Pending
}

// Why returns the reason code and sentence that go with the status, if any.
func (r *Run) Why() (schemas.Reason, string) {
	switch r.Status() {
	case schemas.Finished:
		return r.Finish.Reason, r.Finish.Message
	case schemas.Tripped:
		return r.Halt.Reason, r.Halt.Message
	case schemas.Parked:
		return r.Park.Reason, r.Park.Message
	case schemas.Pending, schemas.Running:
	}
	if r.Park != nil {
		return "", "What the run was parked for has happened, and it can go on."
	}
	return "", ""
}

// Lineage yields the run and then each ancestor.
func (r *Run) Lineage() iter.Seq[*Run] {
	return func(yield func(*Run) bool) {
		for a := r; a != nil && yield(a); {
			a = a.Parent
		}
	}
}

// Family yields the run and its descendants, each parent before its children.
func (r *Run) Family() iter.Seq[*Run] {
	return func(yield func(*Run) bool) { r.walk(yield) }
}

func (r *Run) walk(yield func(*Run) bool) bool {
	if !yield(r) {
		return false
	}
	for _, child := range r.Children {
		if !child.walk(yield) {
			return false
		}
	}
	return true
}

// count changes the totals of the run and its ancestors.
func (r *Run) count(change func(*Totals)) {
	for a := range r.Lineage() {
		keep(r.draft(), &a.Totals)
		change(&a.Totals)
		a.tick()
	}
}

// Budget returns the run's limits, under the fleet's, and its use of them at now.
func (r *Run) Budget(fleet guards.Fleet, now time.Time) guards.Budget {
	b := guards.Budget{
		Limits: r.Limits, Steps: r.StepCount + r.Refusals,
		Spent: r.Spent, Held: r.Held, Elapsed: r.Elapsed(now),
	}
	if r.Parent == nil {
		b.Limits = b.Limits.Within(fleet.Limits)
	}
	if r.Halt == nil {
		b.Reserve = r.WrapUp
	}
	return b
}

// clock measures run time. It runs from a claim until the run parks, ends or is
// handed over, so also while its worker is dead. It stands still while the run
// or a descendant waits for the user and no step is in flight.
type clock struct {
	elapsed   time.Duration
	since     time.Time // zero while it stands still
	wound     bool
	listening bool
	listeners int // runs that are listening: this one and its descendants
}

// Elapsed returns the run time at now.
func (r *Run) Elapsed(now time.Time) time.Duration {
	if r.clock.since.IsZero() || now.Before(r.clock.since) {
		return r.clock.elapsed
	}
	return r.clock.elapsed + now.Sub(r.clock.since)
}

// tick starts or stops the clock, as the run's state now asks.
func (r *Run) tick() {
	c := &r.clock
	runs := c.wound && (c.listeners == 0 || r.InFlight > 0)
	if runs != c.since.IsZero() {
		return
	}
	keep(r.draft(), c)
	c.elapsed, c.since = r.Elapsed(r.Tree.At), time.Time{}
	if runs {
		c.since = r.Tree.At
	}
}

func (r *Run) wind(wound bool) {
	set(r.draft(), &r.clock.wound, wound)
	r.tick()
}

func (r *Run) setListening(listening bool) {
	if r.clock.listening == listening {
		return
	}
	set(r.draft(), &r.clock.listening, listening)
	for a := range r.Lineage() {
		set(r.draft(), &a.clock.listeners, a.clock.listeners+sign(listening))
		a.tick()
	}
}

func sign(up bool) int {
	if up {
		return 1
	}
	return -1
}

// setBusy gives a child its place among the concurrent children, or takes it away.
func (r *Run) setBusy(busy bool) {
	if r.busy == busy {
		return
	}
	r.recountActive(func() { set(r.draft(), &r.busy, busy) })
	if p := r.Parent; p != nil {
		p.recountActive(func() { set(r.draft(), &p.busyChildren, p.busyChildren+sign(busy)) })
	}
}

func (r *Run) isActive() bool { return r.busy && r.busyChildren == 0 }

func (r *Run) recountActive(change func()) {
	was := r.isActive()
	if change(); r.isActive() != was {
		for a := range r.Parent.Lineage() {
			set(r.draft(), &a.active, a.active+int64(sign(!was)))
		}
	}
}
