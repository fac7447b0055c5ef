package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

// tableLimit is how many runs the table shows unless told otherwise.
const tableLimit = 50

func (a *app) runsCommand() *cobra.Command {
	var filter filterFlags
	var limit uint
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List runs, newest first",
		Example: `  reins runs --status parked
  reins runs --reason budget_cost --since 24h
  reins runs --label customer=acme --json`,
		Args: takes(0),
	}
	filter.add(cmd.Flags())
	cmd.Flags().BoolVar(&filter.Roots, "roots", false, "leave out child runs")
	cmd.Flags().UintVar(&limit, "limit", 0, "show at most `N` runs, or all for 0 (default 50; all with --json)")
	cmd.RunE = a.operate(existing, func(ctx context.Context, op operator.Operator, _ []string) error {
		cut := !a.json && !cmd.Flags().Changed("limit")
		if filter.Limit = int(limit); cut {
			filter.Limit = tableLimit + 1
		}
		runs, err := index.List(ctx, op.Store, filter.in(a.tenant))
		switch {
		case err != nil:
			return err
		case a.json:
			return printSummaries(a.stdout, runs...)
		case len(runs) == 0:
			fmt.Fprintln(a.stderr, "No runs match.")
			return nil
		case cut && len(runs) > tableLimit:
			defer fmt.Fprintf(a.stderr, "These are the newest %d. For all of them, add --limit 0.\n", tableLimit)
			runs = runs[:tableLimit]
		}
		return a.printRuns(runs)
	})
	return cmd
}

func (a *app) printRuns(runs []schemas.Summary) error {
	t := newTable(a.stdout, "ID", "TENANT", "STATUS", "REASON", "STEPS", "TOKENS", "COST", "STARTED")
	for _, s := range runs {
		var note string
		switch {
		case s.Damaged != "":
			note = "DAMAGED: run reins verify"
		case s.Removed:
			note = "removed"
		case s.Imported:
			note = "imported"
		}
		t.row(s.ID, s.Tenant, string(s.Status), string(s.Reason), strconv.FormatInt(s.Steps, 10),
			strconv.FormatInt(s.Tokens.Total(), 10), s.Cost.String(), localTime(s.Started), note)
	}
	return t.flush()
}
