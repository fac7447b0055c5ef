package journal

import (
	"context"
	"errors"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// CommitTree is Commit for a decision that may return leases: once the commit
// is stored, it settles them in the tenant's ledger.
func (s *Store) CommitTree(w *TreeWriter, decide func(*TreeTx) error) error {
	var tenant string
	var returned []replay.Lease
	err := w.Commit(func(tx *TreeTx) error {
		first := len(tx.events)
		err := decide(tx)
		tenant, returned = tx.State.Tenant, nil
		for _, e := range tx.events[first:] {
			if e, ok := e.(*schemas.LeaseReturned); ok && tx.State.Leases[e.Lease] != nil {
				returned = append(returned, *tx.State.Leases[e.Lease])
			}
		}
		return err
	})
	if err != nil || len(returned) == 0 {
		return err
	}
	ledger, err := s.Ledger(s.ctx, Token(tenant))
	for _, lease := range returned {
		if err == nil {
			err = ledger.Settle(lease.ID, lease.Spent)
		}
	}
	if err != nil && !errors.Is(err, ErrClosed) {
		// The tree's commit stands, and the guard consumer settles what is stranded.
		s.Logger.Warn("A lease could not be settled yet.", "tenant", tenant, "error", err)
	}
	return nil
}

// AddChores adds to a commit what is due in the tree and needs no worker. It
// reports whether some of it had to be left for another commit.
func AddChores(tx *TreeTx) (more bool) {
	for {
		chores := tx.State.Chores(tx.Now)
		if len(chores) == 0 || tx.err != nil {
			return false
		}
		for _, e := range chores {
			if tx.Full() {
				return true
			}
			tx.Add(e)
		}
	}
}

// Tidy stores all that is due in a tree: halts, in the name of by, and chores.
func (s *Store) Tidy(w *TreeWriter, by string) error {
	for more := true; more; {
		err := s.CommitTree(w, func(tx *TreeTx) error {
			for _, halt := range tx.State.Halts(s.Fleet(), tx.Now) {
				if more = tx.Full(); more {
					return nil
				}
				halt.By = by
				tx.Add(halt)
			}
			more = AddChores(tx)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Take adds a granted lease to the commit, unless the tree has it or has given it up.
func Take(tx *TreeTx, granted *schemas.LeaseTaken) {
	if granted == nil {
		return
	}
	if l := tx.State.Leases[granted.Lease]; l == nil || (!l.Returned && !l.Amount.Covers(granted.Amount)) {
		tx.Add(granted)
	}
}

// Lease asks the tenant's ledger for what a tree needs. See Ledger.Grant.
func (s *Store) Lease(ctx context.Context, tenant string, key TreeKey, need replay.LeaseNeed) (*schemas.LeaseTaken, guards.Verdict, error) {
	ledger, err := s.Ledger(ctx, key.Tenant)
	if err != nil {
		return nil, guards.Verdict{}, err
	}
	return ledger.Grant(tenant, key, need)
}
