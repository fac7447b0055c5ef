package replay

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"
	_ "time/tzdata" // a tenant's day must not depend on the machine

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

const (
	// Spend is kept by quarter of an hour, the grain of all time zones, so that
	// a change of zone recounts the day.
	slotSize = 15 * time.Minute
	// carried is how much of the past a restated ledger keeps.
	carried = 50 * time.Hour
)

// Ledger is one tenant's ceiling, and its spend and leases across all trees.
type Ledger struct {
	Tenant  string
	Open    map[string]schemas.LeaseGranted
	Settled int       // leases, since the ledger was last restated
	Reached time.Time // when the present ceiling last refused a run

	ceiling schemas.Spend
	zone    *time.Location
	settled map[int64]schemas.Spend // by the slot's Unix time
	spent   map[int64]schemas.Spend // settled, and reported by open leases
	leased  map[int64]schemas.Spend // the rest of open leases
	draft   Draft
}

// Draft implements State.
func (l *Ledger) Draft() *Draft { return &l.draft }

func (l *Ledger) reset() { *l = Ledger{} }

// Zone returns the time zone of the tenant's day.
func (l *Ledger) Zone() *time.Location { return cmp.Or(l.zone, time.UTC) }

// Ceiling returns the daily ceiling, with the default where none was set.
func (l *Ledger) Ceiling() schemas.Spend { return spendOr(l.ceiling, schemas.DefaultCeiling) }

func spendOr(a, b schemas.Spend) schemas.Spend {
	return schemas.Spend{Cost: cmp.Or(a.Cost, b.Cost), Tokens: cmp.Or(a.Tokens, b.Tokens), Runs: cmp.Or(a.Runs, b.Runs)}
}

// Apply implements State.
func (l *Ledger) Apply(e schemas.Event, at time.Time) error {
	d := &l.draft
	switch e := e.(type) {
	case *schemas.CeilingSet:
		set(d, &l.Tenant, e.Tenant)
		set(d, &l.ceiling, spendOr(e.Ceiling, l.ceiling))
		set(d, &l.Reached, time.Time{})
		if e.Zone != "" {
			zone, err := time.LoadLocation(e.Zone)
			set(d, &l.zone, zone)
			return err
		}
	case *schemas.CeilingReached:
		set(d, &l.Reached, at)
	case *schemas.LeaseGranted:
		set(d, &l.Tenant, cmp.Or(e.Tenant, l.Tenant))
		lease := *e
		if old, ok := l.close(e.Lease); ok {
			lease.Tree, lease.Since = old.Tree, old.Since
			lease.Amount, lease.Spent = old.Amount.Max(e.Amount), old.Spent.Max(e.Spent)
		}
		lease.Tenant, lease.Amount = "", lease.Amount.Max(lease.Spent)
		put(d, &l.Open, e.Lease, lease)
		l.add(&l.spent, lease.Since, lease.Spent)
		l.add(&l.leased, lease.Since, lease.Amount.Minus(lease.Spent))
	case *schemas.LeaseSettled:
		if lease, ok := l.close(e.Lease); ok {
			set(d, &l.Settled, l.Settled+1)
			l.add(&l.settled, lease.Since, e.Spent)
			l.add(&l.spent, lease.Since, e.Spent)
		}
	case *schemas.LedgerCarried:
		if d.open {
			return nil // it restates what is here
		}
		return l.restore(e, at)
	default:
		return errors.New("it does not belong in a ledger")
	}
	return nil
}

func (l *Ledger) add(slots *map[int64]schemas.Spend, at time.Time, amount schemas.Spend) {
	slot := at.Truncate(slotSize).Unix()
	put(&l.draft, slots, slot, (*slots)[slot].Plus(amount))
}

func (l *Ledger) close(id string) (schemas.LeaseGranted, bool) {
	lease, ok := l.Open[id]
	if ok {
		drop(&l.draft, l.Open, id)
		l.add(&l.spent, lease.Since, schemas.Spend{}.Minus(lease.Spent))
		l.add(&l.leased, lease.Since, lease.Spent.Minus(lease.Amount))
	}
	return lease, ok
}

// Bounds returns the start and end of the tenant's day that holds now.
func (l *Ledger) Bounds(now time.Time) (from, until time.Time) {
	y, m, d := now.In(l.Zone()).Date()
	return l.midnight(y, m, d), l.midnight(y, m, d+1)
}

// midnight returns a day's first moment, also where the clocks skip 00:00.
func (l *Ledger) midnight(y int, m time.Month, d int) time.Time {
	t := time.Date(y, m, d, 0, 0, 0, 0, l.Zone())
	if t.Hour() > 12 {
		_, t = t.ZoneBounds()
	}
	return t.UTC()
}

// Day returns the day that holds now, leaving out the named lease.
func (l *Ledger) Day(now time.Time, without string) guards.Day {
	day := guards.Day{Tenant: l.Tenant, Ceiling: l.Ceiling(), Leases: len(l.Open)}
	from, until := l.Bounds(now)
	for slot, spent := range l.spent {
		if slot >= from.Unix() && slot < until.Unix() {
			day.Spent, day.Leased = day.Spent.Plus(spent), day.Leased.Plus(l.leased[slot])
		}
	}
	if own, ok := l.Open[without]; ok && !own.Since.Before(from) {
		day.Spent, day.Leased = day.Spent.Minus(own.Spent), day.Leased.Minus(own.Amount.Minus(own.Spent))
	}
	return day
}

// Carry returns an event that restates all of the ledger that still matters.
func (l *Ledger) Carry(now time.Time) *schemas.LedgerCarried {
	e := &schemas.LedgerCarried{Tenant: l.Tenant, Ceiling: l.ceiling, Zone: l.Zone().String(), Reached: l.Reached}
	for _, slot := range slices.Sorted(maps.Keys(l.settled)) {
		if start := time.Unix(slot, 0).UTC(); now.Sub(start) < carried {
			e.Settled = append(e.Settled, schemas.Slot{Start: start, Spent: l.settled[slot]})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(l.Open)) {
		e.Open = append(e.Open, l.Open[id])
	}
	return e
}

func (l *Ledger) restore(e *schemas.LedgerCarried, at time.Time) error {
	l.reset() // an import keeps the events, but not which commits were bases
	err := l.Apply(&schemas.CeilingSet{Tenant: e.Tenant, Ceiling: e.Ceiling, Zone: e.Zone}, at)
	l.Reached = e.Reached
	for _, slot := range e.Settled {
		l.add(&l.settled, slot.Start, slot.Spent)
		l.add(&l.spent, slot.Start, slot.Spent)
	}
	for i := range e.Open {
		err = errors.Join(err, l.Apply(&e.Open[i], at))
	}
	return err
}
