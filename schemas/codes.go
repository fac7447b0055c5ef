package schemas

import (
	"fmt"
	"slices"
	"strings"
)

// Reason says why a run ended, or why it is parked.
type Reason string

// Reasons for which a run ends.
const (
	Completed              Reason = "completed"
	AbortedByModel         Reason = "aborted_by_model"
	BudgetSteps            Reason = "budget_steps"
	BudgetTokens           Reason = "budget_tokens"
	BudgetTime             Reason = "budget_time"
	BudgetCost             Reason = "budget_cost"
	BudgetTenant           Reason = "budget_tenant"
	RepetitionDetected     Reason = "repetition_detected"
	NoProgress             Reason = "no_progress"
	ToolErrorUnrecoverable Reason = "tool_error_unrecoverable"
	ProviderError          Reason = "provider_error"
	Cancelled              Reason = "cancelled"
	Disabled               Reason = "disabled"
	Failed                 Reason = "failed"
)

// Reasons for which a run is parked until a person acts.
const (
	NeedsApproval Reason = "needs_approval"
	InDoubt       Reason = "in_doubt"
	Diverged      Reason = "diverged"
	Escalated     Reason = "escalated"
	CrashLoop     Reason = "crash_loop"
)

// Reasons lists every reason code.
var Reasons = []Reason{
	Completed, AbortedByModel, BudgetSteps, BudgetTokens, BudgetTime, BudgetCost, BudgetTenant,
	RepetitionDetected, NoProgress, ToolErrorUnrecoverable, ProviderError, Cancelled, Disabled, Failed,
	NeedsApproval, InDoubt, Diverged, Escalated, CrashLoop,
}

// IsBudget reports whether the reason is a limit on steps, tokens, time or money.
func (r Reason) IsBudget() bool { return strings.HasPrefix(string(r), "budget_") }

// Status is where a run stands in its life.
type Status string

// The statuses of a run.
const (
	Pending  Status = "pending"  // waits for a worker
	Running  Status = "running"  // a worker holds it
	Parked   Status = "parked"   // waits for a person
	Tripped  Status = "tripped"  // halted or cancelled, and winding down
	Finished Status = "finished" // has its outcome
)

// Statuses lists every status.
var Statuses = []Status{Pending, Running, Parked, Tripped, Finished}

// Effect says what a step does to the world, and so whether it may run again
// when its outcome is unknown.
type Effect string

// The effects, from the mildest.
const (
	Read         Effect = "read"         // changes nothing
	Idempotent   Effect = "idempotent"   // safe to repeat under the same idempotency key
	Write        Effect = "write"        // never repeated blindly; the default
	Irreversible Effect = "irreversible" // as Write, and needs an approval
)

// Effects lists every effect, from the mildest.
var Effects = []Effect{Read, Idempotent, Write, Irreversible}

// Repeatable reports whether a step may run again when its outcome is unknown.
func (e Effect) Repeatable() bool { return e == Read || e == Idempotent }

// StepOption lets an Effect be passed as an option of a step.
func (Effect) StepOption() {}

// StricterEffect returns the stricter of two declarations, or Write if both are empty.
func StricterEffect(a, b Effect) Effect {
	if i := max(slices.Index(Effects, a), slices.Index(Effects, b)); i >= 0 {
		return Effects[i]
	}
	return Write
}

// Kind says what occupies a position in a run.
type Kind string

// Only model and tool calls count as steps.
const (
	KindModel     Kind = "model"
	KindTool      Kind = "tool"
	KindChild     Kind = "child"
	KindValue     Kind = "value"      // a recorded time, id or random number
	KindSleep     Kind = "sleep"      // a durable pause
	KindMessage   Kind = "message"    // a message from the user
	KindProgress  Kind = "progress"   // the agent's own measure of progress
	KindPlan      Kind = "plan"       // what the agent says remains to do
	KindDoneCheck Kind = "done_check" // a check of a claim to have finished
	KindAbort     Kind = "abort"      // a call of the abort tool
)

// Kinds lists every kind.
var Kinds = []Kind{KindModel, KindTool, KindChild, KindValue, KindSleep, KindMessage, KindProgress, KindPlan, KindDoneCheck, KindAbort}

// IsCall reports whether the kind counts against the step limit.
func (k Kind) IsCall() bool { return k == KindModel || k == KindTool }

// Guard names a rule. A user's own guard has a name of the user's choosing.
type Guard string

// The built-in guards.
const (
	GuardBudget     Guard = "budget"
	GuardRepetition Guard = "repetition"
	GuardProgress   Guard = "progress"
	GuardJudge      Guard = "judge"
	GuardApproval   Guard = "approval"
	GuardFanOut     Guard = "fan_out"
	GuardSwitch     Guard = "switch"
	GuardDoneCheck  Guard = "done_check"
	GuardRetry      Guard = "retry"
)

// Guards lists the built-in guards.
var Guards = []Guard{GuardBudget, GuardRepetition, GuardProgress, GuardJudge, GuardApproval, GuardFanOut, GuardSwitch, GuardDoneCheck, GuardRetry}

// Mode says what a guard does when it would stop a run.
type Mode string

// The modes of a guard.
const (
	ModeHalt     Mode = "halt"     // the default
	ModeEscalate Mode = "escalate" // park the run for a person
	ModeObserve  Mode = "observe"  // record the verdict and carry on
	ModeOff      Mode = "off"
)

// Modes lists every mode.
var Modes = []Mode{ModeHalt, ModeEscalate, ModeObserve, ModeOff}

// ParseCode finds text among codes, in any letter case.
func ParseCode[T ~string](what, text string, codes []T) (T, error) {
	names := make([]string, len(codes))
	for i, code := range codes {
		if strings.EqualFold(string(code), strings.TrimSpace(text)) {
			return code, nil
		}
		names[i] = string(code)
	}
	return "", fmt.Errorf("unknown %s %q: use one of %s", what, text, strings.Join(names, ", "))
}

// AddCodes parses codes with commas between them, and appends them.
func AddCodes[T ~string](into *[]T, what, text string, codes []T) error {
	for part := range strings.SplitSeq(text, ",") {
		code, err := ParseCode(what, part, codes)
		if err != nil {
			return err
		}
		*into = append(*into, code)
	}
	return nil
}
