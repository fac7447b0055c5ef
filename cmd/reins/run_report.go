package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/stepapi"
	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/schemas"
)

// reportRun says how a run ended, and returns the exit status. stopped means that Reins, not the command, ended it.
func (a *app) reportRun(run stepapi.Run, status int, stopped bool) error {
	id, totals := shellWord(run.ID), fmt.Sprintf("%s, %s, %s", plural(run.Steps, "step"), plural(run.Tokens.Total(), "token"), run.Cost)
	switch {
	case run.Status != schemas.Finished && run.Status != schemas.Tripped:
		status = exitParked
		a.sayParked(run, totals)
	case stopped:
		status = exitHalted
		a.say("run %s was halted (%s): %s", id, run.Reason, run.Message)
		a.say("it used %s. For more: %s", totals, a.suggest("why", run.Tenant, run.ID))
	case run.Steps+run.Refusals == 0:
		a.say("run %s: the command made no call through the gateway, so nothing was metered or guarded. "+
			"If it calls a model, it must use a route that the gateway can meter, and take its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL.", id)
	case !a.json:
		a.say("run %s %s: %s", id, run.Reason, totals)
	}
	if stopped {
		a.printPartial(run.Partial)
	}
	if a.json {
		if err := printJSON(a.stdout, shownRun(run)); err != nil {
			return err
		}
	}
	return exitStatus(status)
}

// sayParked leaves out how to go on with a child, which only the run around it can start.
func (a *app) sayParked(run stepapi.Run, totals string) {
	a.say("run %s is parked (%s): %s", shellWord(run.ID), cmp.Or(run.Reason, schemas.NeedsApproval), run.Message)
	if run.Parent != "" {
		a.say("so far %s", totals)
		return
	}
	again := commandLine("run --id "+shellWord(run.ID), append(a.scope(run.Tenant), "--", "COMMAND")...)
	a.say("so far %s. Once a person has acted, go on with: %s", totals, again)
}

// shownRun returns a run with its secrets masked.
func shownRun(run stepapi.Run) stepapi.Run {
	run.Summary, run.Input, run.Output = display.Summary(run.Summary), display.JSON(run.Input), display.JSON(run.Output)
	p := &run.Partial
	p.Summary, p.Abort = secrets.MaskText(p.Summary), display.Abort(p.Abort)
	for i := range p.Done {
		p.Done[i].Result = shownResult(p.Done[i])
	}
	for i := range p.Remaining {
		p.Remaining[i] = secrets.MaskText(p.Remaining[i])
	}
	return run
}

// shownResult returns a step's result, and of a model's only what it said and called.
func shownResult(step engine.StepReport) json.RawMessage {
	if step.Result == nil {
		return nil
	}
	if step.Kind == schemas.KindModel {
		return json.RawMessage(display.JSON([]byte(gjson.GetBytes(step.Result, "{text,tool_calls}").Raw)))
	}
	return json.RawMessage(display.JSON(step.Result))
}

// printPartial says what a run that was stopped has done.
func (a *app) printPartial(p engine.Partial) {
	const shownSteps, shownSize = 5, 160
	var words string
	var tools []engine.StepReport
	for _, step := range p.Done {
		if step.Kind == schemas.KindTool {
			tools = append(tools, step)
		} else if text := gjson.GetBytes(step.Result, "text").Str; text != "" {
			words = text
		}
	}
	if len(p.Done) > 0 {
		a.say("partial result: %s and %s done", plural(len(p.Done)-len(tools), "model call"), plural(len(tools), "tool call"))
	}
	for _, step := range tools[max(len(tools)-shownSteps, 0):] {
		a.say("  step %d, %s: %s", step.Number, step.Name, display.Short(gjson.ParseBytes(shownResult(step)).String(), shownSize))
	}
	if words != "" {
		a.say("  the model last said: %s", display.Short(words, 4*shownSize))
	}
	for _, step := range p.InDoubt {
		a.say("  step %d, %s: handed to the command, which reported no result", step.Number, step.Name)
	}
	if len(p.Remaining) > 0 {
		a.say("  not done: %s", strings.Join(p.Remaining, ", "))
	}
}
