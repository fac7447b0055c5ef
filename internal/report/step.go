package report

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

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

// OfStep describes one step, with no running total.
func OfStep(s *replay.Step, o Options) (Step, error) {
	d := describer{Options: o, tree: s.Run.Tree}
	step := d.step(s)
	return step, d.err
}

func (d *describer) step(s *replay.Step) Step {
	out := Step{
		Number: s.Number, Key: s.Step, Kind: s.Kind, Name: s.Name, State: s.State, At: s.At,
		Attempts: len(s.Attempts), Copied: s.Copied, Usage: s.Charged(), Args: d.payload(s.Args), Result: d.payload(s.Output()),
	}
	if s.Kind == schemas.KindTool {
		out.Effect = s.Effect
	}
	if p := s.Output(); p != nil {
		out.ResultSize = p.Size
	}
	out.Clipped = out.ResultSize > d.PayloadSize || (s.Args != nil && s.Args.Size > d.PayloadSize)
	if s.Result != nil {
		out.Score = s.Result.Score
	}
	if s.Child != nil {
		out.Child = s.Child.ID()
	}
	d.addAttempts(&out, s)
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

// addAttempts gives a step the hold, model, latency and error of its latest attempts.
func (d *describer) addAttempts(out *Step, s *replay.Step) {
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
