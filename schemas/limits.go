package schemas

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Limits bound a run together with all its descendants. A zero field is not
// set: a root run takes the default, and a child has only its ancestors' limits.
type Limits struct {
	Steps        Count         `json:"steps,omitzero" jsonschema:"Model calls and tool calls. Refused calls draw on it too."`
	InputTokens  Count         `json:"input_tokens,omitzero" jsonschema:"Input tokens, with cache reads and writes counted in full."`
	OutputTokens Count         `json:"output_tokens,omitzero" jsonschema:"Output tokens, reasoning included."`
	TotalTokens  Count         `json:"total_tokens,omitzero" jsonschema:"Input and output tokens together."`
	Cost         Money         `json:"cost,omitzero" jsonschema:"Money, in US dollars."`
	Time         time.Duration `json:"time,omitzero" jsonschema:"Wall time, not counting time parked or waiting for the user."`

	ToolTimeout  time.Duration `json:"tool_timeout,omitzero" jsonschema:"Time for one tool call."`
	ModelTimeout time.Duration `json:"model_timeout,omitzero" jsonschema:"Time for one model call."`

	Depth              Count `json:"depth,omitzero" jsonschema:"Generations of children."`
	ConcurrentChildren Count `json:"concurrent_children,omitzero" jsonschema:"Descendants at work at once. One that waits for its own children is not counted."`
	TotalChildren      Count `json:"total_children,omitzero" jsonschema:"Descendants ever started."`
}

type limitField struct {
	name  string
	value *int64
}

func (l *Limits) fields() [11]limitField {
	return [...]limitField{
		{"steps", (*int64)(&l.Steps)},
		{"input_tokens", (*int64)(&l.InputTokens)},
		{"output_tokens", (*int64)(&l.OutputTokens)},
		{"total_tokens", (*int64)(&l.TotalTokens)},
		{"cost", (*int64)(&l.Cost)},
		{"time", (*int64)(&l.Time)},
		{"tool_timeout", (*int64)(&l.ToolTimeout)},
		{"model_timeout", (*int64)(&l.ModelTimeout)},
		{"depth", (*int64)(&l.Depth)},
		{"concurrent_children", (*int64)(&l.ConcurrentChildren)},
		{"total_children", (*int64)(&l.TotalChildren)},
	}
}

// Or returns l with its unset limits taken from fallback.
func (l Limits) Or(fallback Limits) Limits {
	others := fallback.fields()
	for i, f := range l.fields() {
		*f.value = cmp.Or(*f.value, *others[i].value)
	}
	return l
}

// With returns l with the limits that changes sets. A new total of tokens also
// replaces the limits on input and output, which could otherwise undercut it.
func (l Limits) With(changes Limits) Limits {
	return changes.Or(Limits{InputTokens: changes.TotalTokens, OutputTokens: changes.TotalTokens}).Or(l)
}

// Within returns the tighter of l and ceiling in each dimension that either sets.
func (l Limits) Within(ceiling Limits) Limits {
	if ceiling == (Limits{}) {
		return l
	}
	others := ceiling.fields()
	for i, f := range l.fields() {
		if other := *others[i].value; *f.value == 0 || (other != 0 && other < *f.value) {
			*f.value = other
		}
	}
	return l
}

// NoLimits returns limits that are Unlimited in every dimension.
func NoLimits() (l Limits) {
	for _, f := range l.fields() {
		*f.value = Unlimited
	}
	return l
}

// Validate refuses negative limits, and money or time given without its unit.
func (l Limits) Validate() error {
	if l.Cost < 0 {
		return fmt.Errorf("limit cost is %s: it must be above zero, or Unlimited", l.Cost)
	}
	for _, f := range l.fields() {
		if *f.value < 0 {
			return fmt.Errorf("limit %s is negative: it must be above zero, or Unlimited", f.name)
		}
	}
	return errors.Join(checkDollars("limit cost", l.Cost),
		checkUnit("limit time", l.Time), checkUnit("limit tool_timeout", l.ToolTimeout), checkUnit("limit model_timeout", l.ModelTimeout))
}

// checkDollars catches a bare number that was meant as dollars.
func checkDollars(what string, m Money) error {
	if m > 0 && m < Dollar/1e6 {
		return fmt.Errorf("%s is %s: Money counts nano-dollars, so write USD(%d)", what, m, int64(m))
	}
	return nil
}

// checkUnit catches a bare number that was meant as seconds.
func checkUnit(what string, d time.Duration) error {
	if d > 0 && d < time.Millisecond {
		return fmt.Errorf("%s is %s: it must be at least 1ms, so give it a unit such as time.Second", what, d)
	}
	return nil
}
