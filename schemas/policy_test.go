package schemas_test

import (
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

func resolved(t *testing.T, p schemas.Policy) schemas.Limits {
	t.Helper()
	p, err := p.Resolve()
	require.NoError(t, err)
	return p.Limits
}

func TestPresetsAndDefaults(t *testing.T) {
	for _, name := range schemas.Presets() {
		limits := resolved(t, schemas.Policy{Preset: name})
		assert.Equal(t, limits, limits.Or(schemas.NoLimits()), "%s leaves a limit unset", name)
		text, err := schemas.Marshal(limits)
		require.NoError(t, err)
		assert.NotContains(t, string(text), "unlimited")
	}
	assistant, task, edit := resolved(t, schemas.Policy{Preset: "assistant"}), resolved(t, schemas.Policy{Preset: "task"}), resolved(t, schemas.Policy{Preset: "edit"})
	assert.Equal(t, "8 $0.10", assistant.Steps.String()+" "+assistant.Cost.String())
	assert.Equal(t, "60 $5.00", edit.Steps.String()+" "+edit.Cost.String())
	assert.Equal(t, []int64{25, 200_000, 20_000, 220_000, int64(120 * time.Second), int64(2 * schemas.Dollar)},
		[]int64{int64(task.Steps), int64(task.InputTokens), int64(task.OutputTokens), int64(task.TotalTokens), int64(task.Time), int64(task.Cost)})

	lifted := resolved(t, schemas.Policy{Limits: schemas.Limits{TotalTokens: schemas.Unlimited}})
	assert.EqualValues(t, schemas.Unlimited, lifted.InputTokens, "a default does not undercut what was asked for")
	assert.EqualValues(t, 1000, lifted.Steps)
}

const policyFile = `# Refunds.
preset: task
steps: 40
input_tokens: 300,000
cost: $0.10
time: 2 m
depth: unlimited

repetition: {same_call: 3, window: 10}
approval:
  when: amount > 100
  expiry: 3d
tools:
  Refund: &gated
    effect: irreversible
    identity: [order]
  wire: *gated
`

func TestAPolicyFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	gated := schemas.ToolPolicy{Effect: schemas.Irreversible, Identity: []string{"order"}}
	want := schemas.Policy{
		Preset:     "task",
		Limits:     schemas.Limits{Steps: 40, InputTokens: 300_000, Cost: 10 * schemas.Cent, Time: 2 * time.Minute, Depth: schemas.Unlimited},
		Repetition: schemas.Repetition{SameCall: 3, Window: 10},
		Approval:   schemas.Approval{When: []string{"amount > 100"}, Expiry: 72 * time.Hour},
		Tools:      map[string]schemas.ToolPolicy{"Refund": gated, "wire": gated},
	}
	asJSON, err := schemas.Marshal(want)
	require.NoError(t, err)
	wide := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(policyFile)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean":       policyFile,
		"Windows":     "\uFEFF" + strings.ReplaceAll(policyFile, "\n", "\r\n"),
		"UTF-16":      string(wide),
		"empty lines": "\n\n---\n" + strings.ReplaceAll(policyFile, "\n", "\n\n"),
		"letter case": strings.NewReplacer("steps", "Steps", "task", "TASK", "irreversible", "Irreversible", "unlimited", "Unlimited").Replace(policyFile),
		"JSON":        string(asJSON),
	} {
		got, err := schemas.ParsePolicy([]byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestABadPolicyFileNamesTheLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"cost: 1\nmax_steps: 3":                        `line 2: policy: unknown key "max_steps"`,
		"tools:\n  a:\n    efect: read":                `line 3: "a": unknown key "efect"`,
		"tools:\n  a: {effect: reed}":                  `line 2: effect: unknown effect "reed"`,
		"steps: 0":                                     "line 1: steps: it must be above zero",
		"steps: -1":                                    `line 1: steps: "-1" is not a count`,
		"steps:":                                       "line 1: steps: it has no value",
		"steps: 1\nSteps: 2":                           "line 2: policy: steps is set twice",
		"steps: 1\nsteps: 2":                           "line 2",
		"cost: .nan":                                   "is not an amount of money",
		"cost: 0,10":                                   "is not an amount of money",
		"time: 120":                                    "write it with a unit",
		"approval:\n  when: [amount > $100]":           "line 2: when: condition",
		"repetition: {window: 4}":                      "window needs same_call",
		"approval: {when: .amount > 100}":              "a dot must stand between two names",
		"approval: {confidence_below: inf}":            "must be a finite number",
		"judge: {every: 5, below: 0}":                  "below: it must be above zero",
		"tools:\n  &a refund: {approval: required}":    "line 2: tools: a key must be a plain name",
		"tools:\n  ? refund\n  : {approval: required}": "a key must be a plain name",
		"steps: [1":                                    "line 1",
		"- steps":                                      "it takes keys with values",
		"":                                             "0 YAML documents",
		"steps: 1\n---\nsteps: 2":                      "2 YAML documents",
		strings.Repeat("[", 100_000):                   "nested more than 16 deep",
		strings.Repeat("- ", 100_000):                  "nested more than 16 deep",
		strings.Repeat("? ", 100_000):                  "nested more than 16 deep",
		strings.Repeat("k", 513) + ": 1":               "a key may have at most 512 bytes",
		strings.Repeat("#", 300_000):                   "at most 256 KiB",
	} {
		_, err := schemas.ParsePolicy([]byte(text))
		assert.ErrorContains(t, err, want, "%.40q", text)
	}
}

func TestAPolicyInGoNeedsItsUnits(t *testing.T) {
	tool := func(p schemas.ToolPolicy) schemas.Policy {
		return schemas.Policy{Tools: map[string]schemas.ToolPolicy{"a": p}}
	}
	for want, policy := range map[string]schemas.Policy{
		"limit time is 30ns":       {Limits: schemas.Limits{Time: 30}},
		"approval.expiry is 24ns":  {Approval: schemas.Approval{Expiry: 24}},
		"write USD(50)":            {Approval: schemas.Approval{CostAbove: 50}},
		`tool "a": timeout is 9ns`: tool(schemas.ToolPolicy{Timeout: 9}),
		"poll_time is 60ns":        tool(schemas.ToolPolicy{PollTime: 60}),
		"write USD(5)":             tool(schemas.ToolPolicy{PollCost: 5}),
		`unknown preset "tasks"`:   {Preset: "tasks"},
	} {
		assert.ErrorContains(t, policy.Validate(), want)
	}
	assert.NoError(t, schemas.Policy{}.Validate())
}

func FuzzParsePolicy(f *testing.F) {
	f.Add(policyFile)
	f.Add(`{"judge":{"every":2,"below":0.5},"approval":{"confidence_below":0.7},"observe":["budget"],"tools":{"a":{"poll":true}}}`)
	f.Add("a: &a [*a]\ntools: *a")
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := schemas.ParsePolicy([]byte(text))
		if err != nil {
			return
		}
		stored, err := schemas.Marshal(policy)
		require.NoError(t, err)
		var again schemas.Policy
		require.NoError(t, schemas.Unmarshal(stored, &again))
		assert.Equal(t, policy.Limits, again.Limits)
	})
}
