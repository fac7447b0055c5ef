package reins

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

// GuardName names a built-in guard, or one of your own.
type GuardName = schemas.Guard

// The built-in guards, as a Refusal, a Notice and Policy.Observe name them.
const (
	GuardBudget     = schemas.GuardBudget
	GuardRepetition = schemas.GuardRepetition
	GuardProgress   = schemas.GuardProgress
	GuardJudge      = schemas.GuardJudge
	GuardApproval   = schemas.GuardApproval
	GuardFanOut     = schemas.GuardFanOut
	GuardSwitch     = schemas.GuardSwitch
	GuardDoneCheck  = schemas.GuardDoneCheck
	GuardRetry      = schemas.GuardRetry
)

// GuardRequest is the call that a guard of your own is asked about.
type GuardRequest struct {
	Run    string // the id of the run that makes it
	Kind   Kind
	Name   string
	Effect Effect
	Args   []byte // JSON, which must not be changed
	Steps  int64  // the run's so far, descendants included
	Spent  Usage  // likewise
}

// Verdict is a guard's answer. The zero Verdict allows the call.
type Verdict struct{ verdict guards.Verdict }

// Nudge allows the call, and adds a Notice for the model.
func Nudge(message string) Verdict {
	return Verdict{guards.Verdict{Action: guards.Nudge, Message: message}}
}

// Refuse refuses this call only. The model is told why.
func Refuse(message string) Verdict {
	return Verdict{guards.Verdict{Action: guards.Refuse, Message: message}}
}

// Escalate makes this call wait for a person's approval.
func Escalate(message string) Verdict {
	return Verdict{guards.Verdict{Action: guards.Escalate, Message: message}}
}

// Halt ends the run. The reason is one of the budget reasons, RepetitionDetected,
// NoProgress or Disabled; any other is recorded as Disabled.
func Halt(reason Reason, message string) Verdict {
	if !slices.Contains([]Reason{BudgetSteps, BudgetTokens, BudgetTime, BudgetCost, BudgetTenant, RepetitionDetected, NoProgress}, reason) {
		reason = Disabled
	}
	return Verdict{guards.Verdict{Action: guards.Halt, Reason: reason, Message: message}}
}

// WithGuard adds a rule of your own to a run and to its children in this
// process. It is asked before each new model or tool call. Its verdicts are
// journaled, and a replay does not ask again. Its name must not be a built-in guard's.
func WithGuard(name GuardName, check func(context.Context, GuardRequest) Verdict) RunOption {
	return func(s *engine.Spec) {
		s.Guards = append(s.Guards, engine.Guard{Name: name, Check: func(ctx context.Context, r engine.GuardRequest) guards.Verdict {
			return check(ctx, GuardRequest(r)).verdict
		}})
	}
}

// checkGuards refuses a name under which a guard's verdicts would be taken for something else's.
func checkGuards(own []engine.Guard) error {
	for _, g := range own {
		if slices.Contains(schemas.Guards, GuardName(strings.ToLower(string(g.Name)))) {
			return fmt.Errorf("the name %q is that of a built-in guard: give yours another", g.Name)
		}
		if err := engine.CheckText("a guard's name", string(g.Name), engine.MaxName, true); err != nil {
			return err
		}
	}
	return nil
}
