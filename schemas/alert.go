package schemas

import "time"

// AlertKind says what an alert is about.
type AlertKind string

// The kinds of alert.
const (
	AlertHalted         AlertKind = "halted"
	AlertFailed         AlertKind = "failed"
	AlertBudgetNear     AlertKind = "budget_near"
	AlertApprovalNeeded AlertKind = "approval_needed"
	AlertInDoubt        AlertKind = "in_doubt"
	AlertDiverged       AlertKind = "diverged"
	AlertEscalated      AlertKind = "escalated"
	AlertOrphaned       AlertKind = "orphaned"
	AlertCrashLoop      AlertKind = "crash_loop"
	AlertCeilingNear    AlertKind = "ceiling_near"
	AlertCeilingReached AlertKind = "ceiling_reached"
	AlertNoGuard        AlertKind = "no_guard"
	AlertShift          AlertKind = "shift"
)

// AlertKinds lists every kind of alert.
var AlertKinds = []AlertKind{
	AlertHalted, AlertFailed, AlertBudgetNear, AlertApprovalNeeded, AlertInDoubt, AlertDiverged, AlertEscalated,
	AlertOrphaned, AlertCrashLoop, AlertCeilingNear, AlertCeilingReached, AlertNoGuard, AlertShift,
}

// Alert is something that a person should know. It holds names and figures, and
// never a goal, label, note, error text or payload: it is copied to places that
// erasing a run cannot reach.
type Alert struct {
	ID      string    `json:"id" jsonschema:"The same on every delivery."`
	Kind    AlertKind `json:"kind"`
	At      time.Time `json:"at" jsonschema:"When its cause happened; for a group, the last."`
	Tenant  string    `json:"tenant,omitzero" jsonschema:"Absent if it is about the whole journal."`
	Message string    `json:"message" jsonschema:"One line for a person."`
	Count   int       `json:"count" jsonschema:"How many causes it stands for. Above 1 it is a group."`

	Run      string `json:"run,omitzero"`
	Agent    string `json:"agent,omitzero"`
	Reason   Reason `json:"reason,omitzero"`
	Steps    int64  `json:"steps,omitzero" jsonschema:"The run's steps so far, with its descendants'."`
	Cost     Money  `json:"cost_usd,omitzero" jsonschema:"The run's cost so far, with its descendants'."`
	Approval string `json:"approval,omitzero" jsonschema:"The id of the request to approve or deny."`

	Runs  []string  `json:"runs,omitempty" jsonschema:"The first runs of a group."`
	Since time.Time `json:"since,omitzero" jsonschema:"When the first cause of a group happened."`
	Shift *Shift    `json:"shift,omitzero"`
}

// Shift is a rise in one of an agent's measures, against its own baseline.
type Shift struct {
	Measure  Measure `json:"measure"`
	Baseline float64 `json:"baseline" jsonschema:"Shares are from 0 to 1, and money is in dollars."`
	Recent   float64 `json:"recent"`
	Runs     int     `json:"runs" jsonschema:"How many of the latest runs the recent value is of."`
}

// Measure is a figure of a fleet's health.
type Measure string

// The measures.
const (
	MeasureBudgetShare         Measure = "budget_share"
	MeasureStepsP95            Measure = "steps_p95"
	MeasureStepsP99            Measure = "steps_p99"
	MeasureRepeatsPerRun       Measure = "repeats_per_run"
	MeasureCostPerRun          Measure = "cost_per_run_usd"
	MeasureCostPerCompleted    Measure = "cost_per_completed_usd"
	MeasureAbortedShare        Measure = "aborted_share"
	MeasureChangedNothingShare Measure = "changed_nothing_share"
)

// Measures lists every measure.
var Measures = []Measure{
	MeasureBudgetShare, MeasureStepsP95, MeasureStepsP99, MeasureRepeatsPerRun,
	MeasureCostPerRun, MeasureCostPerCompleted, MeasureAbortedShare, MeasureChangedNothingShare,
}
