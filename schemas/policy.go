package schemas

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// Policy is everything that governs a run tree. The zero Policy is the default
// one, which is bounded in every dimension.
type Policy struct {
	Preset string `json:"preset,omitzero" jsonschema:"The preset that supplies the limits not set here."`
	Limits

	Attempts   Count                 `json:"attempts,omitzero" jsonschema:"Tries of a step that fails with a transient error."`
	Repetition Repetition            `json:"repetition,omitzero"`
	Progress   Progress              `json:"progress,omitzero"`
	Judge      Judge                 `json:"judge,omitzero"`
	Approval   Approval              `json:"approval,omitzero"`
	Tools      map[string]ToolPolicy `json:"tools,omitempty" jsonschema:"What is known about each tool, by name."`
	Observe    []Guard               `json:"observe,omitempty" jsonschema:"Guards whose verdicts are recorded but not enforced: budget, fan_out, approval, or one of your own."`
}

// Repetition configures the guard that sees repeated calls and short cycles.
type Repetition struct {
	Mode     Mode `json:"mode,omitzero"`
	SameCall int  `json:"same_call,omitzero" jsonschema:"Use the plain rule: trip once the same call has had this many results."`
	Window   int  `json:"window,omitzero" jsonschema:"The plain rule counts among this many recent tool calls; without it, in the whole run."`
}

// Progress configures the guard that asks whether recent results held anything new.
type Progress struct {
	Mode Mode `json:"mode,omitzero"`
}

// Judge has a model score a run's progress. It is off unless Every is set.
type Judge struct {
	Every int     `json:"every,omitzero" jsonschema:"Steps between two scores."`
	Below float64 `json:"below,omitzero" jsonschema:"A score under this, on a scale of 0 to 1, is low. Two low scores in a row stop the run."`
	Mode  Mode    `json:"mode,omitzero"`
}

// Approval says which tool calls wait for a person. Irreversible ones always
// do, unless their ToolPolicy waives it.
type Approval struct {
	Effects         []Effect      `json:"effects,omitempty" jsonschema:"Gate every tool call with one of these effects."`
	When            []string      `json:"when,omitempty" jsonschema:"Gate a call whose arguments meet one of these conditions, such as: amount > 100"`
	CostAbove       Money         `json:"cost_above,omitzero" jsonschema:"Gate a call whose estimated cost is above this."`
	ConfidenceBelow float64       `json:"confidence_below,omitzero" jsonschema:"Gate a call whose argument named confidence is below this."`
	Expiry          time.Duration `json:"expiry,omitzero" jsonschema:"A request that nobody answers in this time is denied."`
}

// Gate says whether one tool needs approval.
type Gate string

// The gates of a tool.
const (
	Required Gate = "required" // every call waits
	Waived   Gate = "waived"   // its effect alone does not make it wait; thresholds still do
)

// Gates lists every gate.
var Gates = []Gate{Required, Waived}

// ToolPolicy is what a policy says about one tool.
type ToolPolicy struct {
	Effect      Effect        `json:"effect,omitzero" jsonschema:"If the step declares an effect too, the stricter one holds."`
	Timeout     time.Duration `json:"timeout,omitzero" jsonschema:"Replaces tool_timeout for this tool."`
	Identity    []string      `json:"identity,omitempty" jsonschema:"The arguments that identify a call, for the repetition guard."`
	Poll        bool          `json:"poll,omitzero" jsonschema:"The tool is meant to be called until its answer changes."`
	PollTime    time.Duration `json:"poll_time,omitzero" jsonschema:"How long a poll's answer may stay the same."`
	PollCost    Money         `json:"poll_cost,omitzero" jsonschema:"What the run may spend while a poll's answer stays the same."`
	Approval    Gate          `json:"approval,omitzero"`
	ApproveWhen []string      `json:"approve_when,omitempty" jsonschema:"As approval.when, for this tool. A call that lacks the argument is gated."`
}

