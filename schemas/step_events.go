package schemas

import "time"

// Role marks a model call that the agent's own code did not make.
type Role string

// The roles of a model call.
const (
	RoleWrapUp Role = "wrap_up"
	RoleJudge  Role = "judge"
)

// Roles lists every role.
var Roles = []Role{RoleWrapUp, RoleJudge}

// Call identifies what a run asks for at one position.
type Call struct {
	Step   string `json:"step" jsonschema:"The position in the run: 3, or 3.0.1 inside parallel steps."`
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	Digest string `json:"digest,omitzero" jsonschema:"SHA-256 of the name and arguments, in unpadded base64url."`
}

// StepIntent admits one attempt at a step, and holds its estimate against the
// budget. It is stored before the step runs.
type StepIntent struct {
	On
	Call
	Attempt   int       `json:"attempt,omitzero" jsonschema:"Attempts before this one."`
	Effect    Effect    `json:"effect"`
	Role      Role      `json:"role,omitzero"`
	Poll      bool      `json:"poll,omitzero"`
	Copied    bool      `json:"copied,omitzero" jsonschema:"A fork took it from the original. It is no work or spend of this run."`
	Hold      Usage     `json:"hold,omitzero"`
	TimeoutUS int64     `json:"timeout_us" jsonschema:"The call may not start, or go on, this many microseconds after the commit's time."`
	Print     CallPrint `json:"print,omitzero"`
	Notices   []Notice  `json:"notices,omitempty"`
	Args      Payload   `json:"args,omitzero" jsonschema:"Stored with the first attempt only."`

	OutputCap int64 `json:"output_cap,omitzero" jsonschema:"The cap on output tokens that the model was sent, where the one asked for did not fit the budget."`
}

// Payload returns the arguments.
func (e *StepIntent) Payload() *Payload { return &e.Args }

// Timeout returns TimeoutUS as a duration.
func (e *StepIntent) Timeout() time.Duration { return time.Duration(e.TimeoutUS) * time.Microsecond }

// StepResult ends one attempt and settles its hold. A second result for an
// attempt corrects an estimated charge, and may settle a doubt.
type StepResult struct {
	On
	Step      string      `json:"step"`
	Attempt   int         `json:"attempt,omitzero"`
	Error     *Failure    `json:"error,omitzero"`
	Unknown   bool        `json:"unknown,omitzero" jsonschema:"The call may or may not have taken effect."`
	Again     bool        `json:"again,omitzero" jsonschema:"The agent was not given this result: the step is not over."`
	Copied    bool        `json:"copied,omitzero" jsonschema:"A fork took it from the original."`
	Replaced  bool        `json:"replaced,omitzero" jsonschema:"The person who made a fork gave this result."`
	Model     string      `json:"model,omitzero"`
	Usage     Usage       `json:"usage,omitzero"`
	Estimated bool        `json:"estimated,omitzero" jsonschema:"The usage was not reported, and is an estimate."`
	LatencyUS int64       `json:"latency_us,omitzero"`
	Score     *float64    `json:"score,omitzero" jsonschema:"The judge's score, from 0 to 1."`
	Print     ResultPrint `json:"print,omitzero"`
	Notices   []Notice    `json:"notices,omitempty"`
	Result    Payload     `json:"result,omitzero"`
}

// Payload returns the result.
func (e *StepResult) Payload() *Payload { return &e.Result }

// FailureKind says how a step failed.
type FailureKind string

// The ways in which a step fails.
const (
	FailureError       FailureKind = "error"       // the call returned an error
	FailureTransient   FailureKind = "transient"   // an error that may pass, such as a 429 or a cut connection
	FailureTimeout     FailureKind = "timeout"     // the call outlasted its time-out
	FailureInterrupted FailureKind = "interrupted" // its context was cancelled
	FailurePanic       FailureKind = "panic"
	FailureInvalid     FailureKind = "invalid" // the call ran, but its result or usage cannot be stored
)

