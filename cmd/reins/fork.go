package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/reins/reins"
	"github.com/reins/reins/adapters/transcripts"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

func (a *app) forkCommand() *cobra.Command {
	var how operator.Forking
	var limits limitFlags
	cmd := &cobra.Command{
		Use:   "fork RUN --at N",
		Short: "Start a new run from the first N steps of another",
		Long: `Start a new run from the first N steps of another.

The copied steps are answered from the log, and are not spend. The fork inherits
no approval. It needs one, marked "already done once", for each call of a tool
with which the original changed something.

A worker that has registered the run's agent takes the fork up. If the original
was started with reins.Run, call Run with the fork's id.`,
		Example: `  reins fork order-4711 --at 3
  reins fork order-4711 --at 3 --result '{"in_stock":true}' --id order-4711-b`,
		Args: takes(1),
	}
	flags := cmd.Flags()
	flags.IntVar(&how.At, "at", 0, "copy the run up to the answer of step `N`; 0 copies no step")
	flags.StringVar(&how.ID, "id", "", "the fork's `ID` (default RUN-fork-1, or the next free number)")
	flags.Func("result", "replace the outcome of step N with this `JSON`", func(text string) error {
		how.Result = append([]byte{}, text...)
		return nil
	})
	resultFile := flags.String("result-file", "", "as --result, from a `FILE`")
	limits.add(flags)
	_ = cmd.MarkFlagRequired("at") // the flag exists
	cmd.MarkFlagsMutuallyExclusive("result", "result-file")
	cmd.RunE = a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) (err error) {
		if flags.Changed("result-file") {
			if how.Result, err = readResult(*resultFile); err != nil {
				return err
			}
		}
		if how.Limits = limits.limits; limits.source != "" {
			policy, err := reins.LoadPolicy(limits.source)
			if how.Policy = &policy; err != nil {
				return err
			}
		}
		id, err := op.Fork(ctx, args[0], how)
		if err != nil {
			return err
		}
		return a.acted(ctx, op, id, fmt.Sprintf("Forked at step %d.", how.At))
	})
	return cmd
}

func readResult(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := transcripts.Text(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return io.ReadAll(io.LimitReader(text, schemas.MaxPayload+1))
}
