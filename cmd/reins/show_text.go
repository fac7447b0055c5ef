package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func (a *app) printReport(run *report.Run) error {
	if a.json {
		return printJSON(a.stdout, run)
	}
	if err := printRun(a.stdout, run, ""); err != nil {
		return err
	}
	a.printNext(run.Summary)
	return nil
}

// printHeadline masks nothing: its caller has, unless asked to reveal.
func printHeadline(w io.Writer, s schemas.Summary, indent string) error {
	_, err := fmt.Fprintf(w, "%s%s: %s after %s, %d tokens, %s\n", indent, display.Escape(s.ID), standing(s), plural(s.Steps, "step"), s.Tokens.Total(), s.Cost)
	if s.Message != "" {
		fmt.Fprintf(w, "%s  %s\n", indent, display.Escape(schemas.Clip(s.Message, 1000)))
	}
	return err
}

func printRun(w io.Writer, run *report.Run, indent string) error {
	if err := printHeadline(w, run.Summary, indent); err != nil {
		return err
	}
	if err := printFacts(w, indent+"  ", factsOf(run)); err != nil {
		return err
	}
	if err := printTimeline(w, run, indent); err != nil {
		return err
	}
	for _, child := range run.Runs {
		fmt.Fprintln(w)
		if err := printRun(w, child, indent+"    "); err != nil {
			return err
		}
	}
	return nil
}

func printTimeline(w io.Writer, run *report.Run, indent string) error {
	if len(run.Timeline) == 0 {
		return nil
	}
	fmt.Fprintln(w)
	steps := newTable(w, indent+"    #", "STEP", "TIME", "TOKENS", "COST", "TOTAL", "ARGUMENTS -> RESULT")
	for _, step := range run.Timeline {
		cells, mark := stepCells(step), " "
		if step.Number > 0 && slices.Contains(run.Evidence, step.Number) {
			mark = "!"
		}
		cells[0] = fmt.Sprintf("%s  %s%2s", indent, mark, cells[0])
		steps.row(cells...)
		for _, note := range step.Notes {
			steps.row("", "", "", "", "", "", schemas.Clip(note, 300))
		}
	}
	return steps.flush()
}

// printFacts prints names beside their values, and leaves out those that have none.
func printFacts(w io.Writer, indent string, facts [][2]string) error {
	t := newTable(w)
	for _, fact := range facts {
		if fact[1] != "" {
			t.row(indent+fact[0], fact[1])
		}
	}
	return t.flush()
}

func factsOf(run *report.Run) [][2]string {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(run.Labels)) {
		labels = append(labels, key+"="+run.Labels[key])
	}
	facts := [][2]string{{"goal", schemas.Clip(run.Goal, 300)}, {"agent", strings.TrimSpace(run.Agent + " " + run.Version)}}
	if run.Parent == "" {
		facts = append(facts, [][2]string{{"tenant", run.Tenant}, {"labels", strings.Join(labels, " ")}, {"started", localTime(run.Started)}}...)
	}
	for _, b := range run.Budgets {
		facts = append(facts, [2]string{strings.ReplaceAll(b.Name, "_", " "), budgetText(b)})
	}
	add := func(when bool, name, text string) {
		if when {
			facts = append(facts, [2]string{name, text})
		}
	}
	add(run.Estimated != schemas.Usage{}, "estimated (~)", usageText(run.Estimated))
	add(run.Reason == schemas.BudgetCost && run.Excess.Cost > 0, "beyond holds", run.Excess.Cost.String())
	add(run.Refusals > 0, "refused", plural(run.Refusals, "call"))
	add(run.InDoubt > 0, "in doubt", plural(run.InDoubt, "step"))
	add(run.ChangedNothing, "changed", "nothing")
	add(true, "fork of", run.ForkOf)
	add(run.Copied > 0, "copied", plural(run.Copied, "step")+", which are not counted here")
	add(run.Imported, "imported", "a record only: not spend, and never halted")
	add(run.Removed, "removed", "only this summary is kept")
	add(true, "halted by", run.HaltedBy)
	add(true, "needs a person", run.NeedsHuman)
	add(true, "acknowledged by", run.AcknowledgedBy)
	if run.Abort != nil {
		add(true, "attempted", strings.Join(run.Abort.Attempted, "; "))
	}
	for _, seen := range run.Observed {
		add(true, "observed", fmt.Sprintf("%s: %s", seen.Guard, seen.Message))
	}
	add(true, "input", preview(run.Input, 200))
	add(true, "now asks for", preview(run.Diverged, 200))
	add(true, "output", preview(run.Output, 200))
	return facts
}

func budgetText(b report.Budget) string {
	use := fmt.Sprintf("%s of %s", b.Spent, b.Limit)
	if b.Share >= 0.005 {
		use += fmt.Sprintf(" (%.0f%%)", 100*b.Share)
	}
	if b.Held != "" {
		use += ", and " + b.Held + " held"
	}
	return use
}

// preview shortens a JSON value, and takes the quotes off a string.
func preview(value jsontext.Value, size int) string {
	if text, err := jsontext.AppendUnquote(nil, value); err == nil && len(text) > 0 {
		value = text
	}
	return schemas.Clip(string(value), size)
}

// stepText reads `{"order":7} -> ok`.
func stepText(s report.Step) string {
	outcome := preview(s.Result, 50)
	switch {
	case s.Child != "":
		outcome = s.Child
	case s.State == replay.Done && s.Error != "":
		outcome = "error: " + schemas.Clip(s.Error, 100)
	case s.State != replay.Done:
		outcome = strings.TrimSuffix(strings.ReplaceAll(string(s.State), "_", " ")+": "+schemas.Clip(s.Error, 160), ": ")
	}
	if args := preview(s.Args, 50); args != "" {
		outcome = args + " -> " + outcome
	}
	if s.Score != nil {
		outcome = fmt.Sprintf("score %g: %s", *s.Score, preview(s.Result, 160))
	}
	if s.Copied {
		outcome += " (copied)"
	}
	if s.Attempts > 1 {
		outcome += fmt.Sprintf(" (%d attempts)", s.Attempts)
	}
	return outcome
}

func stepCells(s report.Step) []string {
	if !s.Kind.IsCall() {
		return []string{"", cmp.Or(s.Name, string(s.Kind)), "", "", "", "", stepText(s)}
	}
	var number, guess string
	if s.Number > 0 {
		number = strconv.Itoa(s.Number)
	}
	if s.Estimated {
		guess = "~"
	}
	return []string{
		number, schemas.Clip(s.Name, 40), latency(s.LatencyMS), guess + decimal(s.Usage.Tokens.Total()), guess + s.Usage.Cost.String(),
		fmt.Sprintf("%d / %s", s.Total.Tokens.Total(), s.Total.Cost), stepText(s),
	}
}

func latency(ms float64) string {
	return schemas.FormatDuration(time.Duration(ms * float64(time.Millisecond)).Round(time.Millisecond))
}

func printStep(w io.Writer, s report.Step) error {
	return printFacts(w, "", [][2]string{
		{"step", fmt.Sprintf("%d, the %s %s", s.Number, s.Kind, s.Name)}, {"effect", string(s.Effect)}, {"state", string(s.State)},
		{"began", localTime(s.At)}, {"took", latency(s.LatencyMS)}, {"attempts", strconv.Itoa(s.Attempts)}, {"model", s.Model},
		{"used", usageText(s.Usage)}, {"notes", strings.Join(s.Notes, "; ")},
		{"error", s.Error}, {"arguments", string(s.Args)}, {"result", string(s.Result)}, {"result size", plural(s.ResultSize, "byte")},
	})
}
