package schemas

import (
	"maps"
	"reflect"
	"slices"
	"time"
)

// Event is one fact in a log. Every implementation is a pointer to a struct of
// this package.
type Event interface {
	// Payload returns the event's payload, or nil if its type has none.
	Payload() *Payload
}

// RunEvent is an event about one run of a tree.
type RunEvent interface {
	Event
	RunPath() string
}

// bare is embedded in events that have no payload.
type bare struct{}

func (bare) Payload() *Payload { return nil }

// On names the run that an event is about.
type On struct {
	Run string `json:"run,omitzero" jsonschema:"The run's path below the root, such as research/fetch. Absent for the root."`
}

// RunPath returns the run's path below the root of its tree.
func (o On) RunPath() string { return o.Run }

// Payload returns nil; events that have a payload override it.
func (On) Payload() *Payload { return nil }

// eventTypes gives each event its stored name. A name is never changed or reused.
var eventTypes = map[string]Event{
	"run_started":        (*RunStarted)(nil),
	"run_claimed":        (*RunClaimed)(nil),
	"run_released":       (*RunReleased)(nil),
	"run_parked":         (*RunParked)(nil),
	"run_halted":         (*RunHalted)(nil),
	"run_resumed":        (*RunResumed)(nil),
	"run_finished":       (*RunFinished)(nil),
	"run_acknowledged":   (*RunAcknowledged)(nil),
	"step_intent":        (*StepIntent)(nil),
	"step_result":        (*StepResult)(nil),
	"step_refused":       (*StepRefused)(nil),
	"step_resolved":      (*StepResolved)(nil),
	"step_matched":       (*StepMatched)(nil),
	"value_recorded":     (*ValueRecorded)(nil),
	"wait_began":         (*WaitBegan)(nil),
	"approval_requested": (*ApprovalRequested)(nil),
	"approval_decided":   (*ApprovalDecided)(nil),
	"guard_observed":     (*GuardObserved)(nil),
	"lease_taken":        (*LeaseTaken)(nil),
	"lease_returned":     (*LeaseReturned)(nil),
	"piece":              (*Piece)(nil),
	"tree_removed":       (*TreeRemoved)(nil),
	"ceiling_set":        (*CeilingSet)(nil),
	"ceiling_reached":    (*CeilingReached)(nil),
	"lease_granted":      (*LeaseGranted)(nil),
	"lease_settled":      (*LeaseSettled)(nil),
	"ledger_carried":     (*LedgerCarried)(nil),
	"switch_set":         (*SwitchSet)(nil),
	"fleet_limits_set":   (*FleetLimitsSet)(nil),
	"quota_taken":        (*QuotaTaken)(nil),
	"quota_released":     (*QuotaReleased)(nil),
}

var eventNames = func() map[reflect.Type]string {
	names := make(map[reflect.Type]string, len(eventTypes))
	for name, e := range eventTypes {
		names[reflect.TypeOf(e)] = name
	}
	return names
}()

// EventTypes lists the stored names of all types of event.
func EventTypes() []string { return slices.Sorted(maps.Keys(eventTypes)) }

// TypeOf returns the stored name of an event's type, such as "step_intent".
func TypeOf(e Event) string { return eventNames[reflect.TypeOf(e)] }

// RunStarted creates a run. It is a tree's first event, and starts each child.
type RunStarted struct {
	On
	ID        string            `json:"id,omitzero" jsonschema:"The root run's id."`
	Tenant    string            `json:"tenant,omitzero"`
	Step      string            `json:"step,omitzero" jsonschema:"A child's position in its parent."`
	Name      string            `json:"name,omitzero" jsonschema:"The name that the parent gave a child."`
	Digest    string            `json:"digest,omitzero" jsonschema:"SHA-256 of the agent's name and the input."`
	Agent     string            `json:"agent,omitzero"`
	Version   string            `json:"version,omitzero"`
	Goal      string            `json:"goal,omitzero"`
	Labels    map[string]string `json:"labels,omitempty"`
	Policy    *Policy           `json:"policy,omitzero" jsonschema:"The whole tree's policy, with every default filled in."`
	Limits    Limits            `json:"limits,omitzero" jsonschema:"A child's own, tighter limits."`
	Submitted bool              `json:"submitted,omitzero" jsonschema:"Any worker that declares the agent and version may run it."`
	Remote    bool              `json:"remote,omitzero" jsonschema:"A client drives the tree over HTTP, through the gateway or the step API."`
	Imported  bool              `json:"imported,omitzero" jsonschema:"A record of a run made elsewhere. It is never halted, and is not spend."`
	ForkOf    string            `json:"fork_of,omitzero" jsonschema:"The run that this one was forked from."`
	Copied    bool              `json:"copied,omitzero" jsonschema:"A fork took it from the original."`
	ForkAt    int               `json:"fork_at,omitzero" jsonschema:"The number of that run's last step that was copied."`
	ForkBy    string            `json:"fork_by,omitzero" jsonschema:"The person who made the fork."`
	Written   []Written         `json:"written,omitempty" jsonschema:"Writes made in the trees that this one was forked from. A further call of one of those tools needs approval."`
	Input     Payload           `json:"input,omitzero"`
}

// Payload returns the input.
func (e *RunStarted) Payload() *Payload { return &e.Input }

// IsCopy reports whether an event is a fork's copy of something that happened in
// the original, and so is no news to whoever counts or announces such things.
func IsCopy(e Event) bool {
	switch e := e.(type) {
	case *RunStarted:
		return e.Copied
	case *RunHalted:
		return e.Copied
	case *RunFinished:
		return e.Copied
	case *StepIntent:
		return e.Copied
	case *StepResult:
		return e.Copied
	case *StepRefused:
		return e.Copied
	}
	return false
}

