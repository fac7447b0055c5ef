package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/operator"
)

func (a *app) resolveCommand() *cobra.Command {
	var word operator.Resolution
	var notDone bool
	var result string
	cmd := &cobra.Command{
		Use:   "resolve RUN",
		Short: "Record what really became of a step that is in doubt",
		Example: `  reins resolve order-4711 --done --result '{"refund":"re_123"}'
  reins resolve order-4711 --step 2 --not-done --note "the bank has no such payment"`,
		Args: takes(1),
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) error {
			if word.Done == notDone {
				return usagef("say either --done or --not-done")
			}
			word.Result = []byte(result)
			if err := op.Resolve(ctx, args[0], word); err != nil {
				return err
			}
			return a.acted(ctx, op, args[0], "Resolved.")
		}),
	}
	cmd.Flags().IntVar(&word.Step, "step", 0, "the step's number, if several are in doubt")
	cmd.Flags().BoolVar(&word.Done, "done", false, "the call took effect, and must not run again")
	cmd.Flags().BoolVar(&notDone, "not-done", false, "the call did not take effect, and runs again")
	cmd.Flags().StringVar(&result, "result", "", "with --done, the `JSON` that the agent is given (default null)")
	cmd.Flags().StringVar(&word.Note, "note", "", "how you know, for the journal")
	cmd.MarkFlagsOneRequired("done", "not-done")
	return cmd
}
