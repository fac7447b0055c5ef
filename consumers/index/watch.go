package index

import (
	"iter"
	"slices"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Positions holds a sequence number of the journal for each partition.
type Positions [journal.Partitions]uint64

// Watch lets other consumers share a Follower's delivery and fold.
type Watch struct {
	// Partitions are followed as well as those that the Follower indexes.
	Partitions []int
	// After is where the watcher had got to. It may be behind the index, or ahead of it.
	After Positions
	// See is called with each commit, once it is folded. A commit is news at most
	// once, in the journal's order, and only if it stands after After and was not
	// imported or restored. The others come when a tree's past is read.
	See func(t *Tree, c *schemas.Commit, news bool)
}

// Watch sets the Follower's one Watch. Call it before any other method.
func (f *Follower) Watch(w Watch) {
	f.watch = w
	for _, p := range w.Partitions {
		if !slices.Contains(f.partitions, p) {
			f.followed, f.from[p] = append(f.followed, p), w.After[p]
		}
	}
	for _, p := range f.followed {
		f.from[p] = min(f.from[p], w.After[p])
		f.position = min(f.position, f.from[p])
	}
}

// fold adds a message to its tree. latest says that it is the one just delivered.
func (f *Follower) fold(t *Tree, m journal.Message, latest bool) *schemas.Commit {
	c := m.Commit
	if c == nil {
		c = t.Add(m.Data, m.Seq, false)
	} else if t.AddCommit(c); t.Err != nil {
		c = nil
	}
	if c != nil && f.watch.See != nil && t.State.Root != nil && !t.State.Imported {
		f.watch.See(t, c, latest && m.Seq > f.watch.After[t.Key.Partition()] && c.Nonce != journal.InstalledNonce)
	}
	return c
}

// treesOf returns the map that a tree belongs in.
func (f *Follower) treesOf(key journal.TreeKey) (trees map[journal.TreeKey]*Tree, indexed bool) {
	if slices.Contains(f.partitions, key.Partition()) {
		return f.Trees, true
	}
	return f.onlyWatched, false
}

// Followed yields the trees in memory, whether they are indexed or only watched.
func (f *Follower) Followed() iter.Seq[*Tree] {
	return func(yield func(*Tree) bool) {
		for _, trees := range []map[journal.TreeKey]*Tree{f.Trees, f.onlyWatched} {
			for _, t := range trees {
				if !yield(t) {
					return
				}
			}
		}
	}
}
