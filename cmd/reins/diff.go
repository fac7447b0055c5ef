package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/schemas"
)

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "diff A B",
		Short:   "Show where two runs first differ, and their totals side by side",
		Example: "  reins diff order-4711 order-4711-fork-1",
		Args:    takes(2),
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, ids []string) error {
			_, first, err := op.Recording(ctx, ids[0])
			if err != nil {
				return err
			}
			_, second, err := op.Recording(ctx, ids[1])
			if err != nil {
				return err
			}
			diff, err := report.Diff(first, second, report.Options{PayloadSize: previewSize})
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a.stdout, diff)
			}
			return printDiff(a.stdout, diff)
		}),
	}
}

func printDiff(w io.Writer, diff *report.Comparison) error {
	if diff.Same {
		fmt.Fprintln(w, "The runs made the same calls, got the same answers and ended alike.")
	} else {
		fmt.Fprintln(w, display.Escape(diff.First.Message))
		for i, deed := range []*report.Deed{diff.First.A, diff.First.B} {
			if deed != nil {
				fmt.Fprintf(w, "  %c: %s\n", 'A'+i, display.Escape(deedLine(*deed, deed.Run)))
			}
		}
	}
	fmt.Fprintln(w)
	t := newTable(w, "", "A", "B")
	right := totalsOf(diff.B)
	for i, left := range totalsOf(diff.A) {
		if left[1] != "0" || right[i][1] != "0" {
			t.row(left[0], left[1], right[i][1])
		}
	}
	return t.flush()
}

func totalsOf(s schemas.Summary) [][2]string {
	return [][2]string{
		{"run", s.ID}, {"status", standing(s)}, {"steps", decimal(s.Steps)}, {"copied steps", decimal(s.Copied)},
		{"refusals", decimal(s.Refusals)}, {"nudges", decimal(s.Nudges)}, {"children", decimal(s.Children)},
		{"input tokens", decimal(schemas.Tokens(s.Tokens).Input())}, {"output tokens", decimal(s.Tokens.Output)},
		{"cost", s.Cost.String()}, {"run time", runTime(s)},
	}
}
