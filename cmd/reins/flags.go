package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/schemas"
)

// positive adds a flag for a limit. Zero would mean "not set", so it is refused.
func positive[T ~int64](flags *pflag.FlagSet, into *T, parse func(string) (T, error), name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		if *into, err = parse(text); err == nil && *into == 0 {
			err = errors.New("it must be above zero, or unlimited")
		}
		return err
	})
}

// limitFlags are a policy, and limits that replace its own.
type limitFlags struct {
	source string
	limits schemas.Limits
}

// excludeLimits makes it bad usage to give a policy or a limit with another flag.
func excludeLimits(cmd *cobra.Command, other string) {
	for _, name := range []string{"policy", "max-steps", "max-tokens", "max-cost", "max-time"} {
		cmd.MarkFlagsMutuallyExclusive(other, name)
	}
}

func (f *limitFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.source, "policy", "", "a policy `FILE`, or a preset: "+strings.Join(schemas.Presets(), ", "))
	positive(flags, &f.limits.Steps, schemas.ParseCount, "max-steps", "at most `N` model and tool calls, or unlimited")
	positive(flags, &f.limits.TotalTokens, schemas.ParseCount, "max-tokens", "at most `N` tokens, or unlimited")
	positive(flags, &f.limits.Cost, schemas.ParseMoney, "max-cost", "at most this many `DOLLARS`, or unlimited")
	positive(flags, &f.limits.Time, schemas.ParseDuration, "max-time", "at most this `TIME`, such as 90s or 2h, or unlimited")
}

// policy returns the named policy, or else base, with the flags' limits in it.
func (f *limitFlags) policy(base schemas.Policy) (_ schemas.Policy, err error) {
	if f.source != "" {
		if base, err = reins.LoadPolicy(f.source); err != nil {
			return base, err
		}
	}
	base.Limits = f.limits.Or(base.Limits)
	return base, nil
}

// onlyLimits returns the limits that the flags set by name, for a command that can change nothing else.
func (f *limitFlags) onlyLimits() (schemas.Limits, error) {
	policy, err := f.policy(schemas.Policy{})
	limits := policy.Or(schemas.PresetLimits(policy.Preset))
	policy.Preset, policy.Limits = "", schemas.Limits{}
	if rest, _ := schemas.Marshal(policy); err == nil && string(rest) != "{}" {
		err = fmt.Errorf("%s: only limits can be set here, and it also has %s", f.source, rest)
	}
	return limits, err
}

// filterFlags select runs.
type filterFlags struct {
	index.Filter
	used bool
}

func (f *filterFlags) add(flags *pflag.FlagSet) {
	add := func(name, usage string) {
		flags.Func(name, usage, func(text string) error {
			f.used = true
			return f.Set(name, text)
		})
	}
	add("status", "only runs with this `STATUS`: pending, running, parked, tripped or finished (repeat, or use commas)")
	add("reason", "only runs with this `REASON`, such as budget_cost (repeat, or use commas)")
	add("agent", "only runs of the agent with this `NAME`")
	add("label", "only runs with the label `KEY=VALUE` (repeat for several)")
	add("since", "only runs started at or after this `TIME`: a date, an RFC 3339 time, or an age such as 2h or 7d")
	add("until", "only runs started before this `TIME`")
}

func (f *filterFlags) in(tenant string) index.Filter {
	filter := f.Filter
	filter.Tenant = tenant
	return filter
}

// idsOrFilter reports whether runs were selected in exactly one way. Beside ids, --tenant only says whose they are.
func (a *app) idsOrFilter(ids []string, filtered bool) bool {
	if len(ids) > 0 {
		return !filtered
	}
	return filtered || a.tenant != ""
}

func momentInto(into *time.Time) func(string) error {
	return func(text string) (err error) {
		*into, err = index.ParseMoment(text)
		return err
	}
}
