package engine

import (
	"context"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// lease gets the tree room under its tenant's ceiling, for the session's next
// commit. If there is none it halts the tree, and if others hold it, it waits.
// Either way the caller asks again.
func (s *session) lease(ctx context.Context, need replay.LeaseNeed) error {
	granted, v, err := s.engine.Store.Lease(s.engine.Store.Context(), s.tenant, s.key.TreeKey, need)
	switch {
	case err != nil:
		return s.fail(err)
	case granted != nil:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.grants = append(s.grants, granted)
		return nil
	case v.Action == guards.Halt:
		return s.commit(func(tx *journal.TreeTx, r *replay.Run) {
			if root := r.Tree.Root; root.Halt == nil {
				tx.Add(root.HaltEvent(v))
			}
		})
	}
	// Trees that each kept a scrap while waiting for more would wait for ever.
	var inFlight int64
	err = s.commit(func(tx *journal.TreeTx, r *replay.Run) {
		inFlight = r.Tree.Root.InFlight
		for _, l := range r.Tree.OpenLeases() {
			if l.Idle() {
				tx.Add(&schemas.LeaseReturned{Lease: l.ID})
			}
		}
	})
	if err != nil || (need.Lease != "" && inFlight == 0) {
		return err
	}
	ledger, err := s.engine.Store.Ledger(s.engine.Store.Context(), s.key.Tenant)
	if err != nil {
		return s.fail(err)
	}
	room, stop := ledger.When(func(l *replay.Ledger) bool {
		_, v := journal.LeaseVerdict(l, s.tenant, need, s.engine.Store.Now())
		return v.Action != guards.Wait
	})
	defer stop()
	s.await(ctx, func(r *replay.Run) bool { return r.Tree.Root.InFlight < inFlight }, room)
	return nil
}

// countRun counts a new root toward its tenant's runs of the day, before any of its code runs.
func (s *session) countRun() error {
	for s.key.Path == "" && !s.dry {
		var need *replay.LeaseNeed
		if err := s.view(func(r *replay.Run) {
			if !r.Tree.Counted {
				need = r.Tree.NeedsLease(schemas.Usage{}, s.engine.Store.Now())
			}
		}); err != nil || need == nil || s.hasGrant() {
			return err
		}
		if err := s.stopError(); err != nil {
			return err
		}
		if err := s.lease(s.ctx, *need); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) hasGrant() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.grants) > 0
}
