package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/operator"
)

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify [RUN...]",
		Short:   "Replay every log, and name any damaged or missing commit",
		Example: "  reins verify\n  reins verify --journal context:prod --system context:prod-system",
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, ids []string) (err error) {
			var subjects []string
			if len(ids) > 0 {
				if subjects, err = a.selectLogs(ctx, op, ids, filterFlags{}); err != nil {
					return err
				}
			}
			v, err := op.Verify(ctx, subjects)
			if err == nil {
				err = a.printVerification(v)
			}
			if err == nil && len(v.Damage) > 0 {
				return exitStatus(exitError)
			}
			return err
		}),
	}
	a.addSystemFlag(cmd)
	return cmd
}

func (a *app) printVerification(v operator.Verification) error {
	if a.json {
		return printJSON(a.stdout, v)
	}
	for _, d := range v.Damage {
		fmt.Fprintln(a.stdout, display.Escape(fmt.Sprintf("%s: %s (stream sequence %d, subject %s)", cmp.Or(d.Run, d.Log), d.Problem, d.Seq, d.Log)))
	}
	_, err := fmt.Fprintf(a.stdout, "Read %s in %s: %d damaged.\n", plural(v.Commits, "commit"), plural(v.Logs, "log"), len(v.Damage))
	return err
}
