package index

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Follower folds the trees of some partitions, from where the index ends. It
// keeps the trees that are not over, and never looks at a payload. It is not
// safe for concurrent use.
type Follower struct {
	Trees map[journal.TreeKey]*Tree

	store      *journal.Store
	partitions []int // those that it indexes
	cursors    cursors
	position   uint64 // of the last message taken in
	stored     uint64 // the position that the index has reached

	followed    []int     // with those that are only watched
	from        Positions // where it starts in each
	watch       Watch
	onlyWatched map[journal.TreeKey]*Tree
}

// Tree is the fold of one tree.
type Tree struct {
	*replay.Log[*replay.Tree]
	Key journal.TreeKey

	indexed uint64            // Seq when its summaries were last taken
	sums    map[string]uint64 // checksums of those summaries, by subject
}

// NewFollower returns a Follower that starts at the partitions' cursors.
func NewFollower(ctx context.Context, store *journal.Store, partitions []int) (*Follower, error) {
	all, err := readCursors(ctx, store)
	f := &Follower{Trees: map[journal.TreeKey]*Tree{}, store: store, partitions: partitions, cursors: all, position: math.MaxUint64}
	f.followed, f.onlyWatched = slices.Clone(partitions), map[journal.TreeKey]*Tree{}
	for _, p := range partitions {
		f.from[p], f.position = all[p].through, min(f.position, all[p].through)
	}
	return f, err
}

// Position returns the sequence number up to which the Follower has read.
func (f *Follower) Position() uint64 { return f.position }

// Partitions returns those whose messages the Follower is to be given.
func (f *Follower) Partitions() []int { return f.followed }

// LoadOpen folds each tree that the index lists as not over. One that hangs
// sends no more messages, so following alone would never meet it.
func (f *Follower) LoadOpen(ctx context.Context) error {
	var open []journal.TreeKey
	err := f.store.Read(ctx, Stream, runPrefix+">", 0, func(m journal.Message) bool {
		if m.Header.Get(openHeader) != "" && slices.Contains(f.followed, treeOf(m.Subject).Partition()) {
			open = append(open, treeOf(m.Subject))
		}
		return true
	})
	for _, key := range open {
		if trees, _ := f.treesOf(key); err == nil && trees[key] == nil {
			_, err = f.load(ctx, key, f.from[key.Partition()])
		}
	}
	return err
}

// load folds a tree's past, up to a sequence number.
func (f *Follower) load(ctx context.Context, key journal.TreeKey, through uint64) (*Tree, error) {
	t := &Tree{Log: journal.NewTreeLog(key), Key: key}
	err := f.store.Read(ctx, journal.Stream, key.Subject(), 0, func(m journal.Message) bool {
		if m.Seq <= through {
			f.fold(t, m, false)
		}
		return m.Seq < through
	})
	if trees, _ := f.treesOf(key); err == nil && t.Seq > 0 {
		trees[key] = t
	}
	return t, err
}

// Add takes in the next message. It returns the tree, if the message was news of one that it indexes.
func (f *Follower) Add(ctx context.Context, m journal.Message) (t *Tree, err error) {
	key, ok := journal.ParseTreeSubject(m.Subject)
	if ok && m.Seq > f.from[key.Partition()] {
		trees, indexed := f.treesOf(key)
		if t = trees[key]; t == nil {
			t = &Tree{Log: journal.NewTreeLog(key), Key: key}
			if c := f.fold(t, m, true); c == nil || c.Signal() {
				if t, err = f.load(ctx, key, m.Seq-1); err != nil { // it began before the cursor
					return nil, err
				}
			}
			trees[key] = t
		}
		if m.Seq > t.Seq {
			f.fold(t, m, true)
		}
		if !indexed {
			t = nil
		}
	}
	f.position = m.Seq
	return t, nil
}

// Summaries returns a summary of each of the tree's runs, marked if the log is damaged.
func (t *Tree) Summaries() []schemas.Summary {
	all := t.State.Summaries()
	if t.Err == nil {
		return all
	}
	if all = slices.Clone(all); len(all) == 0 {
		all = append(all, schemas.Summary{ID: t.Key.Tree, Root: t.Key.Tree, Tenant: t.Key.Tenant, Status: schemas.Pending})
	}
	for i := range all {
		all[i].Damaged = t.Err.Error()
	}
	return all
}

