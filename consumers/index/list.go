package index

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// AllPartitions lists every partition.
func AllPartitions() []int {
	all := make([]int, journal.Partitions)
	for p := range all {
		all[p] = p
	}
	return all
}

// List returns the runs that match, newest first. It includes everything stored
// before the call, whether or not a consumer is keeping the index up.
func List(ctx context.Context, store *journal.Store, filter Filter) ([]schemas.Summary, error) {
	if store.Confined != "" {
		return nil, fmt.Errorf("listing runs needs credentials for the whole journal, and these are confined to the tenant %q", store.Confined)
	}
	unattended := Flush(ctx, store)

	f, err := NewFollower(ctx, store, AllPartitions())
	if err != nil {
		return nil, err
	}
	found := listing{filter: &filter, clues: filter.clues(), runs: map[string]*schemas.Summary{}}
	subjects := runPrefix + ">"
	if filter.Tenant != "" {
		subjects = runPrefix + "*." + journal.Token(filter.Tenant) + ".>"
	}
	stored := f.cursors // catching up may move them
	if err = f.catchUp(ctx, &found, unattended); err == nil {
		err = found.addStored(ctx, store, subjects, &stored)
	}
	if err = errors.Join(err, found.err); err != nil {
		return nil, fmt.Errorf("list runs: %w", err)
	}
	return found.sorted(), nil
}

// addStored reads ever more of the index's end, until nothing before that can be
// among the runs asked for. Each read goes to the very end, where a summary moves
// when it is replaced. A run that has been seen keeps the summary that it has.
func (l *listing) addStored(ctx context.Context, store *journal.Store, subjects string, stored *cursors) error {
	var end uint64
	var unread [journal.Partitions]int64 // the latest start of a run before the window
	for p, c := range stored {
		end, unread[p] = max(end, c.seq), c.newest
	}
	window := end
	if l.filter.Limit > 0 || !l.filter.Since.IsZero() {
		window = uint64(2*l.filter.Limit + firstWindow)
	}
	for ; ; window *= 8 {
		var after uint64
		if window < end/4 { // or else too much would be read twice
			after = end - window
		}
		err := store.Read(ctx, Stream, subjects, after, func(m journal.Message) bool {
			p := treeOf(m.Subject).Partition()
			unread[p] = min(unread[p], newestBefore(m))
			return l.has(m.Subject) || l.add(m.Subject, m.Data)
		})
		if err != nil || l.err != nil || after == 0 || l.complete(slices.Max(unread[:])) {
			return err
		}
	}
}

const firstWindow = 400

// complete reports whether no run that started at or before a time could be listed.
func (l *listing) complete(unread int64) bool {
	newer := 0
	for _, s := range l.runs {
		if s != nil && s.Started.UnixMicro() > unread {
			newer++
		}
	}
	return unread < l.filter.Since.UnixMicro() || (l.filter.Limit > 0 && newer >= l.filter.Limit)
}

func (l *listing) has(subject string) bool {
	_, seen := l.runs[subject]
	return seen
}

// Flush asks the live followers to store what they have, and reports whether there are none.
func Flush(ctx context.Context, store *journal.Store) (unattended bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := store.Conn.RequestWithContext(ctx, FlushSubject, nil) // it only shortens the catching up
	return errors.Is(err, nats.ErrNoResponders)
}

// catchUpStride is how many messages are folded before the trees that are over are let go.
const catchUpStride = 50_000

// catchUp folds what the index lacks. With keep it stores that too, for the next reader.
func (f *Follower) catchUp(ctx context.Context, found *listing, keep bool) error {
	takeChanges := func() error {
		u, err := f.Changes()
		for _, entry := range u.entries {
			found.add(entry.Subject, entry.Data)
		}
		keep = keep && err == nil && f.Store(ctx, u) == nil // if that fails, the next reader catches up again
		return err
	}
	var err error
	count := 0
	readErr := f.store.Read(ctx, journal.Stream, journal.AllTrees, f.position, func(m journal.Message) bool {
		_, err = f.Add(ctx, m)
		if count++; err == nil && count%catchUpStride == 0 {
			err = takeChanges()
		}
		return err == nil
	})
	if err = errors.Join(readErr, err); err != nil {
		return err
	}
	return takeChanges()
}

// listing collects the latest summary of each run that matches.
type listing struct {
	filter *Filter
	clues  [][][]byte
	runs   map[string]*schemas.Summary // by subject; nil for a run that does not match
	err    error
}

func decodeSummary(data []byte) (*schemas.Summary, error) {
	s := new(schemas.Summary)
	if err := schemas.UnmarshalSummary(data, s); err != nil {
		return nil, fmt.Errorf("the index is damaged; delete the stream %s, and it is built again: %w", Stream, err)
	}
	return s, nil
}

func newestFirst(a, b *schemas.Summary) int {
	return cmp.Or(b.Started.Compare(a.Started), strings.Compare(a.ID, b.ID), strings.Compare(a.Tenant, b.Tenant))
}

// mayMatch rules out most of the summaries that do not match, without decoding them.
func (l *listing) mayMatch(data []byte) bool {
	for _, oneOf := range l.clues {
		if !slices.ContainsFunc(oneOf, func(clue []byte) bool { return bytes.Contains(data, clue) }) {
			return false
		}
	}
	return true
}

func (l *listing) add(subject string, data []byte) bool {
	if !l.mayMatch(data) {
		l.runs[subject] = nil
	} else if s, err := decodeSummary(data); err != nil {
		l.err = err
	} else if l.runs[subject] = s; !l.filter.Match(s) {
		l.runs[subject] = nil
	}
	return l.err == nil
}

func (l *listing) sorted() []schemas.Summary {
	order := make([]*schemas.Summary, 0, len(l.runs))
	for _, s := range l.runs {
		if s != nil {
			order = append(order, s)
		}
	}
	slices.SortFunc(order, newestFirst)
	if l.filter.Limit > 0 {
		order = order[:min(len(order), l.filter.Limit)]
	}
	runs := make([]schemas.Summary, len(order))
	for i, s := range order {
		runs[i] = *s
	}
	return runs
}
