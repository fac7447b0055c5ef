package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// trialTally adds up trials. A run's amounts count only if its parent's do not.
type trialTally struct {
	runs, halted, escalated, unjudged     int
	good, goodHalted, cutShort            int // good: the run completed, and its log does not call it a failure
	nudged, refusals, approvals, timeouts int
	total, saved                          replay.Amount
}

func tallyOf(trials []replay.Trial) (sum trialTally) {
	count := func(n *int, when bool) {
		if when {
			*n++
		}
	}
	listed := map[string]bool{}
	for _, t := range trials {
		if listed[t.ID] = true; t.Parent == "" || !listed[t.Parent] {
			sum.total, sum.saved = sum.total.Plus(t.Total), sum.saved.Plus(t.Saved)
		}
		good := t.Recorded == schemas.Completed && (t.Success == nil || *t.Success)
		count(&sum.halted, t.Halted)
		count(&sum.escalated, t.Escalated)
		count(&sum.unjudged, t.Unjudged)
		count(&sum.good, good)
		count(&sum.goodHalted, good && t.Halted)
		count(&sum.cutShort, !t.Halted && !t.Escalated && slices.Contains(guardReasons, t.Recorded))
		count(&sum.nudged, t.Nudges > 0)
		sum.runs, sum.refusals, sum.approvals, sum.timeouts = sum.runs+1, sum.refusals+t.Refusals, sum.approvals+t.Approvals, sum.timeouts+t.Timeouts
	}
	return sum
}

var guardReasons = []schemas.Reason{
	schemas.BudgetSteps, schemas.BudgetTokens, schemas.BudgetTime, schemas.BudgetCost, schemas.BudgetTenant, schemas.RepetitionDetected, schemas.NoProgress,
}

func (job *whatifJob) printTrials(asked schemas.Policy, trials []replay.Trial) error {
	sum := tallyOf(trials)
	defer job.printCaveats(asked, trials, sum)
	if job.json {
		for i := range trials {
			trials[i].Message, trials[i].Observed = secrets.MaskText(trials[i].Message), display.Observed(trials[i].Observed)
		}
		return printJSON(job.stdout, trials...)
	}
	var rows [][]string
	for _, t := range trials {
		rows = append(rows, trialRows(t)...)
	}
	if len(rows) > 0 {
		t := newTable(job.stdout, "RUN", "RECORDED", "WOULD BE", "AFTER STEP", "SAVED", "WHY")
		for _, row := range rows {
			t.row(row...)
		}
		if err := t.flush(); err != nil {
			return err
		}
		fmt.Fprintln(job.stdout)
	}
	_, err := fmt.Fprintln(job.stdout, strings.Join(sum.sentences(), "\n"))
	return err
}

func trialRows(t replay.Trial) (rows [][]string) {
	recorded := string(t.Recorded)
	if t.Success != nil {
		recorded = map[bool]string{true: "success", false: "failure"}[*t.Success]
	}
	after, why := fmt.Sprint(t.StepsRun), display.Short(t.Message, 200)
	switch {
	case t.Halted:
		saved := fmt.Sprintf("%s, %s", plural(t.Saved.Steps, "step"), plural(t.Saved.Input+t.Saved.Output, "token"))
		if t.Total.Cost > 0 {
			saved += ", " + t.Saved.Cost.String()
		}
		rows = append(rows, []string{t.ID, recorded, string(t.Reason), after, saved, why})
	case t.Escalated:
		rows = append(rows, []string{t.ID, recorded, string(schemas.Escalated), after, "", why})
	}
	for _, seen := range t.Observed {
		rows = append(rows, []string{t.ID, recorded, "observed by " + string(seen.Guard), "", "", display.Short(seen.Message, 200)})
	}
	return rows
}

func (sum trialTally) sentences() []string {
	of := func(part, whole int64, noun string) string {
		return fmt.Sprintf("%d of %s (%.1f%%)", part, plural(whole, noun), 100*float64(part)/float64(max(whole, 1)))
	}
	lines := []string{fmt.Sprintf("It would have halted %s.", of(int64(sum.halted), int64(sum.runs), "run"))}
	add := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	total, saved := sum.total, sum.saved
	add(sum.halted > 0 && sum.good > 0, "Of the runs that completed, and are not marked as failures, that is %s.", of(int64(sum.goodHalted), int64(sum.good), "run"))
	add(sum.halted > 0, "That would have saved %s and %s.", of(saved.Steps, total.Steps, "step"), of(saved.Input+saved.Output, total.Input+total.Output, "token"))
	add(sum.halted > 0 && total.Cost > 0, "In money, that is %s of %s.", saved.Cost, total.Cost)
	add(sum.escalated > 0, "It would have parked %s for a person.", plural(sum.escalated, "run"))
	add(sum.nudged > 0, "It would have nudged %s.", plural(sum.nudged, "run"))
	add(sum.refusals > 0, "It would have refused %s.", plural(sum.refusals, "call"))
	add(sum.approvals > 0, "It would have held %s for approval.", plural(sum.approvals, "call"))
	add(sum.timeouts > 0, "It would have timed out %s.", plural(sum.timeouts, "call"))
	return lines
}

// printCaveats says what the recordings could not show.
func (job *whatifJob) printCaveats(asked schemas.Policy, trials []replay.Trial, sum trialTally) {
	if sum.cutShort > 0 {
		fmt.Fprintf(job.stderr, "%s that this policy lets go on stopped at a guard in the recording, so what would have followed is unknown.\n", plural(sum.cutShort, "run"))
	}
	if sum.unjudged > 0 {
		fmt.Fprintf(job.stderr, "The policy asks for a judge, and whatif calls no model: %s had no recorded score.\n", plural(sum.unjudged, "run"))
	}
	cost := asked.Or(schemas.PresetLimits(asked.Preset)).Cost
	if cost == 0 || cost == schemas.Unlimited || (len(job.flags.guards) > 0 && !slices.Contains(job.flags.guards, schemas.GuardBudget)) {
		return
	}
	unpriced := 0
	for _, t := range trials {
		if t.Total.Cost == 0 && t.Total.Input > 0 {
			unpriced++
		}
	}
	if unpriced > 0 {
		fmt.Fprintf(job.stderr, "The limit on cost could not be tried on %s with tokens and no cost: name the files, with --prices for an unknown model.\n", plural(unpriced, "run"))
	}
}

func (job *whatifJob) printSuggestion(base schemas.Policy, needs replay.Needs, trials []replay.Trial) error {
	if needs.Runs == 0 {
		return errors.New("none of the runs completed, so there is nothing to fit limits to")
	}
	policy, err := needs.Suggest(base)
	if err != nil {
		return err
	}
	if job.json {
		return printJSON(job.stdout, policy)
	}
	text, err := schemas.Marshal(policy)
	if err == nil {
		text, err = yaml.JSONToYAML(text)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(job.stdout, "# Fitted to %s: %g times the most that any needed, rounded up.\n", plural(needs.Runs, "completed run"), replay.Headroom)
	looping := slices.DeleteFunc(trials, func(t replay.Trial) bool { return t.Guard == schemas.GuardBudget })
	if halted := tallyOf(looping).goodHalted; halted > 0 {
		fmt.Fprintf(job.stdout, "# The loop guards would still halt %s that completed: see reins whatif.\n", plural(halted, "run"))
	}
	_, err = job.stdout.Write(text)
	return err
}
