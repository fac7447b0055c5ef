package reins

import (
	"context"
	"fmt"

	"github.com/reins/reins/internal/engine"
)

// Child runs a sub-agent in this process, as a child of the run that owns ctx,
// and waits for it. Its id is the parent's, a slash and name; a name that a
// sibling has taken gets a number. It draws on the budget of the whole tree.
//
// A child that ends for its own reasons is an Outcome with no error. The error
// is a *Refusal if the tree may have no such child, and a *StopError if the
// parent itself is halted or must park with the child.
func Child[T any](ctx context.Context, name string, agent func(context.Context) (T, error), options ...RunOption) (Outcome[T], error) {
	spec := specOf(name, options)
	if err := checkGuards(spec.Guards); err != nil {
		return Outcome[T]{}, fmt.Errorf("child %q: %w", name, err)
	}
	return typed[T](engine.Child(ctx, spec, untyped(agent)))
}

// Delegate is Child for an agent that a Worker has registered, in any process.
func Delegate[Out, In any](ctx context.Context, name, agent string, in In, options ...RunOption) (Outcome[Out], error) {
	spec, err := submission(name, agent, in, options)
	if err != nil {
		return Outcome[Out]{}, err
	}
	return typed[Out](engine.Child(ctx, spec, nil))
}

func submission[In any](id, agent string, in In, options []RunOption) (spec engine.Spec, err error) {
	spec = specOf(id, options)
	spec.Agent = agent
	if spec.Input, _, err = roundTrip(in); err != nil {
		return spec, fmt.Errorf("run %q: its input cannot be stored: %w", id, err)
	}
	if len(spec.Guards) > 0 || spec.WrapUp != nil {
		return spec, fmt.Errorf("run %q: guards and a wrap-up are code, so give them to Register", id)
	}
	return spec, nil
}

// maxParallel bounds the goroutines of one call of Parallel.
const maxParallel = 1024

// Parallel calls each for every item, up to 1,024 at once, waits for all, and
// returns their results in the order of the items. Their steps replay by the
// item's position, whatever the timing. The error is a *StopError if any call
// returned one, and otherwise joins theirs.
func Parallel[In, Out any](ctx context.Context, items []In, each func(context.Context, In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(items))
	err := engine.Parallel(ctx, len(items), maxParallel, func(ctx context.Context, i int) (err error) {
		results[i], err = each(ctx, items[i])
		return err
	})
	return results, err
}

// Branch returns a context for a goroutine that you start yourself. Its steps
// replay by key, so goroutines that run at the same time need different keys.
func Branch(ctx context.Context, key string) context.Context { return engine.Branch(ctx, key) }