// FailureKinds lists every kind of failure.
var FailureKinds = []FailureKind{FailureError, FailureTransient, FailureTimeout, FailureInterrupted, FailurePanic, FailureInvalid}

// Failure is a step's error.
type Failure struct {
	Kind    FailureKind `json:"kind"`
	Code    string      `json:"code,omitzero"`
	Message string      `json:"message"`
	Clipped bool        `json:"clipped,omitzero" jsonschema:"The whole message is the event's result."`
}

// Transient reports whether the same call may succeed if it is made again.
func (f *Failure) Transient() bool {
	return f != nil && (f.Kind == FailureTransient || f.Kind == FailureTimeout)
}

// Notice is text for the model: a nudge, or a warning that a budget is nearly spent.
type Notice struct {
	Guard   Guard  `json:"guard"`
	Limit   string `json:"limit,omitzero" jsonschema:"For a warning, the limit that is 80% spent, as named in a policy."`
	Message string `json:"message"`
}

// StepRefused records a call that was not made, and what the agent was told.
type StepRefused struct {
	On
	Call
	Guard   Guard     `json:"guard,omitzero" jsonschema:"Absent if the caller's own context had ended."`
	Copied  bool      `json:"copied,omitzero" jsonschema:"A fork took it from the original. It is no work or spend of this run."`
	Message string    `json:"message"`
	Print   CallPrint `json:"print,omitzero"`
	Args    Payload   `json:"args,omitzero"`
}

// Payload returns the arguments.
func (e *StepRefused) Payload() *Payload { return &e.Args }

// StepResolved says what became of an attempt whose outcome was unknown.
type StepResolved struct {
	On
	Step    string  `json:"step"`
	Attempt int     `json:"attempt,omitzero"`
	Done    bool    `json:"done" jsonschema:"The call took effect. Otherwise it may run again."`
	By      string  `json:"by,omitzero" jsonschema:"The person who said so. Absent for a read-back."`
	Note    string  `json:"note,omitzero"`
	Result  Payload `json:"result,omitzero"`
}

// Payload returns the result.
func (e *StepResolved) Payload() *Payload { return &e.Result }

// StepMatched lets a call take over a step recorded before a divergence was accepted.
type StepMatched struct {
	On
	Call
	Recorded string `json:"recorded" jsonschema:"The key that the step had before."`
}

// ValueRecorded stores something that is not a call, so that a replay sees it again.
type ValueRecorded struct {
	On
	Call
	Until    time.Time `json:"until,omitzero" jsonschema:"When a sleep ends."`
	Progress float64   `json:"progress,omitzero" jsonschema:"The agent's measure of its progress."`
	Value    Payload   `json:"value,omitzero"`
}

// Payload returns the value.
func (e *ValueRecorded) Payload() *Payload { return &e.Value }

// WaitBegan stops a run's clock until the user's next message is recorded.
type WaitBegan struct {
	On
}

// ApprovalRequested asks a person to license one call. It holds no budget. A
// later request at the same position replaces it.
type ApprovalRequested struct {
	On
	Call
	Ask     int       `json:"ask" jsonschema:"Counts the tree's requests, from 1."`
	Effect  Effect    `json:"effect"`
	Why     string    `json:"why"`
	Expires time.Time `json:"expires,omitzero"`
	Print   CallPrint `json:"print,omitzero"`
	Args    Payload   `json:"args"`
}

// Payload returns the arguments.
func (e *ApprovalRequested) Payload() *Payload { return &e.Args }

// ApprovalDecided answers one request. The first answer stands.
type ApprovalDecided struct {
	On
	Step     string `json:"step"`
	Ask      int    `json:"ask"`
	Digest   string `json:"digest"`
	Approved bool   `json:"approved"`
	Expired  bool   `json:"expired,omitzero"`
	By       string `json:"by"`
	Note     string `json:"note,omitzero"`
}
