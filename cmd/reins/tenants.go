package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

func (a *app) tenantsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tenants",
		Short: "Show each tenant's use of its daily ceiling",
		Args:  cobra.NoArgs,
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, _ []string) error {
			if a.tenant != "" {
				return a.printTenant(ctx, op, a.tenant)
			}
			days, err := op.Tenants(ctx)
			if err != nil {
				return err
			}
			return a.printTenants(days...)
		}),
	}
	cmd.AddCommand(a.setTenantCommand())
	return cmd
}

func (a *app) setTenantCommand() *cobra.Command {
	var c operator.Ceiling
	cmd := &cobra.Command{
		Use:     "set TENANT",
		Short:   "Set a tenant's daily ceiling; what it has spent today counts",
		Example: "  reins tenants set acme --max-cost 50 --max-runs 2000 --zone Asia/Tokyo",
		Args: cobra.MatchAll(takes(1), func(*cobra.Command, []string) error {
			if c == (operator.Ceiling{}) {
				return errors.New("give at least one of --max-cost, --max-tokens, --max-runs and --zone")
			}
			return nil
		}),
		RunE: a.operate(create, func(ctx context.Context, op operator.Operator, args []string) error {
			if err := op.SetCeiling(ctx, args[0], c); err != nil {
				return err
			}
			return a.printTenant(ctx, op, args[0])
		}),
	}
	positive(cmd.Flags(), &c.Cost, schemas.ParseMoney, "max-cost", "`DOLLARS` a day, or unlimited")
	positive(cmd.Flags(), &c.Tokens, schemas.ParseCount, "max-tokens", "`N` tokens a day, or unlimited")
	positive(cmd.Flags(), &c.Runs, schemas.ParseCount, "max-runs", "`N` root runs a day, or unlimited")
	cmd.Flags().StringVar(&c.Zone, "zone", "", "the IANA time `ZONE` of the tenant's day (at first UTC)")
	return refuseTenant(cmd, "its argument names the tenant")
}

func (a *app) printTenant(ctx context.Context, op operator.Operator, tenant string) error {
	day, err := op.TenantDay(ctx, tenant)
	if err != nil {
		return err
	}
	return a.printTenants(day)
}

func (a *app) printTenants(days ...operator.TenantDay) error {
	if a.json {
		return printJSON(a.stdout, days...)
	}
	t := newTable(a.stdout, "TENANT", "COST TODAY", "LEASED", "TOKENS", "RUNS", "ZONE")
	for _, d := range days {
		var note string
		if d.Reached {
			note = "has refused runs today"
		}
		t.row(d.Tenant, fmt.Sprintf("%s of %s", d.Spent.Cost, d.Ceiling.Cost), d.Leased.Cost.String(),
			fmt.Sprintf("%s of %s", d.Spent.Tokens, d.Ceiling.Tokens), fmt.Sprintf("%s of %s", d.Spent.Runs, d.Ceiling.Runs), d.Zone, note)
	}
	return t.flush()
}
