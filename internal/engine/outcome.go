package engine

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Outcome is how a run stands.
type Outcome struct {
	Summary schemas.Summary
	Output  []byte // JSON, or nil
	Partial Partial
}

// Partial is what a run that did not complete leaves behind. Of one that did,
// only InDoubt is filled.
type Partial struct {
	// Summary is the wrap-up call's answer.
	Summary string `json:"summary,omitzero"`
	// Done lists the steps that succeeded, those of descendants too, oldest first.
	Done []StepReport `json:"done,omitempty"`
	// Remaining is the agent's last plan, then the step that was not admitted
	// and the children that did not complete.
	Remaining []string `json:"remaining,omitempty"`
	// InDoubt lists the steps that may or may not have taken effect.
	InDoubt []StepReport `json:"in_doubt,omitempty"`
	// Evidence has the numbers of the steps that led to the halt or the parking.
	Evidence []int `json:"evidence,omitempty"`
	// Abort is what the model said, if it gave up.
	Abort *schemas.Abort `json:"abort,omitzero"`
}

// StepReport is one step in a Partial.
type StepReport struct {
	Run    string         `json:"run"`
	Number int            `json:"number"`
	Kind   schemas.Kind   `json:"kind"`
	Name   string         `json:"name"`
	Effect schemas.Effect `json:"effect"`
	// Result is given for the last 20 steps that are done, unless it is above 64 KiB.
	Result json.RawMessage `json:"result,omitempty"`
}

const reportedResults, maxReportedResult = 20, 64 << 10

func (s *session) outcome(output []byte) (Outcome, error) {
	return outcomeOf(s.engine.Store.Context(), s.tree, s.key.Path, output)
}

// outcomeOf reports on a run. output saves a read, if the caller has just stored it.
func outcomeOf(ctx context.Context, w *journal.TreeWriter, path string, output []byte) (Outcome, error) {
	var d outcomeDraft
	found := false
	err := w.View(func(t *replay.Tree) {
		if r := t.Run(path); r != nil {
			found = true
			d.fill(r)
		}
	})
	if err != nil {
		return Outcome{}, err
	}
	if !found {
		return Outcome{}, ErrRemoved
	}
	if d.output.Size == len(output) {
		d.output = schemas.Payload{Data: output}
	}
	return d.fetch(ctx, journal.NewFetcher(w))
}

// outcomeDraft is an Outcome whose payloads are still to be fetched.
type outcomeDraft struct {
	Outcome
	output, plan, wrapUp schemas.Payload
	results              []schemas.Payload // of the last steps in Done
}

func (d *outcomeDraft) fill(r *replay.Run) {
	d.Summary = r.Summary()
	if r.Finish != nil {
		d.output = r.Finish.Output
	}
	completed := d.Summary.Reason == schemas.Completed
	var done []*replay.Step
	for m := range r.Family() {
		for _, s := range m.Steps {
			if s.Doubtful() {
				d.Partial.InDoubt = append(d.Partial.InDoubt, reportOf(s))
			} else if !completed && s.Number > 0 && s.Role == "" && s.State == replay.Done && s.Failure() == nil {
				done = append(done, s)
			}
		}
	}
	if completed {
		return
	}
	slices.SortStableFunc(done, func(a, b *replay.Step) int { return a.At.Compare(b.At) })
	for i, s := range done {
		if d.Partial.Done = append(d.Partial.Done, reportOf(s)); i >= len(done)-reportedResults {
			d.results = append(d.results, *s.Output())
		}
	}
	if r.Plan != nil {
		d.plan = *r.Plan.Output()
	}
	if s := r.Step(wrapUpKey(r)); s != nil && s.Result != nil && s.Failure() == nil {
		d.wrapUp = *s.Output()
	}
	switch p := &d.Partial; { // the caller gets copies, as other folds share the events
	case r.Halt != nil && r.HaltedBy == r:
		if p.Evidence = slices.Clone(r.Halt.Evidence); r.Halt.Next != "" {
			p.Remaining = append(p.Remaining, r.Halt.Next)
		}
		if abort := r.Halt.Abort; abort != nil {
			p.Abort = new(*abort)
			p.Abort.Attempted = slices.Clone(abort.Attempted)
		}
	case r.Halt == nil && r.Park != nil:
		p.Evidence = slices.Clone(r.Park.Evidence)
	}
	for _, child := range r.Children {
		if reason, _ := child.Why(); reason != schemas.Completed {
			d.Partial.Remaining = append(d.Partial.Remaining, child.ID())
		}
	}
}

func reportOf(s *replay.Step) StepReport {
	return StepReport{Run: s.Run.ID(), Number: s.Number, Kind: s.Kind, Name: s.Name, Effect: s.Effect}
}

func (d *outcomeDraft) fetch(ctx context.Context, f *journal.Fetcher) (out Outcome, err error) {
	get := func(p schemas.Payload) (data []byte) {
		if err == nil {
			data, err = f.Fetch(ctx, p)
		}
		return data
	}
	last := d.Partial.Done[len(d.Partial.Done)-len(d.results):]
	for i, p := range d.results {
		if p.Size <= maxReportedResult {
			last[i].Result = get(p)
		}
	}
	var plan []string
	if data := get(d.plan); data != nil {
		err = json.Unmarshal(data, &plan)
	}
	if data := get(d.wrapUp); data != nil {
		err = json.Unmarshal(data, &d.Partial.Summary)
	}
	d.Partial.Remaining, d.Output = append(plan, d.Partial.Remaining...), get(d.output)
	return d.Outcome, err
}
