package operator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func (o Operator) control(ctx context.Context, e schemas.Event) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return o.Store.Controls().Commit(func(tx *journal.Tx[*replay.Controls]) error {
		tx.Add(e)
		return nil
	})
}

// Switch disables or enables a tool, an agent or a tenant across the fleet.
func (o Operator) Switch(ctx context.Context, target schemas.Target, name string, disabled bool, note string) error {
	target, err := schemas.ParseCode("target", string(target), schemas.Targets)
	if err = errors.Join(err, engine.CheckText("the name", name, engine.MaxName, true), checkNote(note)); err != nil {
		return err
	}
	return o.control(ctx, &schemas.SwitchSet{Target: target, Name: name, Disabled: disabled, By: o.By(), Note: note})
}

// SetFleetLimits replaces the limits that cap every run's own. Zero Limits lift them.
func (o Operator) SetFleetLimits(ctx context.Context, limits schemas.Limits) error {
	if err := limits.Validate(); err != nil {
		return err
	}
	return o.control(ctx, &schemas.FleetLimitsSet{Limits: limits, By: o.By()})
}

// FleetState is what operators have set for all runs.
type FleetState struct {
	Limits   schemas.Limits       `json:"limits"`
	Disabled []*schemas.SwitchSet `json:"disabled"`
}

// Fleet returns the fleet's limits and what is disabled, with the secrets in notes masked.
func (o Operator) Fleet(ctx context.Context) (FleetState, error) {
	err := o.Store.Controls().Sync(ctx)
	fleet := o.Store.Fleet()
	disabled := slices.SortedFunc(maps.Values(fleet.Disabled), func(a, b *schemas.SwitchSet) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Name, b.Name))
	})
	for i, set := range disabled {
		masked := *set
		masked.Note, disabled[i] = secrets.MaskText(set.Note), &masked
	}
	return FleetState{fleet.Limits, disabled}, err
}

// TenantDay is a tenant's ceiling, and its use of it today.
type TenantDay struct {
	Tenant  string    `json:"tenant"`
	Zone    string    `json:"zone"`
	From    time.Time `json:"from"`
	Until   time.Time `json:"until"`
	Ceiling Amounts   `json:"ceiling"`
	// Spent is what ended runs used, and what live ones have reported so far.
	Spent Amounts `json:"spent"`
	// Leased is set aside for live runs, which may have spent some of it.
	Leased  Amounts `json:"leased"`
	Reached bool    `json:"reached"` // a run was refused today
}

// Amounts is schemas.Spend with its zeros written out.
type Amounts struct {
	Cost   schemas.Money `json:"cost_usd"`
	Tokens schemas.Count `json:"tokens"`
	Runs   schemas.Count `json:"runs"`
}

// TenantDay reports on one tenant.
func (o Operator) TenantDay(ctx context.Context, tenant string) (TenantDay, error) {
	day, err := o.tenantDay(ctx, journal.Token(tenant))
	day.Tenant = tenant
	return day, err
}

func (o Operator) tenantDay(ctx context.Context, token string) (report TenantDay, err error) {
	ledger, err := o.Store.Ledger(ctx, token)
	if err == nil {
		err = ledger.Sync(ctx)
	}
	if err != nil {
		return report, err
	}
	err = ledger.View(func(l *replay.Ledger) {
		now := o.Store.Now()
		day := l.Day(now, "")
		from, until := l.Bounds(now)
		report = TenantDay{
			cmp.Or(l.Tenant, token), l.Zone().String(), from, until,
			Amounts(day.Ceiling), Amounts(day.Spent), Amounts(day.Leased), !l.Reached.Before(from),
		}
	})
	return report, err
}

// Tenants reports on the default tenant, and on each that has had a run or a ceiling.
func (o Operator) Tenants(ctx context.Context) ([]TenantDay, error) {
	subjects, err := o.Store.Subjects(ctx, journal.AllLedgers)
	if own := journal.LedgerSubject(schemas.DefaultTenant); !slices.Contains(subjects, own) {
		subjects = append(subjects, own)
	}
	days := make([]TenantDay, len(subjects))
	for i, subject := range subjects {
		if err == nil {
			days[i], err = o.tenantDay(ctx, strings.TrimPrefix(subject, journal.LedgerSubject("")))
		}
	}
	slices.SortFunc(days, func(a, b TenantDay) int { return cmp.Compare(a.Tenant, b.Tenant) })
	return days, err
}

// Ceiling is a tenant's daily ceiling. A zero field leaves that part as it is.
type Ceiling struct {
	Cost   schemas.Money
	Tokens schemas.Count
	Runs   schemas.Count
	Zone   string // an IANA name, such as "Asia/Tokyo"; at first UTC
}

// SetCeiling changes a tenant's daily ceiling. What it has spent today counts toward it.
func (o Operator) SetCeiling(ctx context.Context, tenant string, c Ceiling) error {
	if err := errors.Join(engine.CheckText("the tenant", tenant, engine.MaxName, true), schemas.Limits{Cost: c.Cost}.Validate()); err != nil {
		return err
	}
	ledger, err := o.Store.Ledger(ctx, journal.Token(tenant))
	if err != nil {
		return err
	}
	return ledger.SetCeiling(schemas.CeilingSet{
		Tenant: tenant, Ceiling: schemas.Spend{Cost: c.Cost, Tokens: c.Tokens, Runs: c.Runs}, Zone: c.Zone, By: o.By(),
	})
}
