package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

func (a *app) runsCommand() *cobra.Command {
	var filter filterFlags
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List runs, newest first",
		Example: `  reins runs --status parked
  reins runs --reason budget_cost --since 24h
  reins runs --label customer=acme --json`,
		Args: cobra.NoArgs,
	}
	filter.add(cmd.Flags())
	cmd.Flags().BoolVar(&filter.Roots, "roots", false, "leave out child runs")
	limit := a.addListLimit(cmd.Flags(), "runs")
	cmd.RunE = a.operate(existing, func(ctx context.Context, op operator.Operator, _ []string) error {
		filter.Limit = limit.toRead()
		runs, err := index.List(ctx, op.Store, filter.in(a.tenant))
		if err != nil {
			return err
		}
		return limit.show(len(runs), func(n int) error { return a.printRuns(runs[:n], noRunsMatch) })
	})
	return cmd
}

const noRunsMatch = "No runs match."

func (a *app) printRuns(runs []schemas.Summary, none string) error {
	return printList(a, masked(runs), none, func(runs []schemas.Summary) error {
		t := newTable(a.stdout, "ID", "TENANT", "STATUS", "REASON", "STEPS", "TOKENS", "COST", "STARTED")
		for _, s := range runs {
			t.row(s.ID, s.Tenant, string(s.Status), string(s.Reason), decimal(s.Steps), decimal(s.Tokens.Total()), s.Cost.String(), localTime(s.Started), remark(s))
		}
		return t.flush()
	})
}

func remark(s schemas.Summary) string {
	switch {
	case s.Damaged != "":
		return "DAMAGED: run reins verify"
	case s.Removed:
		return "removed"
	case s.Imported:
		return "imported"
	case unacknowledged(s):
		return "needs a person"
	}
	return ""
}
