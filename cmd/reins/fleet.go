package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

func (a *app) switchCommand(disable bool) *cobra.Command {
	var note string
	var target schemas.Target
	cmd := &cobra.Command{
		Use:     "enable tool|agent|tenant NAME",
		Short:   "Undo disable; runs that it halted need reins resume",
		Example: "  reins enable tool refund",
		Args: cobra.MatchAll(takes(2), func(_ *cobra.Command, args []string) (err error) {
			target, err = schemas.ParseCode("kind", args[0], schemas.Targets)
			return err
		}),
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) error {
			before, err := op.Fleet(ctx)
			if err != nil {
				return err
			}
			if err := op.Switch(ctx, target, args[1], disable, note); err != nil {
				return err
			}
			named := func(s *schemas.SwitchSet) bool {
				return guards.SwitchOf(s.Target, s.Name) == guards.SwitchOf(target, args[1])
			}
			if !disable && !slices.ContainsFunc(before.Disabled, named) {
				a.say("the %s %q was not disabled", target, args[1])
			}
			return a.printFleet(ctx, op)
		}),
	}
	if disable {
		cmd.Use, cmd.Short = "disable tool|agent|tenant NAME", "Refuse a tool's calls, or halt an agent's or tenant's runs, everywhere"
		cmd.Example = `  reins disable tool refund --note "pays twice since the deploy"`
	}
	cmd.Flags().StringVar(&note, "note", "", "why, for the journal and the model")
	return everyTenant(cmd)
}

func (a *app) fleetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Show the limits that cap every run, and what is disabled",
		Args:  cobra.NoArgs,
		RunE:  a.operate(existing, func(ctx context.Context, op operator.Operator, _ []string) error { return a.printFleet(ctx, op) }),
	}
	var flags limitFlags
	set := &cobra.Command{
		Use:     "set",
		Short:   "Cap every run's own limits, in flight or not; caps that you leave out stay",
		Example: "  reins fleet set --max-cost 2 --max-time 10m",
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if flags == (limitFlags{}) {
				return errors.New("give a limit or a --policy")
			}
			return nil
		}),
		RunE: a.operate(create, func(ctx context.Context, op operator.Operator, _ []string) error {
			limits, err := flags.onlyLimits()
			if err != nil {
				return err
			}
			return a.setFleet(ctx, op, limits.Or(op.Store.Fleet().Limits))
		}),
	}
	flags.add(set.Flags())
	cmd.AddCommand(set, &cobra.Command{
		Use:   "clear",
		Short: "Lift the fleet's limits",
		Args:  cobra.NoArgs,
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, _ []string) error {
			return a.setFleet(ctx, op, schemas.Limits{})
		}),
	})
	return everyTenant(cmd)
}

func (a *app) setFleet(ctx context.Context, op operator.Operator, limits schemas.Limits) error {
	if err := op.SetFleetLimits(ctx, limits); err != nil {
		return err
	}
	return a.printFleet(ctx, op)
}

func (a *app) printFleet(ctx context.Context, op operator.Operator) error {
	fleet, err := op.Fleet(ctx)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(a.stdout, fleet)
	}
	limits, err := schemas.Marshal(fleet.Limits)
	if err != nil {
		return err
	}
	if fleet.Limits == (schemas.Limits{}) {
		limits = []byte("none")
	}
	t := newTable(a.stdout)
	t.row("limits", string(limits))
	for _, s := range fleet.Disabled {
		t.row("disabled", fmt.Sprintf("%s %s, by %s", s.Target, s.Name, s.By), s.Note)
	}
	if len(fleet.Disabled) == 0 {
		t.row("disabled", "nothing")
	}
	return t.flush()
}
