package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/schemas"
)

func (a *app) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "why RUN",
		Short:   "Explain a run: what it was asked, what it did, where it went wrong, and what to change",
		Example: "  reins why order-4711",
		Args:    takes(1),
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) error {
			rec, r, err := op.Recording(ctx, args[0])
			if err != nil {
				return err
			}
			why, err := report.Why(rec, r, report.Options{PayloadSize: previewSize})
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a.stdout, why)
			}
			defer a.printNext(why.Run)
			return printWhy(a.stdout, why)
		}),
	}
}

func printWhy(w io.Writer, why *report.Explanation) error {
	if err := printHeadline(w, why.Run, ""); err != nil {
		return err
	}
	section := func(title string, lines ...string) {
		fmt.Fprintf(w, "\n%s\n", title)
		for _, line := range lines {
			fmt.Fprintln(w, "  "+display.Escape(line))
		}
	}
	section("Asked", cmp.Or(why.Asked, "The run has no recorded goal."))
	section("Did", deedLines(why)...)
	section("Went wrong", faultLines(why)...)
	section("Cost", costLines(why)...)
	if len(why.Advice) > 0 {
		section("To change", why.Advice...)
	}
	return nil
}

// listedUses is how many models and tools why names.
const listedUses = 8

func deedLines(why *report.Explanation) (lines []string) {
	for _, use := range why.Did[:min(len(why.Did), listedUses)] {
		line := fmt.Sprintf("%s of the %s %s", plural(use.Calls, "call"), use.Kind, use.Name)
		if use.Usage != (schemas.Usage{}) {
			line += ": " + usageText(use.Usage)
		}
		lines = append(lines, line)
	}
	if more := len(why.Did) - listedUses; more > 0 {
		lines = append(lines, fmt.Sprintf("and calls of %d more", more))
	}
	switch {
	case len(why.Did) == 0:
		return []string{"It made no call."}
	case why.Run.Imported:
	case why.Changes == 0:
		lines = append(lines, "It changed nothing.")
	case why.Changes > len(why.Changed):
		lines = append(lines, fmt.Sprintf("It made %d changes. The last were:", why.Changes))
	default:
		lines = append(lines, "It made "+plural(why.Changes, "change")+":")
	}
	for _, deed := range why.Changed {
		lines = append(lines, "  "+deedLine(deed, why.Run.ID))
	}
	return lines
}

// deedLine reads `step 3 refund {"order":7} -> ok`, and names the run unless it is the given one.
func deedLine(deed report.Deed, run string) string {
	line := deed.Name + " " + stepText(deed.Step)
	if deed.Number > 0 {
		line = fmt.Sprintf("step %d %s", deed.Number, line)
	}
	if deed.Run != run {
		line = deed.Run + ": " + line
	}
	return line
}

func faultLines(why *report.Explanation) []string {
	f := why.Wrong
	if f == nil {
		return []string{"Nothing that Reins can see."}
	}
	var where []string
	if f.Run != why.Run.ID {
		where = append(where, "in "+f.Run)
	}
	if f.Step > 0 {
		where = append(where, fmt.Sprintf("from step %d", f.Step))
	}
	lines := []string{strings.Join(append([]string{string(f.Reason)}, where...), ", ") + ": " + schemas.Clip(f.Message, 1000)}
	for _, step := range f.Evidence {
		lines = append(lines, "  "+deedLine(report.Deed{Step: step}, ""))
	}
	return lines
}

func costLines(why *report.Explanation) []string {
	s := why.Run
	total := usageText(schemas.Usage{Tokens: schemas.Tokens(s.Tokens), Cost: s.Cost})
	lines := []string{fmt.Sprintf("%s, %s and %s in all.", plural(s.Steps, "step"), total, runTime(s))}
	if s.Estimated != (schemas.Usage{}) {
		lines = append(lines, "Of that, "+usageText(s.Estimated)+" is an estimate.")
	}
	if f := why.Wrong; f != nil && f.StepsSince > 0 {
		lines = append(lines, fmt.Sprintf("%s, %s came after step %d.", plural(f.StepsSince, "step"), usageText(f.SpentSince), f.Step))
	}
	return lines
}
