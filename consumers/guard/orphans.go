package guard

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// claim is one worker's hold on one run.
type claim struct {
	run    journal.RunKey
	worker string
	epoch  int
}

// A worker that is not connected at all, or that denies holding a run, gets
// only the time that a reconnect takes. One that is silent may just be slow.
const absence = 2 * time.Second

// watchWorkers releases the runs of workers that have stopped answering for them.
func (s *shift) watchWorkers(ctx context.Context) error {
	suspects := map[claim]time.Time{}
	return every(ctx, patrolEvery, func() error {
		asked, still := time.Now(), map[claim]time.Time{}
		orphans := map[journal.TreeKey][]claim{}
		for c, patience := range s.unanswered(ctx) {
			if still[c] = suspects[c]; still[c].IsZero() {
				still[c] = asked
			}
			if asked.Sub(still[c]) >= patience {
				orphans[c.run.TreeKey] = append(orphans[c.run.TreeKey], c)
			}
		}
		suspects = still
		s.mu.Lock()
		defer s.mu.Unlock()
		for key, claims := range orphans {
			s.act(ctx, action{"release", journal.RunKey{TreeKey: key}}, func(w *journal.TreeWriter) error { return s.release(w, claims) })
		}
		return nil
	})
}

// unanswered pings every worker, and returns the claims that none confirmed,
// each with how long that may go on.
func (s *shift) unanswered(ctx context.Context) map[claim]time.Duration {
	var mu sync.Mutex
	var pings sync.WaitGroup
	found := map[claim]time.Duration{}
	for _, claims := range s.claimsByWorker() {
		for some := range slices.Chunk(claims, journal.MaxPing) {
			pings.Go(func() {
				runs := make([]journal.RunKey, len(some))
				for i, c := range some {
					runs[i] = c.run
				}
				dropped, err := s.store.Ping(ctx, some[0].worker, runs)
				mu.Lock()
				defer mu.Unlock()
				for _, c := range some {
					if errors.Is(err, journal.ErrNoWorker) || slices.Contains(dropped, c.run) {
						found[c] = absence
					} else if errors.Is(err, context.DeadlineExceeded) {
						found[c] = journal.Silence
					}
				}
			})
		}
	}
	pings.Wait()
	return found
}

func (s *shift) claimsByWorker() map[[2]string][]claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	claims := map[[2]string][]claim{}
	for key, t := range s.follower.Trees {
		for _, r := range t.State.Runs {
			if r.Worker != "" && t.Err == nil && !t.State.Imported {
				group := [2]string{key.Tenant, r.Worker}
				claims[group] = append(claims[group], claim{journal.RunKey{TreeKey: key, Path: r.Path}, r.Worker, r.Epoch})
			}
		}
	}
	return claims
}

func (s *shift) release(w *journal.TreeWriter, claims []claim) error {
	return s.store.CommitTree(w, func(tx *journal.TreeTx) error {
		for _, c := range claims {
			if r := tx.State.Run(c.run.Path); r != nil && r.Worker == c.worker && r.Epoch == c.epoch && !tx.Full() {
				tx.Add(&schemas.RunReleased{On: r.On(), Orphaned: true})
			}
		}
		journal.AddChores(tx)
		return nil
	})
}
