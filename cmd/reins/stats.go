package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/stats"
	"github.com/reins/reins/schemas"
)

func (a *app) statsCommand() *cobra.Command {
	var filter filterFlags
	var query stats.Query
	var asCSV bool
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Add up exit reasons, steps and spend",
		Long: `Add up exit reasons, steps and spend.

Each step is counted once, so rows add up to the total. A tree belongs to the
time at which its root started, in your time zone ($TZ). Pruned and erased runs
are included; imported ones are not.`,
		Example: `  reins stats --by agent --since 7d
  reins stats --by tenant,model --since 2027-01-01 --until 2027-02-01 --csv
  reins stats --by month,label:customer --json`,
		Args: cobra.NoArgs,
	}
	filter.add(cmd.Flags())
	var names []string
	cmd.Flags().Func("by", "group by these `DIMENSIONS`: agent, version, tenant, label, label:KEY, model, tool, hour, day, week, month", func(text string) (err error) {
		names = append(names, strings.Split(text, ",")...)
		query.By, err = stats.ParseDimensions(names)
		return err
	})
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print CSV")
	cmd.Flags().BoolVar(&query.Imported, "imported", false, "report on imported runs, in place of the journal's own")
	cmd.RunE = a.operate(existing, func(ctx context.Context, op operator.Operator, _ []string) error {
		return a.stats(ctx, op, filter.Filter, query, asCSV)
	})
	return cmd
}

func (a *app) stats(ctx context.Context, op operator.Operator, filter index.Filter, query stats.Query, asCSV bool) error {
	if asCSV && a.json {
		return usagef("give --csv or --json, not both")
	}
	runs, err := treesSince(ctx, op, filter.Since)
	if err != nil {
		return err
	}
	query.Zone, query.Match = time.Local, filter.Match
	report := stats.Compute(runs, query)
	if n := report.Total.Damaged; n > 0 {
		fmt.Fprintf(a.stderr, "The figures of %s stop where the log is damaged: run reins verify.\n", plural(n, "run"))
	}
	rows := report.Rows
	if len(query.By) == 0 {
		rows = append(rows, report.Total)
	}
	switch {
	case a.json:
		return printJSON(a.stdout, rows...)
	case asCSV:
		return printStatsCSV(a.stdout, query.By, rows)
	case report.Total.Runs == 0:
		fmt.Fprintln(a.stderr, noRunsMatch)
		return nil
	}
	return printStats(a.stdout, query.By, report)
}

// treesSince lists the whole trees whose roots started at or after a time.
func treesSince(ctx context.Context, op operator.Operator, since time.Time) ([]schemas.Summary, error) {
	runs, err := index.List(ctx, op.Store, index.Filter{Tenant: op.Tenant, Since: since})
	if err != nil || since.IsZero() {
		return runs, err
	}
	roots := map[[2]string]bool{}
	for i := range runs {
		if runs[i].Parent == "" {
			roots[[2]string{runs[i].Tenant, runs[i].ID}] = true
		}
	}
	return slices.DeleteFunc(runs, func(s schemas.Summary) bool { return !roots[[2]string{s.Tenant, s.Root}] }), nil
}
