package reins

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

type (
	// Policy governs a run and its descendants. The zero Policy is bounded in every dimension.
	Policy = schemas.Policy
	// Limits are the budgets, time-outs and caps on children.
	Limits = schemas.Limits
	// Repetition configures the guard against repeated calls and short cycles.
	Repetition = schemas.Repetition
	// Progress configures the guard against results that hold nothing new.
	Progress = schemas.Progress
	// Approval says which tool calls wait for a person.
	Approval = schemas.Approval
	// ToolPolicy is what a Policy says about one tool.
	ToolPolicy = schemas.ToolPolicy
	// GuardName names a built-in guard, or one of your own.
	GuardName = schemas.Guard

	// Money is an amount of US dollars, counted in nano-dollars. See USD.
	Money = schemas.Money
	// Tokens counts a model's tokens. Its four parts do not overlap.
	Tokens = schemas.Tokens
	// Usage is what a step used, or is expected to use.
	Usage = schemas.Usage

	// Status is where a run stands.
	Status = schemas.Status
	// Reason is the code of why a run ended or is parked.
	Reason = schemas.Reason
	// Summary is a run at a glance. Steps, tokens and money include its descendants.
	Summary = schemas.Summary
	// Partial is what a run that did not complete leaves behind.
	Partial = engine.Partial
	// StepReport is one step in a Partial.
	StepReport = engine.StepReport
	// Notice is text for the model: a nudge, or a warning that a budget is 80% spent.
	Notice = schemas.Notice
)

// Effect says what a tool does to the world, which decides what happens when a
// crash, time-out or cancel leaves its outcome unknown. Pass it to Step.
type Effect = schemas.Effect

// The effects.
const (
	// Read changes nothing, so it runs again.
	Read = schemas.Read
	// Idempotent runs again with the same IdempotencyKey, which the tool must honour.
	Idempotent = schemas.Idempotent
	// Write, the default, is settled by its ReadBack. Without one the run is parked for a person.
	Write = schemas.Write
	// Irreversible is a Write that needs a person's approval, unless the policy waives it.
	Irreversible = schemas.Irreversible
)

// Unlimited lifts a limit of any type.
const Unlimited = schemas.Unlimited

// Units of Money.
const (
	Cent   = schemas.Cent
	Dollar = schemas.Dollar
)

// USD converts dollars to Money.
func USD(dollars float64) Money { return schemas.USD(dollars) }

// What a guard does when it would stop a run.
const (
	ModeHalt     = schemas.ModeHalt
	ModeEscalate = schemas.ModeEscalate
	ModeObserve  = schemas.ModeObserve
	ModeOff      = schemas.ModeOff
)

// Whether one tool needs approval.
const (
	Required = schemas.Required
	Waived   = schemas.Waived
)

// The statuses of a run.
const (
	Pending  = schemas.Pending
	Running  = schemas.Running
	Parked   = schemas.Parked
	Tripped  = schemas.Tripped
	Finished = schemas.Finished
)

// Why a run ended.
const (
	Completed              = schemas.Completed
	AbortedByModel         = schemas.AbortedByModel
	BudgetSteps            = schemas.BudgetSteps
	BudgetTokens           = schemas.BudgetTokens
	BudgetTime             = schemas.BudgetTime
	BudgetCost             = schemas.BudgetCost
	BudgetTenant           = schemas.BudgetTenant
	RepetitionDetected     = schemas.RepetitionDetected
	NoProgress             = schemas.NoProgress
	ToolErrorUnrecoverable = schemas.ToolErrorUnrecoverable
	ProviderError          = schemas.ProviderError
	Cancelled              = schemas.Cancelled
	Disabled               = schemas.Disabled
	Failed                 = schemas.Failed
)

// Why a run is parked.
const (
	NeedsApproval = schemas.NeedsApproval
	InDoubt       = schemas.InDoubt
	Diverged      = schemas.Diverged
	Escalated     = schemas.Escalated
	CrashLoop     = schemas.CrashLoop
)

// LoadPolicy returns the preset of that name, or else reads a YAML or JSON file.
func LoadPolicy(presetOrFile string) (Policy, error) {
	if name := strings.ToLower(presetOrFile); slices.Contains(schemas.Presets(), name) {
		return Policy{Preset: name}, nil
	}
	f, err := os.Open(presetOrFile)
	if err != nil {
		return Policy{}, fmt.Errorf("policy: it is not a preset (%s), and: %w", strings.Join(schemas.Presets(), ", "), err)
	}
	defer f.Close()
	var policy Policy
	data, err := io.ReadAll(io.LimitReader(f, schemas.MaxPolicyFile+1))
	if err == nil {
		policy, err = schemas.ParsePolicy(data)
	}
	if err != nil {
		return Policy{}, fmt.Errorf("%s: %w", presetOrFile, err)
	}
	return policy, nil
}
