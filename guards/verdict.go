// Package guards holds the rules that bound a run. Each is a pure function
// from state and a request to a Verdict, so that a worker, the guard consumer
// and a what-if all reach the same one.
package guards

import "github.com/reins/reins/schemas"

// Action is what a guard wants done. Later actions outrank earlier ones.
type Action int

// The actions, from the mildest.
const (
	Allow    Action = iota
	Nudge           // allow, with text for the model
	Wait            // ask again when the tree changes
	Refuse          // refuse this call only, with text for the model
	Escalate        // park the run for a person
	Halt            // end the run
)

// Verdict is a guard's answer. The zero Verdict allows.
type Verdict struct {
	Action   Action
	Guard    schemas.Guard
	Reason   schemas.Reason // the code of a halt
	Message  string         // one plain sentence
	Evidence []int          // numbers of the steps that led to it
}
