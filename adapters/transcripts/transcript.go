package transcripts

import (
	"fmt"
	"time"

	"github.com/reins/reins/schemas"
)

// Transcript is one recorded run. All its text is valid UTF-8.
type Transcript struct {
	// ID is the log's own id for the run, else a digest of its content.
	ID string
	// Source is the run's "source" field, else the name of its format.
	Source string
	// Goal is the first thing that the user said.
	Goal string
	// Model is the run's "model" field, else the first model to answer.
	Model string
	// Labels holds source, task, model, success, session and subagent, where known.
	Labels map[string]string
	// Success is the recorded verdict, or nil.
	Success *bool
	// Start is zero if unknown.
	Start time.Time
	// Place is "file:line", for messages.
	Place string
	// Entries are in order. Each assistant message gives one Model entry, then
	// one Tool entry per call, in call order, each paired with its result.
	Entries []Entry
}

// Entry is a message, a model call or a tool call.
type Entry struct {
	Kind Kind
	// At is when a message was sent or a call began, and zero if unknown.
	// Calls may overlap.
	At time.Time
	// Text is the message, what the model said, or the tool's result.
	Text string
	// Name is the model or the tool. It is empty if the log does not say.
	Name string
	// Args are a tool's arguments as compact JSON, with numbers and duplicate
	// keys kept as written. Arguments that are not JSON become a JSON string.
	Args []byte
	// Failed means that the log marks a tool's result as an error.
	Failed bool
	// Unanswered means that the log has no result for a tool call.
	Unanswered bool
	// Latency is how long a call took, and zero if unknown.
	Latency time.Duration
	// Tokens is a model call's usage, or nil if the log has none.
	Tokens *schemas.Tokens
}

// Kind says what an Entry is.
type Kind int

// The kinds of entry.
const (
	System Kind = iota // instructions, and text that the agent's own program put in
	User               // the user speaking
	Model              // a model call
	Tool               // a tool call with its result
)

func (k Kind) String() string {
	if k < System || k > Tool {
		return fmt.Sprintf("Kind(%d)", int(k))
	}
	return [...]string{"system", "user", "model", "tool"}[k]
}

// label sets a label unless its value is empty.
func (t *Transcript) label(key, value string) {
	if value != "" {
		t.Labels[key] = value
	}
}