// Defaults of the settings that are not limits.
const (
	DefaultAttempts       = 3
	defaultApprovalExpiry = 7 * 24 * time.Hour
	DefaultPollTime       = 2 * time.Hour
	DefaultPollCost       = 5 * Dollar
	defaultJudgeBelow     = 0.3

	maxAttempts = 100
	maxTools    = 2000
)

// DefaultPreset names the limits of a run that was given none.
const DefaultPreset = "default"

var presets = map[string]Limits{
	DefaultPreset: {
		Steps: 1000, InputTokens: 50_000_000, OutputTokens: 1_000_000,
		Cost: 100 * Dollar, Time: 6 * time.Hour, ToolTimeout: 10 * time.Minute, ModelTimeout: 10 * time.Minute,
		Depth: 5, ConcurrentChildren: 32, TotalChildren: 500,
	},
	"assistant": {Steps: 8, Cost: 10 * Cent},
	"task":      {Steps: 25, InputTokens: 200_000, OutputTokens: 20_000, Time: 120 * time.Second, Cost: 2 * Dollar},
	"edit":      {Steps: 60, Cost: 5 * Dollar},
	"coding": {
		Steps: 5000, InputTokens: 500_000_000, OutputTokens: 5_000_000,
		Cost: 250 * Dollar, Time: 12 * time.Hour, ToolTimeout: 30 * time.Minute,
	},
}

// Presets lists the names of the presets.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// PresetLimits returns the limits that a preset sets by itself, or none for an unknown name.
func PresetLimits(name string) Limits { return presets[name] }

// ParsePolicy reads a policy as ParseSettings does, and validates it.
func ParsePolicy(data []byte) (Policy, error) {
	var p Policy
	if err := ParseSettings(data, "policy", &p); err != nil {
		return Policy{}, err
	}
	_, err := p.Resolve()
	return p, err
}

// Resolve validates the policy and returns a copy with every default filled
// in. That copy is what a run stores, so later defaults never change the run.
func (p Policy) Resolve() (Policy, error) {
	if err := p.Validate(); err != nil {
		return Policy{}, fmt.Errorf("policy: %w", err)
	}
	preset, _ := p.preset() // it is valid
	p.Limits = p.withPreset(preset)
	p.Attempts = cmp.Or(p.Attempts, DefaultAttempts)
	p.Approval.Expiry = cmp.Or(p.Approval.Expiry, defaultApprovalExpiry)
	if p.Judge.Every > 0 {
		p.Judge.Below = cmp.Or(p.Judge.Below, defaultJudgeBelow)
	}
	p.Tools, p.Observe = maps.Clone(p.Tools), slices.Clone(p.Observe)
	p.Approval.Effects, p.Approval.When = slices.Clone(p.Approval.Effects), slices.Clone(p.Approval.When)
	for name, tool := range p.Tools {
		tool.Identity, tool.ApproveWhen = slices.Clone(tool.Identity), slices.Clone(tool.ApproveWhen)
		if tool.Poll {
			tool.PollTime = cmp.Or(tool.PollTime, DefaultPollTime)
			tool.PollCost = cmp.Or(tool.PollCost, DefaultPollCost)
		}
		p.Tools[name] = tool
	}
	return p, nil
}

func (p *Policy) preset() (string, error) {
	return ParseCode("preset", cmp.Or(p.Preset, DefaultPreset), Presets())
}

// withPreset fills the unset limits. The defaults for tokens never undercut a
// limit that was asked for: a total on its own also bounds input and output,
// and without a total the two parts add up to one.
func (l Limits) withPreset(preset string) Limits {
	if preset != DefaultPreset {
		l = l.Or(presets[preset])
	}
	l = l.Or(Limits{InputTokens: l.TotalTokens, OutputTokens: l.TotalTokens}).Or(presets[DefaultPreset])
	return l.Or(Limits{TotalTokens: l.InputTokens + min(l.OutputTokens, Unlimited-l.InputTokens)})
}

// Tool returns what the policy says about a tool. Unless a name matches exactly,
// letter case is ignored, so that a slip of case cannot lift a gate.
func (p *Policy) Tool(name string) ToolPolicy {
	tool, exact := p.Tools[name]
	if exact {
		return tool
	}
	var found string
	for key, candidate := range p.Tools {
		if strings.EqualFold(key, name) && key > found { // the same choice each time
			found, tool = key, candidate
		}
	}
	return tool
}

