package operator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Prunable returns the roots of the trees that ended before a time.
func (o Operator) Prunable(ctx context.Context, before time.Time) ([]schemas.Summary, error) {
	roots, err := index.List(ctx, o.Store, index.Filter{Tenant: o.Tenant, Roots: true, Status: []schemas.Status{schemas.Finished}})
	return slices.DeleteFunc(roots, func(s schemas.Summary) bool { return s.Removed || s.Damaged != "" || !s.Ended.Before(before) }), err
}

// Archive is where Prune writes trees before it removes them.
type Archive interface {
	io.Writer
	// Sync returns once all that was written is on disk.
	Sync() error
}

var errLive = errors.New("it has not ended: cancel it first")

// pruneGroup is how many trees are archived for one sync.
const pruneGroup = 100

// Prune removes whole trees, and returns the roots of those that it did. One
// that has changed since it was listed or archived is left. archive may be nil.
func (o Operator) Prune(ctx context.Context, roots []schemas.Summary, archive Archive) (pruned []schemas.Summary, err error) {
	for group := range slices.Chunk(roots, pruneGroup) {
		archived := make([]uint64, len(group))
		for i := 0; archive != nil && i < len(group) && err == nil; i++ {
			archived[i], err = o.Export(ctx, archive, journal.KeyOf(group[i].Tenant, group[i].ID).Subject())
		}
		if archive != nil && err == nil {
			err = archive.Sync()
		}
		for i := 0; i < len(group) && err == nil; i++ {
			err = o.remove(ctx, group[i], false, func(t *replay.Tree, seq uint64) bool {
				return t.Root != nil && t.Root.Ended.Equal(group[i].Ended) && (archive == nil || seq == archived[i])
			})
			if err == nil {
				pruned = append(pruned, group[i])
			} else if errors.Is(err, errLive) {
				err = nil
			}
		}
		if err != nil {
			return pruned, err
		}
	}
	return pruned, errors.Join(o.compactLedgers(ctx, pruned), o.finishRemovals(ctx))
}

// compactLedgers deletes the leases of the past, which would keep the files of pruned trees in being.
func (o Operator) compactLedgers(ctx context.Context, pruned []schemas.Summary) error {
	done := map[string]bool{}
	for _, root := range pruned {
		if done[root.Tenant] || root.Imported {
			continue
		}
		done[root.Tenant] = true
		ledger, err := o.Store.Ledger(ctx, journal.Token(root.Tenant))
		if err == nil {
			err = ledger.Compact(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Erase destroys every payload and text of the trees that hold these runs, and
// keeps their costs. It erases nothing if one of them has not ended.
func (o Operator) Erase(ctx context.Context, runs []schemas.Summary) (roots []schemas.Summary, err error) {
	if roots, err = o.endedRoots(ctx, runs); err != nil {
		return nil, err
	}
	for i, root := range roots {
		if err := o.remove(ctx, root, true, func(*replay.Tree, uint64) bool { return true }); err != nil {
			return roots[:i], errors.Join(fmt.Errorf("erase run %q: %w", root.ID, err), index.Drop(ctx, o.Store))
		}
	}
	// The index's files keep summaries that were replaced, so it is built anew.
	if err := index.Drop(ctx, o.Store); err != nil {
		return roots, err
	}
	return roots, o.finishRemovals(ctx)
}

// endedRoots returns the root of each tree that holds one of the runs, or an error if any tree is live.
func (o Operator) endedRoots(ctx context.Context, runs []schemas.Summary) (roots []schemas.Summary, _ error) {
	seen := map[journal.TreeKey]bool{}
	for _, run := range runs {
		key := journal.KeyOf(run.Tenant, run.Root)
		if seen[key] {
			continue
		}
		seen[key] = true
		err := o.Store.WithTree(ctx, key, func(w *journal.TreeWriter) error {
			var over bool
			err := errors.Join(o.Store.Tidy(w, o.By()), w.View(func(t *replay.Tree) {
				over, roots = t.Over(), append(roots, t.Summaries()[0])
			}))
			if err == nil && !over {
				return errLive
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("erase run %q: %w", run.Root, err)
		}
	}
	return roots, nil
}

// remove replaces a tree's log with its tombstone, if the tree is over and still as expected.
func (o Operator) remove(ctx context.Context, root schemas.Summary, erase bool, expected func(*replay.Tree, uint64) bool) error {
	key := journal.KeyOf(root.Tenant, root.ID)
	return o.Store.WithTree(ctx, key, func(w *journal.TreeWriter) error {
		for stored := false; !stored; {
			err := w.Commit(func(tx *journal.TreeTx) error {
				if !tx.State.Over() || !expected(tx.State, tx.After) {
					return errLive
				}
				stored = tx.Rebase(o.tombstone(tx.State, erase))
				return nil
			})
			if err != nil {
				return err
			}
		}
		return o.deleteBeforeTombstone(ctx, w, key, erase)
	})
}

func (o Operator) deleteBeforeTombstone(ctx context.Context, w *journal.TreeWriter, key journal.TreeKey, erase bool) error {
	if erase {
		return o.Store.Shred(ctx, key.Subject(), w.Base())
	}
	return o.Store.Purge(ctx, key.Subject(), w.Base())
}

// maxTombstone keeps a tombstone inside one message. Past it only the root's summary is kept.
const maxTombstone = 900 << 10

func (o Operator) tombstone(t *replay.Tree, erase bool) *schemas.TreeRemoved {
	e := &schemas.TreeRemoved{By: o.By(), Erased: erase, Runs: slices.Clone(t.Summaries())}
	for i := range e.Runs {
		s := &e.Runs[i]
		if s.Removed = true; erase {
			s.Goal, s.Message, s.NeedsHuman, s.Labels = "", "", "", nil
		}
	}
	if data, err := schemas.Marshal(e.Runs); err != nil || len(data) > maxTombstone {
		root := e.Runs[0]
		root.Uses = replay.MergeUses(e.Runs)
		e.Runs = []schemas.Summary{root}
	}
	return e
}

// RemovedSummary returns what a tombstone keeps of a run. One that had room only for its root gives the root's for any id.
func RemovedSummary(t *replay.Tree, id string) (schemas.Summary, error) {
	s := t.RemovedSummary(id)
	if keptAll := int64(len(t.Removed.Runs)) > s.Children; s.ID != id && keptAll {
		return schemas.Summary{}, journal.ErrNoRun
	}
	return s, nil
}

// finishRemovals deletes what an interrupted prune or erase left before a tombstone.
func (o Operator) finishRemovals(ctx context.Context) error {
	roots, err := index.List(ctx, o.Store, index.Filter{Roots: true, Status: []schemas.Status{schemas.Finished}})
	if err != nil {
		return err
	}
	counts, err := o.Store.Counts(ctx, journal.AllTrees)
	for _, root := range roots {
		key := journal.KeyOf(root.Tenant, root.ID)
		if err != nil || !root.Removed || counts[key.Subject()] <= 1 {
			continue
		}
		err = o.Store.WithTree(ctx, key, func(w *journal.TreeWriter) error {
			var erased bool
			if err := w.View(func(t *replay.Tree) { erased = t.Removed.Erased }); err != nil {
				return err
			}
			return o.deleteBeforeTombstone(ctx, w, key, erased)
		})
	}
	return err
}
