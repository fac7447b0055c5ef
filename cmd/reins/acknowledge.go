package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

func (a *app) acknowledgeCommand() *cobra.Command {
	var note string
	cmd := &cobra.Command{
		Use:   "acknowledge RUN",
		Short: "Record that you have dealt with a run that ended needing a person",
		Long: `Record that you have dealt with a run that ended needing a person.

A run that ended with needs_human, or with a step in doubt, is marked in reins runs
and stays in the web page's inbox until then.`,
		Example: `  reins acknowledge order-4711 --note "refunded by hand"`,
		Args:    takes(1),
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) error {
			if err := op.Acknowledge(ctx, args[0], note); err != nil {
				return err
			}
			return a.acted(ctx, op, args[0], "Acknowledged.")
		}),
	}
	cmd.Flags().StringVar(&note, "note", "", "what you did, for the journal")
	return cmd
}

// unacknowledged reports whether a run has ended and left something to a person, who has yet to deal with it.
func unacknowledged(s schemas.Summary) bool {
	return s.Status == schemas.Finished && (s.NeedsHuman != "" || s.InDoubt > 0) && s.AcknowledgedBy == "" && !s.Removed && !s.Imported
}
