package reins

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

// Step calls a tool as one step of the run that owns ctx. Its intent is stored
// before tool runs, and its result before Step returns. On a replay it returns
// the recorded result, and tool is not called.
//
// The name is stored, and a policy refers to the tool by it. Arguments and
// result must encode as JSON. The error is a *StopError, a *Refusal or a
// *StepError, or says that the run cannot go on in this process; see ForModel.
func Step[In, Out any](ctx context.Context, name string, in In, tool func(context.Context, In) (Out, error), options ...StepOption) (Out, error) {
	return call(ctx, schemas.KindTool, name, in, tool, options)
}

// Model is Step for a model call, which has its own time-out and changes
// nothing. Report its usage with Charge; otherwise it is charged an estimate.
func Model[In, Out any](ctx context.Context, name string, in In, model func(context.Context, In) (Out, error), options ...StepOption) (Out, error) {
	return call(ctx, schemas.KindModel, name, in, model, options)
}

func call[In, Out any](ctx context.Context, kind schemas.Kind, name string, in In,
	fn func(context.Context, In) (Out, error), options []StepOption,
) (out Out, err error) {
	c := &engine.Call{Kind: kind, Name: name}
	if c.Args, err = encode(in); err != nil {
		return out, fmt.Errorf("step %q: its arguments cannot be stored: %w", name, err)
	}
	// The live result is decoded before it is stored, to be sure that it can be. That is kept for delivery.
	type checked struct {
		data  []byte
		value Out
	}
	var live atomic.Pointer[checked]
	store := func(result Out) ([]byte, error) {
		data, value, err := roundTrip(result)
		if err != nil {
			return nil, &engine.InvalidResultError{Err: err}
		}
		live.Store(&checked{data, value})
		return data, nil
	}
	c.Run = func(ctx context.Context) ([]byte, error) {
		result, err := fn(ctx, in)
		if err != nil {
			return nil, err
		}
		return store(result)
	}
	c.Decode = func(data []byte) error {
		if known := live.Load(); known != nil && bytes.Equal(known.data, data) {
			out = known.value
			return nil
		}
		return decodeInto(&out)(data)
	}
	for _, option := range options {
		switch option := option.(type) {
		case Effect:
			c.Effect = stricter(c.Effect, option)
		case callOption:
			option(c)
		case readBack[In, Out]:
			c.ReadBack = func(ctx context.Context) ([]byte, error) {
				result, done, err := option(ctx, in)
				if err != nil || !done {
					return nil, err
				}
				return store(result)
			}
		default:
			return out, fmt.Errorf("step %q: its read-back must take a %T and return a %T, as the tool does", name, in, out)
		}
	}
	if c.Timeout != 0 {
		if err := (ToolPolicy{Timeout: c.Timeout}).Validate(); err != nil {
			return out, fmt.Errorf("step %q: %w", name, err)
		}
	}
	err = engine.Step(ctx, c)
	return out, err
}

// stricter combines two declarations of one step. An unknown effect wins, so that it is refused.
func stricter(a, b Effect) Effect {
	if a == "" {
		return b
	}
	for _, e := range []Effect{a, b} {
		if e != "" && !slices.Contains(schemas.Effects, e) {
			return e
		}
	}
	return schemas.StricterEffect(a, b)
}

// StepOption describes a step. An Effect is one; of several, the strictest holds.
type StepOption interface{ StepOption() }

type callOption func(*engine.Call)

func (callOption) StepOption() {}

type readBack[In, Out any] func(context.Context, In) (Out, bool, error)

func (readBack[In, Out]) StepOption() {}

// Estimate is the most that the step is expected to use. It is held against
// every budget while the step runs, and no limit is passed as long as steps stay
// within it. Without one, the hold is the most that a step of this name has used
// in the tree, and for a model call at least a token per four bytes of arguments.
func Estimate(usage Usage) StepOption {
	return callOption(func(c *engine.Call) { c.Estimate = &usage })
}

// Timeout replaces the policy's time-out for this step.
func Timeout(d time.Duration) StepOption { return callOption(func(c *engine.Call) { c.Timeout = d }) }

// Poll declares a tool that is meant to be called until its answer changes. It is
// no loop, and is bounded by the policy's poll_time and poll_cost instead.
func Poll() StepOption { return callOption(func(c *engine.Call) { c.Poll = true }) }

// Identity names the arguments that identify a call, for the repetition guard.
func Identity(arguments ...string) StepOption {
	return callOption(func(c *engine.Call) { c.Identity = arguments })
}

// ReadBack says how to find out whether a call took effect, when its outcome is
// unknown. If check reports done, its result is the step's. "Not done" counts
// only once the call's time-out has passed; then the tool runs again.
func ReadBack[In, Out any](check func(context.Context, In) (result Out, done bool, err error)) StepOption {
	return readBack[In, Out](check)
}

// Charge reports, from inside a step's function, what the step has used. Several
// reports add up. model may be empty. If the usage is negative or not a number,
// the step is charged its hold and returns an error beside its result.
func Charge(ctx context.Context, model string, used Usage) error {
	return engine.Charge(ctx, model, used)
}

// IdempotencyKey returns, inside a step's function or read-back, a key that is
// the same for every attempt at that step and for no other step.
func IdempotencyKey(ctx context.Context) string { return engine.IdempotencyKey(ctx) }

// RunID returns the id of the run that owns ctx, or "".
func RunID(ctx context.Context) string {
	_, id := engine.Identity(ctx)
	return id
}