func (t *Tree) subjectOf(s *schemas.Summary) string { return runSubject(t.Key, s.ID[len(s.Root):]) }

// Update is a change of the index that is ready to be stored.
type Update struct {
	entries []entry
	through uint64
}

// entry is one run's summary.
type entry struct {
	*nats.Msg
	partition int
	started   int64 // in Unix microseconds
}

// Changes returns what has changed since its last call, and forgets the trees
// that are over. Pass the Update to Store before calling it again.
func (f *Follower) Changes() (Update, error) {
	u := Update{through: f.position}
	for key, t := range f.Trees {
		over := t.State.Over() && t.Err == nil
		// A Watch can put the Follower behind the index, which then knows better.
		if t.indexed != t.Seq && f.position >= f.cursors[key.Partition()].through {
			if err := t.addChanges(&u, over); err != nil {
				return u, err
			}
		}
		if over {
			delete(f.Trees, key)
		}
	}
	maps.DeleteFunc(f.onlyWatched, func(_ journal.TreeKey, t *Tree) bool { return t.State.Over() })
	slices.SortFunc(u.entries, func(a, b entry) int { return cmp.Compare(a.started, b.started) }) // so that List can stop early
	return u, nil
}

func (t *Tree) addChanges(u *Update, over bool) error {
	if t.sums == nil {
		t.sums = map[string]uint64{}
	}
	for i, s := range t.Summaries() {
		data, err := schemas.Marshal(s)
		if err != nil {
			return err
		}
		entry := entry{&nats.Msg{Subject: t.subjectOf(&s), Data: data, Header: nats.Header{}}, t.Key.Partition(), s.Started.UnixMicro()}
		if i == 0 {
			entry.Header.Set(seqHeader, strconv.FormatUint(t.Seq, 10))
		}
		if i == 0 && !over {
			entry.Header.Set(openHeader, "1")
		}
		if sum := xxhash.Sum64(data) + uint64(len(entry.Header)); t.sums[entry.Subject] != sum {
			t.sums[entry.Subject], u.entries = sum, append(u.entries, entry)
		}
	}
	t.indexed = t.Seq
	return nil
}

const maxBatchBytes = 4 << 20

// Store writes an Update. It returns journal.ErrConflict if another follower has
// moved one of the cursors. After any error the Follower is of no further use.
// Store may run beside Add.
func (f *Follower) Store(ctx context.Context, u Update) error {
	for len(u.entries) > 0 {
		var batch []*nats.Msg
		for size := 0; len(u.entries) > 0 && len(batch) < journal.MaxBatch-journal.Partitions && size < maxBatchBytes; u.entries = u.entries[1:] {
			e := u.entries[0]
			batch, size = append(batch, f.stamped(e.Msg, e.partition)), size+len(e.Data)
			f.cursors[e.partition].newest = max(f.cursors[e.partition].newest, e.started)
		}
		if len(u.entries) == 0 {
			f.stored = u.through // only the last batch moves the cursors
		}
		for _, p := range f.partitions {
			through := strconv.AppendUint(nil, max(f.cursors[p].through, f.stored), 10)
			batch = append(batch, f.stamped(journal.Guarded(cursorPrefix+strconv.Itoa(p), through, f.cursors[p].seq), p))
		}
		batchCtx, cancel := context.WithTimeout(ctx, f.store.Timeout)
		last, err := f.store.PublishBatch(batchCtx, batch)
		if cancel(); errors.Is(err, nats.ErrNoResponders) { // the index was dropped, or has no leader just now
			return journal.ErrConflict
		} else if err != nil {
			return err
		}
		for i, p := range f.partitions {
			f.cursors[p].seq = last - uint64(len(f.partitions)-1-i)
		}
	}
	return nil
}

func (f *Follower) stamped(msg *nats.Msg, partition int) *nats.Msg {
	msg.Header.Set(newestHeader, strconv.FormatInt(f.cursors[partition].newest, 10))
	return msg
}