// Written is a tool call that changed something, or may have, before a fork was made.
type Written struct {
	Run     string `json:"run"`
	Step    int    `json:"step"`
	Name    string `json:"name"`
	Digest  string `json:"digest"`
	Unknown bool   `json:"unknown,omitzero" jsonschema:"Nobody knew whether it took effect."`
}

// Allowance is a part of a budget that ordinary steps cannot use.
type Allowance struct {
	Usage
	Time time.Duration `json:"time,omitzero"`
}

// RunClaimed gives a run to a worker and fences the one before.
type RunClaimed struct {
	On
	Worker string     `json:"worker"`
	Epoch  int        `json:"epoch" jsonschema:"Rises with each claim. Only the latest claim is admitted steps."`
	WrapUp *Allowance `json:"wrap_up,omitzero" jsonschema:"Set aside, inside the budget, for one model call after a halt."`
}

// RunReleased takes a run from its worker, unfinished, for another to claim.
type RunReleased struct {
	On
	Orphaned bool `json:"orphaned,omitzero" jsonschema:"The worker stopped answering. Otherwise it handed the run over."`
}

// RunParked records that a run waits for a person, and holds no worker.
type RunParked struct {
	On
	Reason     Reason      `json:"reason"`
	Message    string      `json:"message"`
	Evidence   []int       `json:"evidence,omitempty"`
	Child      string      `json:"child,omitzero" jsonschema:"The path of the parked child that this run waits for."`
	Divergence *Divergence `json:"divergence,omitzero"`
	Args       Payload     `json:"args,omitzero" jsonschema:"The arguments of the call that diverged."`
}

// Payload returns the arguments of the call that diverged.
func (e *RunParked) Payload() *Payload { return &e.Args }

// Divergence is a difference between what a run recorded and what its code now does.
type Divergence struct {
	Recorded string `json:"recorded" jsonschema:"The key of the recorded step."`
	Name     string `json:"name,omitzero" jsonschema:"What the code called instead. Absent if it returned."`
	Digest   string `json:"digest,omitzero"`
}

// RunHalted stops a run and all its descendants. A cancel is a halt with the
// reason cancelled. The first halt of a generation stands.
type RunHalted struct {
	On
	Generation int    `json:"generation,omitzero" jsonschema:"How often the run had been resumed. A halt of another generation does nothing."`
	Reason     Reason `json:"reason"`
	Message    string `json:"message"`
	Guard      Guard  `json:"guard,omitzero"`
	Evidence   []int  `json:"evidence,omitempty" jsonschema:"Numbers of the steps that led to the halt."`
	Next       string `json:"next,omitzero" jsonschema:"The name of the step that was not admitted."`
	By         string `json:"by,omitzero" jsonschema:"The person or consumer that sent it. Absent for the run's own worker."`
	Copied     bool   `json:"copied,omitzero" jsonschema:"A fork took it from the original."`
	Abort      *Abort `json:"abort,omitzero"`
}

// Abort is what a model says when it gives up.
type Abort struct {
	Reason     string   `json:"reason"`
	Attempted  []string `json:"attempted"`
	NeedsHuman string   `json:"needs_human,omitzero"`
}

// RunResumed is an operator's word that a halted or parked run may go on.
type RunResumed struct {
	On
	By               string `json:"by"`
	Limits           Limits `json:"limits,omitzero" jsonschema:"Limits that replace the run's own."`
	AcceptDivergence bool   `json:"accept_divergence,omitzero"`
}

// RunFinished records a run's outcome.
type RunFinished struct {
	On
	Reason  Reason  `json:"reason"`
	Message string  `json:"message,omitzero"`
	Step    string  `json:"step,omitzero" jsonschema:"The key of the step whose error ended the run."`
	Copied  bool    `json:"copied,omitzero" jsonschema:"A fork took it from the original."`
	Output  Payload `json:"output,omitzero" jsonschema:"What the agent returned, in full or in part."`
}

// Payload returns the output.
func (e *RunFinished) Payload() *Payload { return &e.Output }

// RunAcknowledged is a person's word that they have dealt with a run that has ended.
type RunAcknowledged struct {
	On
	By   string `json:"by"`
	Note string `json:"note,omitzero"`
}

// GuardObserved records what a guard set to observe would have done, once per run and guard.
type GuardObserved struct {
	On
	Guard    Guard  `json:"guard"`
	Reason   Reason `json:"reason,omitzero"`
	Message  string `json:"message"`
	Evidence []int  `json:"evidence,omitempty"`
}

// LeaseTaken lets a tree draw on a slice of its tenant's daily ceiling. Taking
// the same lease again raises its amount.
type LeaseTaken struct {
	bare
	Lease  string    `json:"lease"`
	Until  time.Time `json:"until" jsonschema:"The end of the tenant's day."`
	Amount Spend     `json:"amount"`
}

// LeaseReturned gives up a lease for good, so that the ledger may take back what is left.
type LeaseReturned struct {
	bare
	Lease string `json:"lease"`
}

// TreeRemoved is the tombstone of a pruned or erased tree. It keeps the costs,
// and keeps the id from running again.
type TreeRemoved struct {
	bare
	By     string    `json:"by"`
	Erased bool      `json:"erased,omitzero"`
	Runs   []Summary `json:"runs" jsonschema:"The root first."`
}
