package reins

import (
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

type (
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
	// TokenTotals is the Tokens of a Summary.
	TokenTotals = schemas.TokenTotals
	// Use adds up a run's calls of one model or tool, in a Summary.
	Use = schemas.Use
	// Partial is what a run that did not complete leaves behind: the steps that
	// are Done and those InDoubt, what is Remaining, the numbers of the steps that
	// are Evidence for the halt, the wrap-up's Summary, and the model's Abort.
	Partial = engine.Partial
	// StepReport is one step in a Partial: its Run, Number, Kind, Name and Effect.
	// The last 20 that are done have their Result as JSON, unless it is above 64 KiB.
	StepReport = engine.StepReport
	// Kind tells a model call from a tool call.
	Kind = schemas.Kind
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

// The kinds of step.
const (
	KindModel = schemas.KindModel
	KindTool  = schemas.KindTool
)

// Units of Money.
const (
	Cent   = schemas.Cent
	Dollar = schemas.Dollar
)

// USD converts dollars to Money.
func USD(dollars float64) Money { return schemas.USD(dollars) }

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
