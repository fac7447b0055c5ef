package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/schemas"
)

// Fork describes a new tree that begins as a copy of part of another.
type Fork struct {
	ID string
	// Step is the number of the last step to copy, or 0 for none.
	Step int
	// Result, if not nil, is one line of JSON that replaces that step's outcome.
	Result []byte
	Policy schemas.Policy // resolved
	By     string
}

// Fork passes to add the events of a new tree, each with the Data of its payload.
// They hold every answer that the tree of r had when r's step was answered.
//
// The copies carry no spend, no approval and no evidence of loops. The first
// event lists the original's writes, so that none is made again unasked.
func (rec *Recording) Fork(r *Run, f Fork, add func(schemas.Event) error) error {
	if err := r.Tree.checkForkable(); err != nil {
		return err
	}
	then, err := rec.At(r, f.Step)
	if err != nil {
		return err
	}
	c := &copier{add: add, result: f.Result}
	if f.Result != nil {
		if c.replaced, err = then.Numbered(f.Step); err != nil {
			return fmt.Errorf("there is no result to replace: %w", err)
		}
	}
	root := then.Tree.Root
	start := *root.Start
	start.ID, start.Policy = f.ID, &f.Policy
	start.ForkOf, start.ForkAt, start.ForkBy, start.Written = r.ID(), f.Step, f.By, r.Tree.Writes()
	c.run(root, start)
	return c.err
}

func (t *Tree) checkForkable() error {
	if t.Imported {
		return errors.New("it was imported, so there is no code to carry it on")
	}
	for _, r := range t.Runs {
		if r.Worker != "" || (r.Status() == schemas.Pending && r.Start.Submitted) {
			return fmt.Errorf("run %q is %s, and may yet make the same writes as the fork: wait until it has ended or is parked, or cancel it", r.ID(), r.Status())
		}
	}
	return nil
}

// ownSteps returns the positions that the agent's code, as it now is, has reached.
func (r *Run) ownSteps() []*Step {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(s *Step) bool { return s.Role != "" || s.Era != r.Era })
}

// Position returns the step's key without the prefix that an accepted divergence adds.
func (s *Step) Position() string {
	if _, rest, found := strings.Cut(s.Step, ":"); found && s.Era > 0 {
		return rest
	}
	return s.Step
}

// copier writes a fork's events. It keeps the first error.
type copier struct {
	add      func(schemas.Event) error
	replaced *Step
	result   []byte
	err      error
}

func (c *copier) emit(e schemas.Event) {
	if c.err == nil {
		c.err = c.add(e)
	}
}

func (c *copier) payload(t *Tree, p *schemas.Payload) schemas.Payload {
	data, err := t.Text(p)
	c.err = cmp.Or(c.err, err)
	return schemas.Payload{Size: len(data), Data: data}
}

func (c *copier) run(r *Run, start schemas.RunStarted) {
	start.Input = c.payload(r.Tree, &r.Start.Input)
	c.emit(&start)
	for _, s := range r.ownSteps() {
		if s.Over() || s == c.replaced {
			c.step(s)
		}
	}
	// Only a child's own ending is an answer that its parent had.
	if r.Parent == nil || r.Finish == nil || (r.Halt != nil && r.HaltedBy != r) {
		return
	}
	if r.Halt != nil {
		halt := *r.Halt
		halt.Generation, halt.Copied = 0, true
		c.emit(&halt)
	}
	finish := *r.Finish
	finish.Copied, finish.Output = true, c.payload(r.Tree, &r.Finish.Output)
	c.emit(&finish)
}

func (c *copier) step(s *Step) {
	t, call := s.Run.Tree, s.Call
	call.Step = s.Position()
	switch {
	case s.Child != nil:
		start := *s.Child.Start
		start.Step, start.Digest, start.Limits, start.Copied = call.Step, call.Digest, s.Child.Limits, true
		c.run(s.Child, start)
	case s.Value != nil:
		value := *s.Value
		value.Call, value.Value = call, c.payload(t, s.Output())
		c.emit(&value)
	case s.Refusal != nil && s != c.replaced:
		refusal := *s.Refusal
		refusal.Call, refusal.Copied, refusal.Args = call, true, c.payload(t, s.Args)
		c.emit(&refusal)
	default:
		c.call(s, call)
	}
}

func (c *copier) call(s *Step, call schemas.Call) {
	t, on := s.Run.Tree, s.Run.On()
	intent := &schemas.StepIntent{
		On: on, Call: call, Effect: schemas.StricterEffect(s.Effect, ""), Copied: true, Notices: s.Notices, Args: c.payload(t, s.Args),
	}
	result := &schemas.StepResult{On: on, Step: call.Step, Copied: true, Error: s.Failure(), Result: c.payload(t, s.Output())}
	if a := s.Last(); a != nil {
		intent.Poll, intent.Print = a.Intent.Poll, a.Intent.Print
	}
	if s.Result != nil {
		result.Model, result.Print = s.Result.Model, s.Result.Print
	}
	if s == c.replaced {
		result.Error, result.Result, result.Replaced = nil, schemas.Payload{Size: len(c.result), Data: c.result}, true
		if s.Kind == schemas.KindTool {
			result.Print = loops.PrintResult(intent.Args.Data, c.result)
		}
	}
	c.emit(intent)
	c.emit(result)
}
