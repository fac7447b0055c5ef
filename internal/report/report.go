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

// Step is one position in a run.
type Step struct {
	Number     int              `json:"number,omitzero"`
	Key        string           `json:"key"`
	Kind       schemas.Kind     `json:"kind"`
	Name       string           `json:"name"`
	Effect     schemas.Effect   `json:"effect,omitzero"`
	State      replay.StepState `json:"state"`
	At         time.Time        `json:"at"`
	LatencyMS  float64          `json:"latency_ms"`
	Attempts   int              `json:"attempts,omitzero"`
	Model      string           `json:"model,omitzero"`
	Usage      schemas.Usage    `json:"usage"`
	Held       schemas.Usage    `json:"held,omitzero"`
	Estimated  bool             `json:"estimated,omitzero"`
	Total      schemas.Usage    `json:"total"` // of the run's own steps up to this one
	Args       jsontext.Value   `json:"args,omitzero"`
	Result     jsontext.Value   `json:"result,omitzero"`
	ResultSize int              `json:"result_size"`
	Clipped    bool             `json:"clipped,omitzero"`
	Copied     bool             `json:"copied,omitzero"` // by a fork
	Score      *float64         `json:"score,omitzero"`  // the judge's
	Error      string           `json:"error,omitzero"`
	Notes      []string         `json:"notes,omitempty"` // nudges, warnings, and who decided what
	Child      string           `json:"child,omitzero"`
}

// Of describes a run. Its tree must have been folded with its payloads.
func Of(r *replay.Run, o Options) (*Run, error) {
	d := describer{Options: o, tree: r.Tree}
	run := d.run(r)
	return run, d.err
}

// Head describes a run without its steps and descendants, which may be many.
func Head(r *replay.Run, o Options) (*Run, error) {
	d := describer{Options: o, tree: r.Tree}
	return d.head(r), d.err
}

// OfStep describes one step, with no running total.
func OfStep(s *replay.Step, o Options) (Step, error) {
	d := describer{Options: o, tree: s.Run.Tree}
	step := d.step(s)
	return step, d.err
}

type describer struct {
	Options
	tree *replay.Tree
	err  error
}

func (d *describer) text(text string) string {
	if d.Reveal {
		return text
	}
	return secrets.MaskText(text)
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
	out := &Run{Summary: r.Summary(), Budgets: Budgets(r, d.Fleet, d.Now), Observed: r.Observed, Input: d.payload(&r.Start.Input)}
	if out.Goal = r.Start.Goal; !d.Reveal {
		out.Summary = display.Summary(out.Summary)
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

func (d *describer) abort(a *schemas.Abort) *schemas.Abort {
	if a == nil {
		return nil
	}
	masked := &schemas.Abort{Reason: d.text(a.Reason), NeedsHuman: d.text(a.NeedsHuman)}
	for _, item := range a.Attempted {
		masked.Attempted = append(masked.Attempted, d.text(item))
	}
	return masked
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

func (d *describer) step(s *replay.Step) Step {
	out := Step{
		Number: s.Number, Key: s.Step, Kind: s.Kind, Name: s.Name, State: s.State, At: s.At,
		Attempts: len(s.Attempts), Usage: s.Charged(), Args: d.payload(s.Args), Result: d.payload(s.Output()),
	}
	if s.Kind == schemas.KindTool {
		out.Effect = s.Effect
	}
	if p := s.Output(); p != nil {
		out.ResultSize = p.Size
	}
	out.Clipped = out.ResultSize > d.PayloadSize || (s.Args != nil && s.Args.Size > d.PayloadSize)
	if out.Copied = s.Copied; s.Result != nil {
		out.Score = s.Result.Score
	}
	if s.Child != nil {
		out.Child = s.Child.ID()
	}
	for i := range s.Attempts {
		a := &s.Attempts[i]
		out.Estimated, out.Error = out.Estimated || a.Estimated, ""
		switch {
		case !a.Settled():
			out.Held = a.Intent.Hold
		case a.Result == nil:
			out.Error = "its worker was lost"
		default:
			out.Model, out.LatencyMS = a.Result.Model, float64(a.Result.LatencyUS)/1000
			if a.Result.Error != nil {
				out.Error = d.text(a.Result.Error.Message)
			}
		}
	}
	if s.Resolution != nil && s.Resolution.Done {
		out.Error = ""
	}
	if s.Refusal != nil {
		out.Error = d.text(s.Refusal.Message)
	}
	for _, note := range notes(s) {
		out.Notes = append(out.Notes, d.text(note))
	}
	return out
}

func notes(s *replay.Step) (all []string) {
	with := func(text, note string) string {
		if note != "" {
			return text + ": " + note
		}
		return text
	}
	if s.Result != nil && s.Result.Replaced {
		all = append(all, "result replaced when the fork was made")
	}
	if a := s.Ask; a != nil && a.Decision == nil {
		all = append(all, "needs approval: "+a.Request.Why)
	} else if a != nil && a.Decision.Approved {
		all = append(all, with("approved by "+a.Decision.By, a.Decision.Note))
	} else if a != nil {
		all = append(all, "denied by "+a.Decision.By)
	}
	if e := s.Resolution; e != nil && e.Done {
		all = append(all, with("found done by "+cmp.Or(e.By, "its read-back"), e.Note))
	} else if e != nil {
		all = append(all, with("found not done by "+cmp.Or(e.By, "its read-back"), e.Note))
	}
	for _, n := range s.Notices {
		all = append(all, "told the model: "+n.Message)
	}
	return all
}
