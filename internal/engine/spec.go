package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Func is an agent or a step. It returns one line of JSON, and may do so beside an error.
type Func func(context.Context) ([]byte, error)

// Spec describes a run to start. A run that is already recorded keeps what it
// was started with; only Hooks are taken from the Spec each time.
type Spec struct {
	ID      string // for a child, its name
	Tenant  string
	Agent   string
	Version string
	Goal    string
	Labels  map[string]string
	Policy  schemas.Policy // of a root
	Limits  schemas.Limits // of a child
	Input   []byte
	Hooks
}

// Hooks are the parts of a run that are code, and so are not in the journal.
type Hooks struct {
	Guards    []Guard
	Allowance *schemas.Allowance
	WrapUp    func(context.Context, Outcome) ([]byte, error)
}

// Guard is a user's own rule, asked once before each new model or tool call.
type Guard struct {
	Name  schemas.Guard
	Check func(context.Context, GuardRequest) guards.Verdict
}

// GuardRequest is what a user's guard sees.
type GuardRequest struct {
	Run    string
	Kind   schemas.Kind
	Name   string
	Effect schemas.Effect
	Args   []byte        // JSON
	Steps  int64         // so far, descendants included
	Spent  schemas.Usage // so far, descendants included
}

// Limits on text, in bytes.
const (
	MaxID         = 512
	MaxName       = 256
	MaxGoal       = 32 << 10
	maxLabels     = 32
	MaxLabelValue = 1024
	maxMessage    = 2 << 10
)

// CheckText refuses text that is too long, not UTF-8, or empty where it is required.
func CheckText(what, text string, limit int, required bool) error {
	switch {
	case required && text == "":
		return fmt.Errorf("%s is empty", what)
	case len(text) > limit:
		return fmt.Errorf("%s %q has %d bytes, and the limit is %d", what, schemas.Clip(text, 40), len(text), limit)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s %q is not valid UTF-8", what, text[:min(len(text), 80)])
	}
	return nil
}

// CheckSize refuses a payload that is too large to store.
func CheckSize(data []byte) error {
	if len(data) > schemas.MaxPayload {
		return fmt.Errorf("its JSON has %d bytes, and the limit is %d", len(data), schemas.MaxPayload)
	}
	return nil
}

func (spec *Spec) validate() error {
	errs := []error{
		CheckText("the id", spec.ID, MaxID, true),
		CheckText("the tenant", spec.Tenant, MaxName, false),
		CheckText("the agent's name", spec.Agent, MaxName, false),
		CheckText("the agent's version", spec.Version, MaxName, false),
		CheckText("the goal", spec.Goal, MaxGoal, false),
		spec.Limits.Validate(),
	}
	if err := CheckSize(spec.Input); err != nil {
		errs = append(errs, fmt.Errorf("the input: %w", err))
	}
	if len(spec.Labels) > maxLabels {
		errs = append(errs, fmt.Errorf("there are %d labels, and the limit is %d", len(spec.Labels), maxLabels))
	}
	for key, value := range spec.Labels {
		errs = append(errs, CheckText("a label's key", key, MaxName, true), CheckText("a label's value", value, MaxLabelValue, false))
	}
	return errors.Join(errs...)
}

func (spec *Spec) digest() string { return schemas.CallDigest(spec.Agent, spec.Input) }

func (spec *Spec) event(submitted bool) schemas.RunStarted {
	e := schemas.RunStarted{Agent: spec.Agent, Version: spec.Version, Goal: spec.Goal, Labels: spec.Labels, Submitted: submitted}
	if submitted {
		e.Digest = spec.digest()
	}
	return e
}

// root validates the Spec of a root run, and returns its first event.
func (e *Engine) root(spec *Spec, submitted bool) (journal.TreeKey, schemas.RunStarted, error) {
	policy, err := spec.Policy.Resolve()
	start := spec.event(submitted)
	start.ID, start.Tenant, start.Policy = spec.ID, cmp.Or(spec.Tenant, e.Store.Confined, schemas.DefaultTenant), &policy
	if err = errors.Join(spec.validate(), err); err == nil && spec.Limits != (schemas.Limits{}) {
		err = errors.New("a root run takes its limits from its policy")
	}
	if err == nil && spec.Allowance != nil {
		_, err = fitAllowance(*spec.Allowance, policy.Limits)
	}
	return journal.KeyOf(start.Tenant, start.ID), start, err
}

func fitAllowance(a schemas.Allowance, limits schemas.Limits) (*schemas.Allowance, error) {
	if err := a.Validate(); err != nil {
		return nil, fmt.Errorf("the wrap-up allowance: %w", err)
	}
	if a.Time <= 0 {
		a.Time = min(defaultWrapUpTime, limits.Time/10)
	}
	budget := guards.Budget{Limits: limits, Reserve: &a}
	for _, m := range budget.Meters() {
		if m.Kept >= m.Limit {
			return nil, fmt.Errorf("the wrap-up allowance takes all of the limit on %s", m.Name)
		}
	}
	return &a, nil
}
