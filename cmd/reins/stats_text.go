package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/stats"
	"github.com/reins/reins/schemas"
)

func printStats(w io.Writer, by []stats.Dimension, report stats.Report) error {
	err := printStatsTable(w, by, report, []string{"RUNS", "STEPS", "TOKENS", "COST", "ESTIMATED", "PER RUN", "PER COMPLETED"}, func(r stats.Row) []string {
		perCompleted := "-"
		if r.CostPerCompleted != nil {
			perCompleted = roughly(*r.CostPerCompleted)
		}
		return []string{decimal(r.Runs), decimal(r.Steps), decimal(r.Tokens.Total()), r.Cost.String(), r.Estimated.String(), roughly(r.CostPerRun), perCompleted}
	})
	if err != nil || report.Total.Finished == 0 {
		return err
	}
	fmt.Fprintln(w)
	percent := func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
	headings := []string{"FINISHED", "ON BUDGET", "ABORTED", "NO CHANGE", "REPEATS/RUN", "P95 STEPS", "P99 STEPS", "EXIT REASONS"}
	return printStatsTable(w, by, report, headings, func(r stats.Row) []string {
		return []string{
			decimal(r.Finished), percent(r.BudgetShare), percent(r.AbortedShare), percent(r.ChangedNothingShare),
			fmt.Sprintf("%.2f", r.RepeatsPerRun), decimal(r.StepsP95), decimal(r.StepsP99), exitReasons(r),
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
	add("runs", decimal(r.Runs))
	add("finished", decimal(r.Finished))
	add("steps", decimal(r.Steps))
	add("input_uncached", decimal(r.Tokens.InputUncached))
	add("cache_read", decimal(r.Tokens.CacheRead))
	add("cache_write", decimal(r.Tokens.CacheWrite))
	add("output", decimal(r.Tokens.Output))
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
		add(string(reason), decimal(r.Reasons[reason]))
	}
	return headings, cells
}
