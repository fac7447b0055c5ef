package replay

import (
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/schemas"
)

// Lease is a tree's side of a slice of its tenant's daily ceiling. A step
// counts toward the lease, and so the day, under which it was admitted.
type Lease struct {
	ID       string
	Until    time.Time
	Amount   schemas.Spend
	Spent    schemas.Spend
	Held     schemas.Spend
	Returned bool

	holds int
}

func (t *Tree) leaseTaken(e *schemas.LeaseTaken) {
	d := &t.draft
	l := t.Leases[e.Lease]
	if l == nil {
		l = &Lease{ID: e.Lease, Until: e.Until}
		if e.Amount.Runs > 0 && !t.Counted {
			l.Spent.Runs = 1
			set(d, &t.Counted, true)
		}
		put(d, &t.Leases, l.ID, l)
		set(d, &t.Lease, l)
	}
	set(d, &l.Amount, l.Amount.Max(e.Amount))
}

// leaseReturned also takes a lease that the tree never had, so that it never will.
func (t *Tree) leaseReturned(e *schemas.LeaseReturned) {
	l := t.Leases[e.Lease]
	if l == nil {
		l = &Lease{ID: e.Lease}
		put(&t.draft, &t.Leases, l.ID, l)
	}
	set(&t.draft, &l.Returned, true)
	if t.Lease == l {
		set(&t.draft, &t.Lease, nil)
	}
}

// A step of an imported or simulated run has no lease, so these accept nil.

func (l *Lease) hold(d *Draft, u schemas.Usage) {
	if l != nil {
		keep(d, l)
		l.Held, l.holds = l.Held.Plus(u.Spend()), l.holds+1
	}
}

func (l *Lease) release(d *Draft, u schemas.Usage) {
	if l != nil {
		keep(d, l)
		l.Held, l.holds = l.Held.Minus(u.Spend()), l.holds-1
	}
}

func (l *Lease) spend(d *Draft, u schemas.Usage) {
	if l != nil && u != (schemas.Usage{}) {
		set(d, &l.Spent, l.Spent.Plus(u.Spend()))
	}
}

// Idle reports whether no step in flight draws on the lease.
func (l *Lease) Idle() bool { return l.holds == 0 }

// Lease returns the lease that the attempt drew on, or nil.
func (a *Attempt) Lease() *Lease { return a.lease }

// LeaseNeed is what a tree must ask of the ledger before it can admit a step.
type LeaseNeed struct {
	Lease  string // the lease to raise, or "" for a new one
	Amount schemas.Spend
	Spent  schemas.Spend // the part of Amount that is spent
	Held   schemas.Spend // the part of Amount that steps in flight hold
}

// NeedsLease returns what the tree lacks for a hold, or nil if its lease has room.
// Even a step with no hold needs some room, as it may turn out to cost something.
func (t *Tree) NeedsLease(hold schemas.Usage, now time.Time) *LeaseNeed {
	need := LeaseNeed{Amount: hold.Spend().Max(schemas.Spend{Cost: 1, Tokens: 1})}
	l := t.Lease
	if l == nil || !now.Before(l.Until) {
		if !t.Counted {
			need.Amount.Runs, need.Spent.Runs = 1, 1
		}
		return new(need)
	}
	amount := need.Amount.Plus(l.Spent).Plus(l.Held)
	if l.Amount.Covers(amount) {
		return nil
	}
	return &LeaseNeed{l.ID, amount, l.Spent, l.Held}
}

// OpenLeases returns the leases that the tree has not returned, by id.
func (t *Tree) OpenLeases() []*Lease { return t.openLeases(func(*Lease) bool { return true }) }

func (t *Tree) openLeases(match func(*Lease) bool) (open []*Lease) {
	for _, l := range t.Leases {
		if !l.Returned && match(l) {
			open = append(open, l)
		}
	}
	slices.SortFunc(open, func(a, b *Lease) int { return strings.Compare(a.ID, b.ID) })
	return open
}

// idleLeases returns the open leases that no step will draw on soon.
func (t *Tree) idleLeases(now time.Time) []*Lease {
	return t.openLeases(func(l *Lease) bool {
		return l.Idle() && (l != t.Lease || t.workers == 0 || !now.Before(l.Until))
	})
}
