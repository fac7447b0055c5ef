package replay

import "github.com/reins/reins/schemas"

// Trial is what a policy would have done to one recorded run.
type Trial struct {
	ID     string `json:"id"`
	Parent string `json:"parent,omitzero"`
	// Recorded is how the run really ended, and Success its log's own verdict, if it has one.
	Recorded schemas.Reason `json:"recorded_reason,omitzero"`
	Success  *bool          `json:"success,omitzero"`

	Halted    bool           `json:"halted"`
	Escalated bool           `json:"escalated,omitzero"` // it would have been parked for a person
	Reason    schemas.Reason `json:"reason"`
	Guard     schemas.Guard  `json:"guard,omitzero"`
	Message   string         `json:"message,omitzero"`
	Evidence  []int          `json:"evidence,omitempty"`

	// StepsRun and ToolCallsRun are the positions of the run's own last step and
	// last tool call that would have been made.
	StepsRun     int `json:"steps_run"`
	ToolCallsRun int `json:"tool_calls_run"`

	// Total is what the recording holds, and Saved the part of it that halts
	// would have spared. Both include descendants.
	Total Amount `json:"total"`
	Saved Amount `json:"saved"`

	// Verdicts on single calls. They do not change what the recording did next.
	Nudges    int `json:"nudges,omitzero"`
	Refusals  int `json:"refusals,omitzero"`
	Approvals int `json:"approvals,omitzero"`
	Timeouts  int `json:"timeouts,omitzero"`

	Observed []*schemas.GuardObserved `json:"observed,omitempty"`
	// Unjudged means that the policy wants the judge's scores, and the recording has none.
	Unjudged bool `json:"unjudged,omitzero"`
}

// Amount is a quantity of work.
type Amount struct {
	Steps     int64         `json:"steps"`
	ToolCalls int64         `json:"tool_calls"`
	Input     int64         `json:"input_tokens"`
	Output    int64         `json:"output_tokens"`
	Cost      schemas.Money `json:"cost_usd"`
}

// Plus returns the sum of two amounts.
func (a Amount) Plus(b Amount) Amount {
	return Amount{a.Steps + b.Steps, a.ToolCalls + b.ToolCalls, a.Input + b.Input, a.Output + b.Output, a.Cost + b.Cost}
}

func (a Amount) minus(b Amount) Amount {
	return a.Plus(Amount{-b.Steps, -b.ToolCalls, -b.Input, -b.Output, -b.Cost})
}

func amountOf(r *Run) Amount {
	a := Amount{Steps: r.StepCount, Input: r.Spent.Tokens.Input(), Output: r.Spent.Tokens.Output, Cost: r.Spent.Cost}
	for m := range r.Family() {
		for _, s := range m.Steps {
			if s.Kind == schemas.KindTool && len(s.Attempts) > 0 && !s.Copied {
				a.ToolCalls++
			}
		}
	}
	return a
}

// Success returns the verdict that an imported run's log gives it, or nil.
func (r *Run) Success() *bool {
	if label, ok := r.Start.Labels["success"]; ok && r.Tree.Imported {
		return new(label == "true")
	}
	return nil
}
