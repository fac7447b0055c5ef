package reins

import (
	"context"
	"slices"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/engine"
)

// GuardRequest is the call that a guard of your own is asked about.
type GuardRequest = engine.GuardRequest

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
// journaled, and a replay does not ask again.
func WithGuard(name GuardName, check func(context.Context, GuardRequest) Verdict) RunOption {
	return func(s *engine.Spec) {
		s.Guards = append(s.Guards, engine.Guard{Name: name, Check: func(ctx context.Context, r GuardRequest) guards.Verdict {
			return check(ctx, r).verdict
		}})
	}
}
