package reins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reins/reins/internal/engine"
)

// Worker takes up runs by itself: those that are submitted or delegated, that
// have lost their worker, or that a person has approved, resolved or resumed.
// The zero Worker is ready for Register.
type Worker struct {
	// MaxRuns is how many root runs it works on at once; 256 by default. Children are not counted.
	MaxRuns int
	// Drain is how long steps in flight may go on once Run's context has ended; 25 s by default.
	Drain time.Duration

	agents []engine.Registration
}

const defaultMaxRuns, defaultDrain = 256, 25 * time.Second

// Register declares that a worker can run an agent. Call it before Worker.Run,
// once for each Version that the worker should take. Of the other options it
// uses WithGuard and WrapUp.
func Register[In, Out any](w *Worker, name string, agent func(context.Context, In) (Out, error), options ...RunOption) {
	spec := specOf(name, options)
	w.agents = append(w.agents, engine.Registration{Name: name, Version: spec.Version, Agent: withInput(agent), Hooks: spec.Hooks})
}

func withInput[In, Out any](agent func(context.Context, In) (Out, error)) engine.Agent {
	return func(ctx context.Context, input []byte) ([]byte, error) {
		var in In
		if input != nil {
			if err := decodeInto(&in)(input); err != nil {
				return nil, fmt.Errorf("the run's input does not fit %T: %w", in, err)
			}
		}
		return untyped(func(ctx context.Context) (Out, error) { return agent(ctx, in) })(ctx)
	}
}

// Run works until ctx ends. Then it starts no further step, lets those in flight
// finish, hands its runs to other workers and returns nil. For SIGTERM, pass a
// context from signal.NotifyContext.
//
// Unless the journal was opened without one, Run also starts a guard consumer,
// which is what finds orphans.
func (w *Worker) Run(ctx context.Context, j *Journal) error {
	if len(w.agents) == 0 || w.MaxRuns < 0 || w.Drain < 0 {
		return errors.New("a worker needs a registered agent, and its MaxRuns and Drain must not be negative")
	}
	for i, a := range w.agents {
		if err := checkGuards(a.Hooks.Guards); err != nil {
			return fmt.Errorf("the agent %q: %w", a.Name, err)
		}
		if slices.ContainsFunc(w.agents[:i], func(b engine.Registration) bool { return a.Name == b.Name && a.Version == b.Version }) {
			return fmt.Errorf("the agent %q is registered twice with version %q", a.Name, a.Version)
		}
	}
	if err := j.startGuard(); err != nil {
		return err
	}
	return j.engine.Work(ctx, w.agents, engine.WorkOptions{Roots: cmp.Or(w.MaxRuns, defaultMaxRuns), Drain: cmp.Or(w.Drain, defaultDrain)})
}

// Submit stores a run for any Worker that has registered the agent, and the
// Version if one is given. Submitting the same id, agent and input again does nothing.
func Submit[In any](ctx context.Context, j *Journal, id string, policy Policy, agent string, in In, options ...RunOption) error {
	spec, err := submission(id, agent, in, options)
	if err != nil {
		return err
	}
	spec.Policy = policy
	j.warnIfUnjudged(ctx, id, policy)
	return j.engine.Submit(ctx, spec)
}

// Wait returns a run's outcome once it has ended or is parked. Of the options it
// uses Tenant, which is needed only if several tenants have a run with that id.
func Wait[T any](ctx context.Context, j *Journal, id string, options ...RunOption) (Outcome[T], error) {
	key, err := j.engine.Store.Locate(ctx, specOf(id, options).Tenant, id)
	if err != nil {
		return Outcome[T]{}, err
	}
	return typed[T](j.engine.Wait(ctx, key))
}
