// Package report describes a folded run for people: its steps with running
// totals, its budgets and its children. Secrets are masked unless asked for.
package report

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Options say how much a report holds.
type Options struct {
	Fleet guards.Fleet
	Now   time.Time
	// PayloadSize is the largest payload that is given whole. A larger one is
	// given as a string that holds its start.
	PayloadSize int
	Reveal      bool // leave secrets unmasked
}

// Run is one run, with its descendants inside it.
type Run struct {
	schemas.Summary
	// AsOf is set if the run is shown as it stood at an earlier time.
	AsOf     time.Time                `json:"as_of,omitzero"`
	Policy   *schemas.Policy          `json:"policy,omitzero"`
	Budgets  []Budget                 `json:"budgets,omitempty"`
	Evidence []int                    `json:"evidence,omitempty"`
	HaltedBy string                   `json:"halted_by,omitzero"`
	Abort    *schemas.Abort           `json:"abort,omitzero"`
	Observed []*schemas.GuardObserved `json:"observed,omitempty"`
	Input    jsontext.Value           `json:"input,omitzero"`
	Output   jsontext.Value           `json:"output,omitzero"`
	// Diverged holds the arguments of the call that no longer matches the log.
	Diverged jsontext.Value `json:"diverged,omitzero"`
	Timeline []Step         `json:"timeline"`
	Runs     []*Run         `json:"runs,omitempty"`
}

// Budget is the use of one limit, as text in its own unit.
type Budget struct {
	Name  string  `json:"name"`
	Spent string  `json:"spent"`
	Held  string  `json:"held,omitzero"`
	Limit string  `json:"limit"`
	Share float64 `json:"share"` // spent, of the limit
	// HeldShare is what is held, of the limit.
	HeldShare float64 `json:"held_share,omitzero"`
}

// Of describes a run. Its tree must have been folded with its payloads.
func Of(r *replay.Run, o Options) (*Run, error) {
	d := describer{Options: o, tree: r.Tree}
	run := d.run(r)
	return run, d.err
}

// At describes a run as it stood when one of its steps was answered. Step 0 is its start.
func At(rec *replay.Recording, r *replay.Run, number int, o Options) (*Run, error) {
	then, err := rec.At(r, number)
	if err != nil {
		return nil, err
	}
	// The fleet's limits are today's, and say nothing about then.
	run, err := Of(then, Options{Now: then.Tree.At, PayloadSize: o.PayloadSize, Reveal: o.Reveal})
	run.AsOf = then.Tree.At
	return run, err
}

// Head describes a run without its steps and descendants, which may be many.
func Head(r *replay.Run, o Options) (*Run, error) {
	d := describer{Options: o, tree: r.Tree}
	return d.head(r), d.err
}

// describer keeps the first error in reading a payload, so that its methods need return none.
type describer struct {
	Options
	tree *replay.Tree
	err  error
}

func (o Options) text(text string) string {
	if o.Reveal {
		return text
	}
	return secrets.MaskText(text)
}

// Summary returns a summary with its secrets masked, unless they are to be revealed.
func (o Options) Summary(s schemas.Summary) schemas.Summary {
	if o.Reveal {
		return s
	}
	return display.Summary(s)
}

func (d *describer) payload(p *schemas.Payload) jsontext.Value {
	data, err := d.tree.Prefix(p, d.PayloadSize)
	d.err = cmp.Or(d.err, err)
	if data != nil && p.Size > d.PayloadSize {
		start := schemas.Clip(string(data), d.PayloadSize)
		if !d.Reveal {
			start = d.text(string(secrets.MaskFields([]byte(start))))
		}
		data, _ = jsontext.AppendQuote(nil, start) // Clip leaves valid text
		return data
	}
	if d.Reveal {
		return data
	}
	return display.JSON(data)
}

func (d *describer) head(r *replay.Run) *Run {
	summary := r.Summary()
	summary.Goal = r.Start.Goal // whole: a summary has only its start
	out := &Run{Summary: d.Summary(summary), Budgets: Budgets(r, d.Fleet, d.Now), Observed: r.Observed, Input: d.payload(&r.Start.Input)}
	if !d.Reveal {
		out.Observed = display.Observed(r.Observed)
	}
	if r.Parent == nil && !r.Tree.Imported {
		policy := *r.Tree.Policy
		policy.Limits, out.Policy = r.Limits, &policy
	}
	switch {
	case r.Halt != nil && r.HaltedBy == r:
		out.Evidence, out.HaltedBy, out.Abort = r.Halt.Evidence, r.Halt.By, d.abort(r.Halt.Abort)
	case r.Status() == schemas.Parked:
		out.Evidence, out.Diverged = r.Park.Evidence, d.payload(&r.Park.Args)
	}
	if r.Finish != nil {
		out.Output = d.payload(&r.Finish.Output)
	}
	return out
}

func (d *describer) run(r *replay.Run) *Run {
	out := d.head(r)
	var total schemas.Usage
	for _, s := range r.Steps {
		step := d.step(s)
		total = total.Plus(step.Usage)
		step.Total = total
		out.Timeline = append(out.Timeline, step)
	}
	for _, child := range r.Children {
		out.Runs = append(out.Runs, d.run(child))
	}
	return out
}

func (o Options) abort(a *schemas.Abort) *schemas.Abort {
	if o.Reveal {
		return a
	}
	return display.Abort(a)
}

// Budgets returns the use of each limit that a run has of its own.
func Budgets(r *replay.Run, fleet guards.Fleet, now time.Time) (budgets []Budget) {
	for _, m := range r.Budget(fleet, now).Meters() {
		if m.Limit == 0 || r.Tree.Imported {
			continue
		}
		b := Budget{Name: m.Name, Spent: m.Format(m.Spent), Limit: m.Format(m.Limit), Share: float64(m.Spent) / float64(m.Limit)}
		if m.Held > 0 {
			b.Held, b.HeldShare = m.Format(m.Held), float64(m.Held)/float64(m.Limit)
		}
		budgets = append(budgets, b)
	}
	return budgets
}
