package reins

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/reins/reins/schemas"
)

type (
	// Policy governs a run and its descendants. The zero Policy is bounded in every dimension.
	Policy = schemas.Policy
	// Limits are the budgets, time-outs and caps on children.
	Limits = schemas.Limits
	// Repetition configures the guard against repeated calls and short cycles.
	Repetition = schemas.Repetition
	// Progress configures the guard against results that hold nothing new.
	Progress = schemas.Progress
	// Approval says which tool calls wait for a person.
	Approval = schemas.Approval
	// ToolPolicy is what a Policy says about one tool.
	ToolPolicy = schemas.ToolPolicy
	// Judge is the part of a Policy that has a model score a run's progress.
	Judge = schemas.Judge
	// Count is a limit on steps, tokens, runs or children.
	Count = schemas.Count
	// Mode says what a guard does when it would stop a run.
	Mode = schemas.Mode
	// Gate says whether one tool needs approval.
	Gate = schemas.Gate
)

// Unlimited lifts a limit of any type.
const Unlimited = schemas.Unlimited

// The modes of a guard.
const (
	ModeHalt     = schemas.ModeHalt     // end the run; the default
	ModeEscalate = schemas.ModeEscalate // park the run for a person
	ModeObserve  = schemas.ModeObserve  // record the verdict and carry on
	ModeOff      = schemas.ModeOff
)

// The gates of a tool.
const (
	Required = schemas.Required // every call waits
	Waived   = schemas.Waived   // its effect alone does not make it wait; conditions still do
)

// LoadPolicy returns the preset of that name, or else reads a YAML or JSON file.
func LoadPolicy(presetOrFile string) (Policy, error) {
	if name := strings.ToLower(presetOrFile); slices.Contains(schemas.Presets(), name) {
		return Policy{Preset: name}, nil
	}
	f, err := os.Open(presetOrFile)
	if err != nil {
		return Policy{}, fmt.Errorf("policy: it is not a preset (%s), and: %w", strings.Join(schemas.Presets(), ", "), err)
	}
	defer f.Close()
	var policy Policy
	data, err := io.ReadAll(io.LimitReader(f, schemas.MaxPolicyFile+1))
	if err == nil {
		policy, err = schemas.ParsePolicy(data)
	}
	if err != nil {
		return Policy{}, fmt.Errorf("%s: %w", presetOrFile, err)
	}
	return policy, nil
}
