package main

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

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
		a.say("  step %d, %s: %s", step.Number, step.Name, display.Short(gjson.ParseBytes(step.Result).String(), shownSize))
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
