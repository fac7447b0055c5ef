package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Ledger is the Writer of a tenant's daily spend.
//
// A lease is written here before a tree uses it, and returned in the tree before
// it is settled here. A crash can strand money for a while, but never create it.
type Ledger struct{ *Writer[*replay.Ledger] }

// Ledger returns the ledger of a tenant, given as a subject token. It stays open with the Store.
func (s *Store) Ledger(ctx context.Context, tenantToken string) (Ledger, error) {
	if l, ok := s.ledgers.Load(tenantToken); ok {
		return l.(Ledger), nil
	}
	if err := s.reaches(tenantToken); err != nil {
		return Ledger{}, err
	}
	w, err := openWriter(s, LedgerSubject(tenantToken), "the ledger of tenant "+tenantToken, maxQuiet, &replay.Ledger{})
	if err != nil {
		return Ledger{}, err
	}
	if err := w.Sync(ctx); err != nil {
		w.Release()
		return Ledger{}, err
	}
	if _, twice := s.ledgers.LoadOrStore(tenantToken, Ledger{w}); twice {
		w.Release()
	}
	return Ledger{w}, nil
}

// LeaseVerdict returns what the ledger would now say to a request.
func LeaseVerdict(l *replay.Ledger, tenant string, need replay.LeaseNeed, now time.Time) (schemas.Spend, guards.Verdict) {
	day := l.Day(now, need.Lease)
	day.Tenant = tenant
	return guards.Lease(day, need.Amount, need.Held)
}

// Grant writes a lease for a tree, or raises the one that it has. It returns the
// event by which the tree takes it, or else a verdict to wait or to halt. It
// returns neither if the lease to raise has been settled meanwhile.
func (l Ledger) Grant(tenant string, key TreeKey, need replay.LeaseNeed) (taken *schemas.LeaseTaken, v guards.Verdict, err error) {
	id := cmp.Or(need.Lease, Nonce())
	err = l.Commit(func(tx *Tx[*replay.Ledger]) error {
		taken, v = nil, guards.Verdict{}
		lease, open := tx.State.Open[id]
		if !open && need.Lease != "" {
			return nil
		}
		if !open {
			lease = schemas.LeaseGranted{Lease: id, Tree: key.Tree, Since: tx.Now}
		}
		var amount schemas.Spend
		amount, v = LeaseVerdict(tx.State, tenant, need, tx.Now)
		if from, _ := tx.State.Bounds(tx.Now); v.Action == guards.Halt && tx.State.Reached.Before(from) {
			tx.Add(&schemas.CeilingReached{Message: v.Message})
		}
		if v.Action != guards.Allow {
			return nil
		}
		if tx.State.Tenant == "" {
			lease.Tenant = tenant
		}
		lease.Amount, lease.Spent = amount, need.Spent
		tx.Add(&lease)
		_, until := tx.State.Bounds(lease.Since)
		taken = &schemas.LeaseTaken{Lease: id, Until: until, Amount: amount}
		return nil
	})
	return taken, v, err
}

// Settle closes a lease that its tree has returned. Settling it again does nothing.
func (l Ledger) Settle(lease string, spent schemas.Spend) error {
	return l.Commit(func(tx *Tx[*replay.Ledger]) error {
		tx.Add(&schemas.LeaseSettled{Lease: lease, Spent: spent})
		return nil
	})
}

// Report tells the ledger that an open lease has spent more than it was granted.
func (l Ledger) Report(lease string, spent schemas.Spend) error {
	return l.Commit(func(tx *Tx[*replay.Ledger]) error {
		if granted, open := tx.State.Open[lease]; open {
			granted.Spent = spent
			tx.Add(&granted)
		}
		return nil
	})
}

// Charge counts spend that came to light after its lease was settled.
func (l Ledger) Charge(since time.Time, spent schemas.Spend) error {
	id := Nonce()
	return l.Commit(func(tx *Tx[*replay.Ledger]) error {
		tx.Add(&schemas.LeaseGranted{Lease: id, Since: since, Amount: spent})
		tx.Add(&schemas.LeaseSettled{Lease: id, Spent: spent})
		return nil
	})
}

// maxCarried keeps a restated ledger inside one message.
const maxCarried = 3000

// Compact restates the ledger in one commit and deletes those before it, so
// that a new process has little to read. It does nothing while very many leases are open.
func (l Ledger) Compact(ctx context.Context) error {
	err := l.Commit(func(tx *Tx[*replay.Ledger]) error {
		if len(tx.State.Open) <= maxCarried {
			tx.Rebase(tx.State.Carry(tx.Now))
		}
		return nil
	})
	if err != nil || l.Base() == 0 {
		return err
	}
	return l.store.Purge(ctx, l.subject, l.Base())
}

// SetCeiling changes the parts of a tenant's daily ceiling that e sets.
func (l Ledger) SetCeiling(e schemas.CeilingSet) error {
	if e.Ceiling.Cost < 0 || e.Ceiling.Tokens < 0 || e.Ceiling.Runs < 0 {
		return errors.New("a ceiling must not be negative or NaN")
	}
	if _, err := time.LoadLocation(e.Zone); err != nil || e.Zone == "Local" {
		return fmt.Errorf("unknown time zone %q: use an IANA name, such as Asia/Tokyo", e.Zone)
	}
	return l.Commit(func(tx *Tx[*replay.Ledger]) error {
		tx.Add(new(e))
		return nil
	})
}
