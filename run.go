package reins

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

// Outcome is how a run ended, or why it is parked.
type Outcome[T any] struct {
	Summary
	// Value is what the agent returned, even beside an error.
	Value   T       `json:"value"`
	Partial Partial `json:"partial,omitzero"`
}

// Err returns nil if the run completed, and otherwise a *StopError with its
// reason. A parent that returns it ends with the same reason.
func (o Outcome[T]) Err() error {
	if o.Reason == Completed {
		return nil
	}
	return &StopError{Reason: o.Reason, Message: o.Message, Parked: o.Status != Finished && o.Status != Tripped}
}

// Run runs an agent under a policy, as the run with the given id, and returns
// when it has ended or is parked. A halt, and an error from the agent itself,
// arrive as an Outcome: check its Reason, or its Err.
//
// If the id is already recorded, the run keeps the policy it was started with.
// A run that has ended returns its outcome; one that another live process has
// is waited for; any other is replayed and carried on.
//
// An error means that there is no outcome yet: the input is invalid, the journal
// cannot be written, or ctx has ended. Call Run again to carry on.
func Run[T any](ctx context.Context, j *Journal, id string, policy Policy,
	agent func(context.Context) (T, error), options ...RunOption,
) (Outcome[T], error) {
	spec := specOf(id, options)
	if err := checkGuards(spec.Guards); err != nil {
		return Outcome[T]{}, fmt.Errorf("run %q: %w", id, err)
	}
	spec.Policy = policy
	j.warnIfUnjudged(ctx, id, policy)
	return typed[T](j.engine.Run(ctx, spec, untyped(agent)))
}

// untyped makes an agent return JSON. Beside an error, a zero value is no output.
func untyped[T any](agent func(context.Context) (T, error)) engine.Func {
	return func(ctx context.Context) ([]byte, error) {
		value, err := agent(ctx)
		if err != nil && reflect.ValueOf(&value).Elem().IsZero() {
			return nil, err
		}
		data, _, encodeErr := roundTrip(value)
		if encodeErr != nil && err == nil {
			return nil, fmt.Errorf("its output cannot be stored: %w", encodeErr)
		} else if encodeErr != nil {
			return nil, err
		}
		return data, err
	}
}

func typed[T any](out engine.Outcome, err error) (Outcome[T], error) {
	o := Outcome[T]{Summary: out.Summary, Partial: out.Partial}
	if out.Output != nil {
		if decodeErr := decodeInto(&o.Value)(out.Output); decodeErr != nil && err == nil {
			err = fmt.Errorf("run %q: its recorded output does not fit %T: %w", o.ID, o.Value, decodeErr)
		}
	}
	return o, err
}

// RunOption describes a run or a child.
type RunOption func(*engine.Spec)

func specOf(id string, options []RunOption) engine.Spec {
	spec := engine.Spec{ID: id}
	for _, option := range options {
		option(&spec)
	}
	return spec
}

// Tenant names whose daily ceiling the run draws on. Ids are unique within a tenant.
func Tenant(name string) RunOption { return func(s *engine.Spec) { s.Tenant = name } }

// Agent names the kind of agent, for filters and for reins disable.
func Agent(name string) RunOption { return func(s *engine.Spec) { s.Agent = name } }

// Version is the version of the agent's code. A worker takes only the versions that it registers.
func Version(version string) RunOption { return func(s *engine.Spec) { s.Version = version } }

// Goal says in words what the run is asked to do.
func Goal(text string) RunOption { return func(s *engine.Spec) { s.Goal = text } }

// Label attaches a key and value, such as a customer or a ticket. Children inherit it.
func Label(key, value string) RunOption {
	return func(s *engine.Spec) {
		if s.Labels == nil {
			s.Labels = map[string]string{}
		}
		s.Labels[key] = value
	}
}

// Cap gives a child tighter limits of its own. It still draws on every ancestor.
func Cap(limits Limits) RunOption { return func(s *engine.Spec) { s.Limits = limits } }

// Allowance is the part of a budget that is set aside for the wrap-up call.
type Allowance struct {
	Usage
	// Time defaults to 30 s, or a tenth of the run's time if that is less.
	Time time.Duration
}

// WrapUp sets aside one step and an allowance inside a root run's budget. After
// a halt, though not after a cancel, summarise may make one model call with it,
// and report its usage with Charge. Its answer becomes Partial.Summary.
func WrapUp(allowance Allowance, summarise func(ctx context.Context, run Summary, soFar Partial) (string, error)) RunOption {
	return func(s *engine.Spec) {
		s.Allowance = new(schemas.Allowance(allowance))
		s.WrapUp = func(ctx context.Context, out engine.Outcome) ([]byte, error) {
			text, err := summarise(ctx, out.Summary, out.Partial)
			if err != nil {
				return nil, err
			}
			return encode(text)
		}
	}
}
