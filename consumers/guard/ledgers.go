package guard

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

const (
	ledgersEvery = 5 * time.Second
	// strandedAfter is how long a lease may be open in a ledger and not in its tree.
	strandedAfter = 10 * time.Second
)

// tendLedgers settles the leases that a crash has left between a ledger and a tree.
func (s *shift) tendLedgers(ctx context.Context) error {
	subjects, err := s.store.Subjects(ctx, journal.AllLedgers)
	for _, subject := range subjects {
		if err == nil {
			err = s.tendLedger(ctx, strings.TrimPrefix(subject, journal.LedgerSubject("")))
		}
		if errors.As(err, new(*replay.DamageError)) {
			err = nil // it stops that tenant's runs with its own error, and must not stop the consumer
		}
	}
	return err
}

func (s *shift) tendLedger(ctx context.Context, tenant string) error {
	ledger, err := s.store.Ledger(ctx, tenant)
	if err != nil {
		return err
	}
	var old []schemas.LeaseGranted
	now := s.store.Now()
	if err := ledger.View(func(l *replay.Ledger) {
		for _, lease := range l.Open {
			if now.Sub(lease.Since) > strandedAfter && s.owns(lease.Tree) {
				old = append(old, lease)
			}
		}
	}); err != nil {
		return err
	}
	s.mu.Lock()
	for _, lease := range old {
		key := journal.TreeKey{Tenant: tenant, Tree: lease.Tree}
		if t := s.follower.Trees[key]; t == nil || (t.Err == nil && !inUse(t.State, lease.Lease)) {
			s.act(ctx, action{"settle " + lease.Lease, journal.RunKey{TreeKey: key}}, func(w *journal.TreeWriter) error {
				return s.settleStranded(w, ledger, lease)
			})
		}
	}
	s.mu.Unlock()
	return nil
}

func (s *shift) owns(token string) bool {
	return slices.Contains(s.share, journal.TreeKey{Tree: token}.Partition())
}

func inUse(t *replay.Tree, lease string) bool {
	return t.Leases[lease] != nil && !t.Leases[lease].Returned
}

// settleStranded returns the lease in the tree first, even one that the tree
// never took, so that a frozen worker cannot wake and use it.
func (s *shift) settleStranded(w *journal.TreeWriter, ledger journal.Ledger, lease schemas.LeaseGranted) error {
	var gone bool
	err := s.store.CommitTree(w, func(tx *journal.TreeTx) error {
		if gone = tx.State.Root == nil; !gone && !inUse(tx.State, lease.Lease) {
			tx.Add(&schemas.LeaseReturned{Lease: lease.Lease})
		}
		return nil
	})
	if err == nil && gone {
		return ledger.Settle(lease.Lease, lease.Amount) // what it spent is no longer known
	}
	return err
}
