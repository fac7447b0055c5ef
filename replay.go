package reins

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
)

// DivergenceError is the first difference between an agent's code and a recorded
// run: the Run's id, a Message, and the Step's number if it is at a step.
type DivergenceError = engine.DivergenceError

// Replay runs an agent against a recorded run. Each step is answered from the
// log: no tool or model is called, nothing is spent and nothing is written. Code
// outside steps does run.
//
// It returns nil if the agent makes the recorded calls, as far as the recording
// goes, and ends as the run did. Otherwise the error is a *DivergenceError, or
// says why the run cannot be read. Of the options it uses Tenant.
func Replay[T any](ctx context.Context, j *Journal, id string, agent func(context.Context) (T, error), options ...RunOption) error {
	key, err := j.engine.Store.Locate(ctx, specOf(id, options).Tenant, id)
	if err != nil {
		return err
	}
	return j.engine.Replay(ctx, key, func(ctx context.Context, _ []byte) ([]byte, error) { return untyped(agent)(ctx) })
}

// CheckParked clears a deploy: it is Replay for every run that is parked or
// waits for a worker, and so will be replayed by the code that is deployed.
func (w *Worker) CheckParked(ctx context.Context, j *Journal) (checked int, err error) {
	return w.Replay(ctx, j, Filter{Status: []Status{Parked, Pending}})
}

// Replay is the function Replay for each matching run that was submitted or
// delegated to an agent of the worker's. It returns how many there were, and the
// errors of all that failed, joined. A run fails, too, if the worker has its
// agent and not its version.
func (w *Worker) Replay(ctx context.Context, j *Journal, filter Filter) (checked int, err error) {
	if len(w.agents) == 0 {
		return 0, errors.New("the worker has no registered agent")
	}
	runs, err := j.Runs(ctx, filter)
	if err != nil {
		return 0, err
	}
	var errs []error
	for _, run := range slices.Backward(runs) {
		if run.Removed || run.Imported || !slices.ContainsFunc(w.agents, func(a engine.Registration) bool { return a.Name == run.Agent }) {
			continue
		}
		key := journal.RunKey{TreeKey: journal.KeyOf(run.Tenant, run.Root), Path: run.ID[min(len(run.Root)+1, len(run.ID)):]}
		submitted, err := j.engine.ReplaySubmitted(ctx, key, w.agents)
		if ctx.Err() != nil {
			return checked, context.Cause(ctx)
		}
		if submitted {
			checked++
		}
		if err != nil && !errors.As(err, new(*DivergenceError)) {
			err = fmt.Errorf("run %q: %w", run.ID, err)
		}
		errs = append(errs, err)
	}
	return checked, errors.Join(errs...)
}
