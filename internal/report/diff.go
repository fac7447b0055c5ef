package report

import (
	"cmp"
	"fmt"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Comparison is two runs side by side.
type Comparison struct {
	A    schemas.Summary `json:"a"`
	B    schemas.Summary `json:"b"`
	Same bool            `json:"same"`
	// First is nil if the runs made the same calls, got the same answers and ended alike.
	First *Difference `json:"first_difference,omitzero"`
}

// Difference is where two runs part.
type Difference struct {
	Aspect  replay.Aspect `json:"aspect"`
	Message string        `json:"message"`
	// A and B are the steps there. Either is nil if its run has none.
	A *Deed `json:"a,omitzero"`
	B *Deed `json:"b,omitzero"`
}

// Diff compares two runs that were folded with their payloads.
func Diff(a, b *replay.Run, o Options) (*Comparison, error) {
	out := &Comparison{A: o.Summary(a.Summary()), B: o.Summary(b.Summary())}
	c, err := replay.Compare(a, b)
	if out.Same = c == nil; err != nil || out.Same {
		return out, err
	}
	deed := func(side replay.Side) *Deed {
		if side.Step == nil {
			return nil
		}
		step, stepErr := OfStep(side.Step, o)
		err = cmp.Or(err, stepErr)
		return &Deed{side.Run.ID(), step}
	}
	if !o.Reveal { // before they are cut, which could leave half a secret
		c.A.Text, c.B.Text = display.JSON(c.A.Text), display.JSON(c.B.Text)
	}
	out.First = &Difference{Aspect: c.Aspect, Message: contrastMessage(c), A: deed(c.A), B: deed(c.B)}
	return out, err
}

func contrastMessage(c *replay.Contrast) string {
	a, b, where := c.A.Step, c.B.Step, ""
	if c.A.Run.Parent != nil {
		where = fmt.Sprintf(" in %q", c.A.Run.Path)
	}
	switch {
	case c.Aspect == replay.AspectEnding:
		return fmt.Sprintf("After the same steps%s, A is %s and B is %s.", where, ending(c.A.Run), ending(c.B.Run))
	case c.Aspect == replay.AspectInput || c.Aspect == replay.AspectOutput:
		return fmt.Sprintf("The %s differs%s: %s.", c.Aspect, where, replay.Difference(c.A.Text, c.B.Text))
	case b == nil:
		return fmt.Sprintf("Only A goes on to %s%s.", a.Label(), where)
	case a == nil:
		return fmt.Sprintf("Only B goes on to %s%s.", b.Label(), where)
	case c.Aspect == replay.AspectStep:
		return fmt.Sprintf("Where A has %s%s, B has %s.", a.Label(), where, b.Label())
	case c.Aspect == replay.AspectArguments:
		return fmt.Sprintf("The arguments of %s%s differ: %s.", a.Label(), where, replay.Difference(c.A.Text, c.B.Text))
	case a.State != b.State || a.Failure() != nil || b.Failure() != nil:
		return fmt.Sprintf("The outcome of %s%s differs: in A it %s, and in B it %s.", a.Label(), where, fate(a), fate(b))
	}
	return fmt.Sprintf("The result of %s%s differs: %s.", a.Label(), where, replay.Difference(c.A.Text, c.B.Text))
}

func ending(r *replay.Run) string {
	reason, _ := r.Why()
	return cmp.Or(string(reason), string(r.Status()))
}

func fate(s *replay.Step) string {
	if f := s.Failure(); f != nil {
		return fmt.Sprintf("failed (%s)", display.Short(f.Message, 120))
	}
	return map[replay.StepState]string{
		replay.Done: "succeeded", replay.Refused: "was refused", replay.Asking: "awaits approval",
		replay.Ready: "has not run", replay.InFlight: "is in flight", replay.InDoubt: "is in doubt",
	}[s.State]
}
