package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/operator"
)

func (a *app) resumeCommand() *cobra.Command {
	var limits limitFlags
	var how operator.Resumption
	cmd := &cobra.Command{
		Use:   "resume RUN",
		Short: "Let a halted or parked run go on, or change a live run's limits",
		Long: `Let a halted or parked run go on, or change a live run's limits.

What the run has spent still counts. A worker that has registered the run's agent
takes it up; a run that was started with reins.Run needs another call of Run.`,
		Example: `  reins resume order-4711 --max-cost 5
  reins resume order-4711 --accept-divergence`,
		Args: takes(1),
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) (err error) {
			if how.Limits, err = limits.onlyLimits(); err != nil {
				return err
			}
			if err := op.Resume(ctx, args[0], how); err != nil {
				return err
			}
			return a.acted(ctx, op, args[0], "Resumed.")
		}),
	}
	limits.add(cmd.Flags())
	cmd.Flags().BoolVar(&how.AcceptDivergence, "accept-divergence", false, "go on with the code as it now is; no finished effect is repeated")
	return cmd
}
