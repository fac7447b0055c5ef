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
	if err := w.syncFrom(ctx, s.latestBase(ctx, w.subject)); err != nil {
		w.Release()
		return Ledger{}, err
	}
	if _, twice := s.ledgers.LoadOrStore(tenantToken, Ledger{w}); twice {
		w.Release()
	}
	return Ledger{w}, nil
}

// latestBase returns the sequence number of a recent base commit of a log, or zero.
func (s *Store) latestBase(ctx context.Context, subject string) uint64 {
	ctx, cancel := s.try(ctx, requestTimeout)
	defer cancel()
	last, _ := s.lastOnAnyReplica(ctx, Stream, subject) // without it the whole log is read
	if last.Header.Get(baseHeader) == thisBase {
		return last.Seq
	}
	return seqHeader(last.Header, baseHeader)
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
	var long bool
	err := l.Commit(func(tx *Tx[*replay.Ledger]) error {
		tx.Add(&schemas.LeaseSettled{Lease: lease, Spent: spent})
		long = l.isLong(tx)
		return nil
	})
	if err != nil || !long {
		return err
	}
	return l.restate(l.isLong)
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

const (
	// maxCarried is the most open leases that a restated ledger can hold in one message.
	maxCarried = 3000
	// A ledger is restated after manySettled leases, or after fewSettled if they are spread over longSpan of the stream.
	manySettled, fewSettled, longSpan = 2000, 4, 8000
)

// isLong reports whether a new process would have much to read.
func (l Ledger) isLong(tx *Tx[*replay.Ledger]) bool {
	settled := tx.State.Settled
	return len(tx.State.Open) <= maxCarried && (settled >= manySettled || (settled >= fewSettled && tx.After-l.log.Base > longSpan))
}

// restate puts the whole ledger in one commit, if that is due and no other caller has events for the same one.
func (l Ledger) restate(due func(*Tx[*replay.Ledger]) bool) error {
	return l.Commit(func(tx *Tx[*replay.Ledger]) error {
		if due(tx) {
			tx.Rebase(tx.State.Carry(tx.Now))
		}
		return nil
	})
}

// Compact restates the ledger, unless very many leases are open, and deletes the commits before that.
func (l Ledger) Compact(ctx context.Context) error {
	if err := l.restate(func(tx *Tx[*replay.Ledger]) bool { return len(tx.State.Open) <= maxCarried }); err != nil {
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
