package schemas

import "time"

// Summary is a run at a glance. Steps, tokens and money include its descendants.
type Summary struct {
	ID      string            `json:"id"`
	Parent  string            `json:"parent"`
	Root    string            `json:"root"`
	Tenant  string            `json:"tenant"`
	Agent   string            `json:"agent,omitzero"`
	Version string            `json:"version,omitzero"`
	Goal    string            `json:"goal,omitzero"`
	Labels  map[string]string `json:"labels,omitempty"`

	Status     Status `json:"status"`
	Reason     Reason `json:"reason"`
	Message    string `json:"message,omitzero"`
	NeedsHuman string `json:"needs_human,omitzero"`

	AcknowledgedBy string `json:"acknowledged_by,omitzero" jsonschema:"Who has dealt with the run since it ended."`

	Steps     int64       `json:"steps" jsonschema:"Model calls and tool calls."`
	Refusals  int64       `json:"refusals,omitzero"`
	Nudges    int64       `json:"nudges,omitzero"`
	Repeats   int64       `json:"repeats,omitzero" jsonschema:"The nudges and refusals that came from the repetition guard."`
	Tokens    TokenTotals `json:"tokens"`
	Cost      Money       `json:"cost_usd"`
	Held      Money       `json:"held_usd"`
	Estimated Usage       `json:"estimated,omitzero" jsonschema:"The part of tokens and cost that is an estimate."`
	Excess    Usage       `json:"excess,omitzero" jsonschema:"What steps used beyond their holds."`

	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended,omitzero"`
	RunTimeMS int64     `json:"run_time_ms" jsonschema:"As of the last event."`
	Children  int64     `json:"children,omitzero"`

	Approvals      int  `json:"approvals,omitzero" jsonschema:"This run's own requests that await an answer."`
	InDoubt        int  `json:"in_doubt,omitzero" jsonschema:"This run's own steps whose outcome is unknown."`
	ChangedNothing bool `json:"changed_nothing,omitzero"`
	Imported       bool `json:"imported,omitzero"`
	Removed        bool `json:"removed,omitzero" jsonschema:"Pruned or erased: only this summary is left."`

	ForkOf string `json:"fork_of,omitzero" jsonschema:"The run that this one was forked from."`
	Copied int64  `json:"copied_steps,omitzero" jsonschema:"Steps that a fork took from the original. They are in no other figure."`

	Damaged string `json:"damaged,omitzero" jsonschema:"Why the run's log cannot be read to its end. The rest is as of the damage."`

	Uses []Use `json:"uses,omitempty" jsonschema:"This run's own steps, by model and by tool."`
}

// TokenTotals is Tokens with its zeros written out.
type TokenTotals struct {
	InputUncached int64 `json:"input_uncached"`
	CacheRead     int64 `json:"cache_read"`
	CacheWrite    int64 `json:"cache_write"`
	Output        int64 `json:"output"`
}

// Total counts input and output.
func (t TokenTotals) Total() int64 { return Tokens(t).Total() }

// Use adds up a run's calls of one model or tool.
type Use struct {
	Kind      Kind   `json:"kind"`
	Name      string `json:"name"`
	Calls     int64  `json:"calls"`
	Usage     Usage  `json:"usage,omitzero"`
	Estimated Usage  `json:"estimated,omitzero"`
}
