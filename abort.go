package reins

import (
	"context"
	"encoding/json"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

// AbortToolName is the name under which a model calls the abort tool.
const AbortToolName = "abort"

// AbortReport is what a model said when it gave up.
type AbortReport = schemas.Abort

const (
	abortHead = `"name":"` + AbortToolName + `","description":"Stop working on the task because it cannot be finished. ` +
		`Call this instead of repeating an approach that has failed."`
	abortSchema = `{"type":"object","properties":{` +
		`"reason":{"type":"string","description":"Why the task cannot be finished."},` +
		`"attempted":{"type":"array","items":{"type":"string"},"description":"What you tried, one approach per item."},` +
		`"needs_human":{"type":"string","description":"What a person would have to do or decide, if anything."}` +
		`},"required":["reason","attempted"],"additionalProperties":false}`
)

// AbortToolOpenAI returns the abort tool for OpenAI's Chat Completions.
func AbortToolOpenAI() json.RawMessage {
	return json.RawMessage(`{"type":"function","function":{` + abortHead + `,"parameters":` + abortSchema + `}}`)
}

// AbortToolResponses returns the abort tool for OpenAI's Responses.
func AbortToolResponses() json.RawMessage {
	return json.RawMessage(`{"type":"function",` + abortHead + `,"parameters":` + abortSchema + `,"strict":false}`)
}

// AbortToolAnthropic returns the abort tool for Anthropic's Messages.
func AbortToolAnthropic() json.RawMessage {
	return json.RawMessage(`{` + abortHead + `,"input_schema":` + abortSchema + `}`)
}

// Abort handles the model's call of the abort tool, given its JSON arguments. It
// ends the run as AbortedByModel and returns a *StopError. If the arguments are
// invalid, or an operator has since resumed the run, it returns a *Refusal for the model.
func Abort(ctx context.Context, arguments []byte) error { return engine.Abort(ctx, arguments) }
