package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/display"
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
			fmt.Fprintln(a.stderr, "No runs match.")
			return nil
		}
		return printStats(a.stdout, query.By, report)
	})
	return cmd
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

func printStats(w io.Writer, by []stats.Dimension, report stats.Report) error {
	err := printStatsTable(w, by, report, []string{"RUNS", "STEPS", "TOKENS", "COST", "ESTIMATED", "PER RUN", "PER COMPLETED"}, func(r stats.Row) []string {
		perCompleted := "-"
		if r.CostPerCompleted != nil {
			perCompleted = roughly(*r.CostPerCompleted)
		}
		return []string{whole(r.Runs), whole(r.Steps), whole(r.Tokens.Total()), r.Cost.String(), r.Estimated.String(), roughly(r.CostPerRun), perCompleted}
	})
	if err != nil || report.Total.Finished == 0 {
		return err
	}
	fmt.Fprintln(w)
	percent := func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
	headings := []string{"FINISHED", "ON BUDGET", "ABORTED", "NO CHANGE", "REPEATS/RUN", "P95 STEPS", "P99 STEPS", "EXIT REASONS"}
	return printStatsTable(w, by, report, headings, func(r stats.Row) []string {
		return []string{
			whole(r.Finished), percent(r.BudgetShare), percent(r.AbortedShare), percent(r.ChangedNothingShare),
			fmt.Sprintf("%.2f", r.RepeatsPerRun), whole(r.StepsP95), whole(r.StepsP99), exitReasons(r),
		}
	})
}

func printStatsTable(w io.Writer, by []stats.Dimension, report stats.Report, headings []string, figures func(stats.Row) []string) error {
	names := func(name func(stats.Dimension) string) (cells []string) {
		for _, d := range by {
			cells = append(cells, name(d))
		}
		return cells
	}
	t := newTable(w, append(names(func(d stats.Dimension) string { return strings.ToUpper(string(d)) }), headings...)...)
	for _, r := range report.Rows {
		t.row(append(names(func(d stats.Dimension) string { return display.Short(cmp.Or(r.By[d], "(none)"), 60) }), figures(r)...)...)
	}
	total := make([]string, len(by))
	if len(by) > 0 {
		total[0] = "(total)"
	}
	if len(report.Rows) != 1 {
		t.row(append(total, figures(report.Total)...)...)
	}
	return t.flush()
}

func whole(n int64) string { return strconv.FormatInt(n, 10) }

// roughly rounds an average to a millionth of a dollar.
func roughly(m schemas.Money) string {
	const unit = schemas.Dollar / 1_000_000
	return ((m + unit/2) / unit * unit).String()
}

// exitReasons reads "completed 12, budget_cost 3".
func exitReasons(r stats.Row) string {
	var parts []string
	for _, reason := range slices.SortedFunc(maps.Keys(r.Reasons), func(a, b schemas.Reason) int {
		return cmp.Or(cmp.Compare(r.Reasons[b], r.Reasons[a]), cmp.Compare(a, b))
	}) {
		parts = append(parts, fmt.Sprint(reason, " ", r.Reasons[reason]))
	}
	return strings.Join(parts, ", ")
}

// printStatsCSV has no row for the total, so that a column can be summed.
func printStatsCSV(w io.Writer, by []stats.Dimension, rows []stats.Row) error {
	out := csv.NewWriter(w)
	headings, _ := statsRecord(by, stats.Row{})
	records := [][]string{headings}
	for _, r := range rows {
		_, cells := statsRecord(by, r)
		records = append(records, cells)
	}
	return out.WriteAll(records)
}

func statsRecord(by []stats.Dimension, r stats.Row) (headings, cells []string) {
	add := func(heading, cell string) { headings, cells = append(headings, heading), append(cells, cell) }
	measure := func(m schemas.Measure, value float64) { add(string(m), strconv.FormatFloat(value, 'f', -1, 64)) }
	for _, d := range by {
		add(display.Cell(string(d)), display.Cell(r.By[d]))
	}
	add("runs", whole(r.Runs))
	add("finished", whole(r.Finished))
	add("steps", whole(r.Steps))
	add("input_uncached", whole(r.Tokens.InputUncached))
	add("cache_read", whole(r.Tokens.CacheRead))
	add("cache_write", whole(r.Tokens.CacheWrite))
	add("output", whole(r.Tokens.Output))
	add("cost_usd", r.Cost.Dollars())
	add("estimated_usd", r.Estimated.Dollars())
	add("held_usd", r.Held.Dollars())
	add(string(schemas.MeasureCostPerRun), r.CostPerRun.Dollars())
	if add(string(schemas.MeasureCostPerCompleted), ""); r.CostPerCompleted != nil {
		cells[len(cells)-1] = r.CostPerCompleted.Dollars()
	}
	measure(schemas.MeasureBudgetShare, r.BudgetShare)
	measure(schemas.MeasureAbortedShare, r.AbortedShare)
	measure(schemas.MeasureChangedNothingShare, r.ChangedNothingShare)
	measure(schemas.MeasureRepeatsPerRun, r.RepeatsPerRun)
	measure(schemas.MeasureStepsP95, float64(r.StepsP95))
	measure(schemas.MeasureStepsP99, float64(r.StepsP99))
	for _, reason := range schemas.Reasons[:slices.Index(schemas.Reasons, schemas.NeedsApproval)] { // those for which a run ends
		add(string(reason), whole(r.Reasons[reason]))
	}
	return headings, cells
}