// Mode returns what a guard does when it would stop a run or a call.
func (p *Policy) Mode(g Guard) Mode {
	switch {
	case g == GuardRepetition:
		return cmp.Or(p.Repetition.Mode, ModeHalt)
	case g == GuardProgress:
		return cmp.Or(p.Progress.Mode, ModeHalt)
	case g == GuardJudge:
		return cmp.Or(p.Judge.Mode, ModeHalt)
	case slices.Contains(p.Observe, g) || slices.Contains(p.Observe, Guard(strings.ToLower(string(g)))): // as a file gives it
		return ModeObserve
	}
	return ModeHalt
}

// Validate returns all that is wrong with the policy, which is what a run would be refused for.
func (p Policy) Validate() error {
	_, presetErr := p.preset()
	errs := []error{
		presetErr,
		p.Limits.Validate(),
		checkCode("repetition mode", p.Repetition.Mode, Modes),
		checkCode("progress mode", p.Progress.Mode, Modes),
		checkCode("judge mode", p.Judge.Mode, Modes),
		check(p.Attempts >= 0 && p.Attempts <= maxAttempts, "attempts must be between 1 and %d", maxAttempts),
		check(p.Repetition.SameCall == 0 || p.Repetition.SameCall >= 2, "repetition.same_call must be at least 2"),
		check(p.Repetition.Window == 0 || (p.Repetition.SameCall > 0 && p.Repetition.Window >= p.Repetition.SameCall),
			"repetition.window needs same_call, and must not be below it"),
		check(p.Judge.Every >= 0 && p.Judge.Below >= 0 && p.Judge.Below <= 1, "judge.every must not be negative, and judge.below must be between 0 and 1"),
		check(p.Approval.ConfidenceBelow >= 0 && !math.IsInf(p.Approval.ConfidenceBelow, 1), "approval.confidence_below must be a finite number, and not negative"),
		check(p.Approval.CostAbove >= 0 && p.Approval.Expiry >= 0, "approval.cost_above and approval.expiry must not be negative or NaN"),
		checkDollars("approval.cost_above", p.Approval.CostAbove),
		checkUnit("approval.expiry", p.Approval.Expiry),
		check(len(p.Tools) <= maxTools, "it names more than %d tools", maxTools),
		checkConditions(p.Approval.When),
	}
	for _, effect := range p.Approval.Effects {
		errs = append(errs, checkCode("effect", effect, Effects))
	}
	for _, g := range p.Observe {
		errs = append(errs,
			check(g != GuardRepetition && g != GuardProgress && g != GuardJudge, "to observe %s, set %[1]s.mode to observe", g),
			check(g != GuardSwitch && g != GuardDoneCheck && g != GuardRetry, "the guard %s cannot be set to observe", g))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Tools)) {
		if err := p.Tools[name].Validate(); err != nil {
			errs = append(errs, fmt.Errorf("tool %q: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// Validate refuses unknown codes, amounts that are negative or lack their unit, and conditions that do not parse.
func (t ToolPolicy) Validate() error {
	return errors.Join(
		checkCode("effect", t.Effect, Effects),
		checkCode("approval", t.Approval, Gates),
		check(t.Timeout >= 0 && t.PollTime >= 0 && t.PollCost >= 0, "timeout, poll_time and poll_cost must not be negative or NaN"),
		checkUnit("timeout", t.Timeout), checkUnit("poll_time", t.PollTime), checkDollars("poll_cost", t.PollCost),
		checkConditions(t.ApproveWhen))
}

func check(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func checkCode[T ~string](what string, code T, codes []T) error {
	return check(code == "" || slices.Contains(codes, code), "unknown %s %q: use one of %v", what, code, codes)
}

func checkConditions(texts []string) error {
	for _, text := range texts {
		if _, err := ParseCondition(text); err != nil {
			return err
		}
	}
	return nil
}
