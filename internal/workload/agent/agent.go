// Package agent runs the workload on Reins, through its public API and with its default guards.
package agent

import (
	"context"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/workload"
	"github.com/reins/reins/schemas"
)

// Run completes a run whose steps each call body. They are idempotent, since
// every peer too repeats the step that a crash interrupts.
func Run(ctx context.Context, j *reins.Journal, id string, steps int, body func(workload.Arg) string, options ...reins.RunOption) error {
	tool := func(_ context.Context, arg workload.Arg) (string, error) { return body(arg), nil }
	policy := reins.Policy{Limits: reins.Limits{Steps: max(schemas.PresetLimits(schemas.DefaultPreset).Steps, 2*schemas.Count(steps))}}
	out, err := reins.Run(ctx, j, id, policy, func(ctx context.Context) (int, error) {
		for i := range steps {
			if _, err := reins.Step(ctx, "work", workload.NewArg(id, i), tool, reins.Idempotent); err != nil {
				return i, err
			}
		}
		return steps, nil
	}, options...)
	if err != nil {
		return err
	}
	return out.Err()
}
