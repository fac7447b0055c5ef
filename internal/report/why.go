package report

import (
	"cmp"
	"slices"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Explanation is the story of one run, with its descendants, in five parts.
type Explanation struct {
	Run schemas.Summary `json:"run"`
	// Asked is the run's goal, or else its input.
	Asked string `json:"asked"`
	// Did adds up the calls by model and by tool, the dearest first.
	Did []schemas.Use `json:"did"`
	// Changed holds the last tool calls that changed something or may have, of Changes in all.
	Changed []Deed `json:"changed,omitempty"`
	Changes int    `json:"changes"`
	// Wrong is nil if nothing is known to have gone wrong.
	Wrong  *Fault   `json:"wrong,omitzero"`
	Advice []string `json:"advice"`
}

// Deed is a step, and the run that it is in.
type Deed struct {
	Run string `json:"run"`
	Step
}

// Fault is where a run went wrong.
type Fault struct {
	Run     string         `json:"run"` // the one asked about, or a relative in which the trouble began
	Reason  schemas.Reason `json:"reason"`
	Message string         `json:"message"`
	// Step is where it began, or 0 if no one step is to blame.
	Step     int    `json:"step,omitzero"`
	Evidence []Step `json:"evidence,omitempty"`
	// StepsSince and SpentSince are what that run went on to use after Step.
	StepsSince int           `json:"steps_since"`
	SpentSince schemas.Usage `json:"spent_since"`
}

const maxChanged, maxEvidence, maxAsked = 10, 12, 2000

// Why explains a run of a recording.
func Why(rec *replay.Recording, r *replay.Run, o Options) (*Explanation, error) {
	d := &describer{Options: o, tree: r.Tree}
	out := &Explanation{Run: o.Summary(r.Summary())}
	out.Asked = schemas.Clip(cmp.Or(o.text(r.Start.Goal), string(d.payload(&r.Start.Input))), maxAsked)
	d.addDeeds(out, r)
	cause, err := findCause(rec, r)
	if err != nil {
		return nil, err
	}
	if cause != nil {
		out.Wrong = d.fault(cause)
	}
	for _, line := range advise(r, cause) {
		out.Advice = append(out.Advice, d.text(line))
	}
	return out, d.err
}

func (d *describer) addDeeds(out *Explanation, r *replay.Run) {
	var family []schemas.Summary
	var changes []*replay.Step
	for m := range r.Family() {
		family = append(family, m.Summary())
		for _, s := range m.Steps {
			// An imported log does not say which calls were writes.
			if s.MayHaveChanged() && !r.Tree.Imported {
				changes = append(changes, s)
			}
		}
	}
	out.Did, out.Changes = replay.MergeUses(family), len(changes)
	slices.SortStableFunc(out.Did, func(a, b schemas.Use) int {
		return cmp.Or(cmp.Compare(b.Usage.Cost, a.Usage.Cost), cmp.Compare(b.Usage.Tokens.Total(), a.Usage.Tokens.Total()), cmp.Compare(b.Calls, a.Calls))
	})
	slices.SortStableFunc(changes, func(a, b *replay.Step) int { return a.At.Compare(b.At) })
	for _, s := range changes[max(0, len(changes)-maxChanged):] {
		out.Changed = append(out.Changed, Deed{s.Run.ID(), d.step(s)})
	}
}

func (d *describer) fault(c *cause) *Fault {
	f := &Fault{Run: c.run.ID(), Reason: c.reason, Message: d.text(c.message)}
	if len(c.evidence) == 0 {
		return f
	}
	f.Step = slices.Min(c.evidence)
	after := false
	for _, s := range c.run.Steps {
		if after && !s.Copied {
			f.SpentSince = f.SpentSince.Plus(s.Charged())
			if f.StepsSince += min(s.Number, 1); s.Child != nil {
				f.StepsSince, f.SpentSince = f.StepsSince+int(s.Child.StepCount), f.SpentSince.Plus(s.Child.Spent)
			}
		}
		after = after || s.Number == f.Step
		if len(f.Evidence) < maxEvidence && slices.Contains(c.evidence, s.Number) {
			f.Evidence = append(f.Evidence, d.step(s))
		}
	}
	return f
}
