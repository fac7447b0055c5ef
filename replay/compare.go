package replay

import (
	"bytes"
	"cmp"

	"github.com/reins/reins/schemas"
)

// Aspect is the respect in which two runs differ.
type Aspect string

// The aspects, in the order in which they are compared.
const (
	AspectInput     Aspect = "input"
	AspectStep      Aspect = "step" // only one of the runs has it, or it is a call of something else
	AspectArguments Aspect = "arguments"
	AspectResult    Aspect = "result"
	AspectEnding    Aspect = "ending"
	AspectOutput    Aspect = "output"
)

// Side is one run's part in a Contrast.
type Side struct {
	Run  *Run
	Step *Step  // nil if the difference is not at a step, or this run lacks it
	Text []byte // the JSON that differs, if any
}

// Contrast is the first difference between two runs.
type Contrast struct {
	Aspect Aspect
	A, B   Side
}

// Compare returns the first difference between two runs that were folded with
// their payloads, or nil. Steps are paired by position, so the timing of
// parallel ones does not matter. Nor do costs, retries or the judge's calls.
func Compare(a, b *Run) (*Contrast, error) {
	var c comparison
	first := c.runs(a, b)
	return first, c.err
}

// comparison keeps the first error in reading a payload.
type comparison struct{ err error }

func (c *comparison) runs(a, b *Run) *Contrast {
	whole := Contrast{A: Side{Run: a}, B: Side{Run: b}}
	if found := c.payloads(whole, AspectInput, &a.Start.Input, &b.Start.Input); found != nil {
		return found
	}
	inA, inB := a.byPosition(), b.byPosition()
	for _, s := range a.ownSteps() {
		if found := c.steps(Contrast{A: Side{Run: a, Step: s}, B: Side{Run: b, Step: inB[s.Position()]}}); found != nil {
			return found
		}
	}
	for _, s := range b.ownSteps() {
		if inA[s.Position()] == nil {
			return &Contrast{AspectStep, whole.A, Side{Run: b, Step: s}}
		}
	}
	reasonA, _ := a.Why()
	if reasonB, _ := b.Why(); reasonA != reasonB || a.Status() != b.Status() {
		whole.Aspect = AspectEnding
		return &whole
	}
	if a.Finish == nil {
		return nil
	}
	return c.payloads(whole, AspectOutput, &a.Finish.Output, &b.Finish.Output)
}

func (c *comparison) steps(at Contrast) *Contrast {
	a, b := at.A.Step, at.B.Step
	switch {
	case b == nil || a.Kind != b.Kind || a.Name != b.Name:
		at.Aspect = AspectStep
		return &at
	case a.Child != nil && b.Child != nil:
		return c.runs(a.Child, b.Child)
	}
	if a.Digest != b.Digest {
		at.Aspect = AspectArguments // also if they differ only in what is not stored
		return cmp.Or(c.payloads(at, AspectArguments, a.Args, b.Args), &at)
	}
	failureA, failureB := cmp.Or(a.Failure(), &schemas.Failure{}), cmp.Or(b.Failure(), &schemas.Failure{})
	if a.State != b.State || *failureA != *failureB {
		at.Aspect = AspectResult
		return cmp.Or(c.payloads(at, AspectResult, a.Output(), b.Output()), &at)
	}
	return c.payloads(at, AspectResult, a.Output(), b.Output())
}

func (c *comparison) payloads(at Contrast, aspect Aspect, a, b *schemas.Payload) *Contrast {
	var errA, errB error
	at.A.Text, errA = at.A.Run.Tree.Text(a)
	at.B.Text, errB = at.B.Run.Tree.Text(b)
	if c.err = cmp.Or(c.err, errA, errB); bytes.Equal(at.A.Text, at.B.Text) {
		return nil
	}
	at.Aspect = aspect
	return &at
}

func (r *Run) byPosition() map[string]*Step {
	steps := make(map[string]*Step, len(r.Steps))
	for _, s := range r.ownSteps() {
		steps[s.Position()] = s
	}
	return steps
}
