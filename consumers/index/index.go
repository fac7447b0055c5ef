// Package index keeps a summary of every run, so that listing runs does not
// mean reading the whole journal.
//
// The index is a stream with the latest summary of each run, and a cursor per
// partition that says how much of the journal the summaries cover. Both change
// in one atomic batch, guarded by the cursor. The index holds nothing that the
// journal does not: it may be deleted at any time, and is then built again.
package index

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/journal"
)

// Stream is the name of the index's stream.
const Stream = "REINS_INDEX"

const (
	allSubjects  = "reins_index.>"
	runPrefix    = "reins_index.run."
	cursorPrefix = "reins_index.cursor."
	// openHeader marks the root's summary of a tree that is not over.
	openHeader = "Reins-Open"
	// seqHeader, on a root's summary, is where in the journal the tree had got to.
	seqHeader = "Reins-Seq"
	// newestHeader, on a summary or a cursor, is the latest start of any run that
	// the partition had in the index before that message, in Unix microseconds.
	newestHeader = "Reins-Newest"
	// FlushSubject is where a reader asks the live followers to store what they have.
	FlushSubject = "reins.guards.flush"
)

func runSubject(key journal.TreeKey, path string) string {
	return runPrefix + key.Suffix() + "." + journal.Token("-"+path)
}

func treeOf(subject string) journal.TreeKey {
	_, rest, _ := strings.Cut(strings.TrimPrefix(subject, runPrefix), ".")
	tenant, rest, _ := strings.Cut(rest, ".")
	tree, _, _ := strings.Cut(rest, ".")
	return journal.TreeKey{Tenant: tenant, Tree: tree}
}

// cursor is how far one partition is indexed.
type cursor struct {
	through uint64 // in the journal
	seq     uint64 // of the cursor's own message, which guards the next
	newest  int64  // see newestHeader
}

type cursors [journal.Partitions]cursor

func ensureStream(ctx context.Context, store *journal.Store) (jetstream.Stream, error) {
	return store.EnsureStream(ctx, jetstream.StreamConfig{
		Name: Stream, Description: "Summaries of Reins runs, built from the journal.",
		Subjects: []string{allSubjects}, Storage: jetstream.FileStorage, Replicas: store.Replicas,
		MaxMsgsPerSubject: 1, AllowAtomicPublish: true,
	})
}

func readCursors(ctx context.Context, store *journal.Store) (cursors, error) {
	var all cursors
	_, err := ensureStream(ctx, store)
	if err != nil {
		return all, err
	}
	var furthest uint64
	err = store.Read(ctx, Stream, cursorPrefix+"*", 0, func(m journal.Message) bool {
		// A cursor that does not parse stays at zero, and its partition is indexed again.
		if p, err := strconv.Atoi(strings.TrimPrefix(m.Subject, cursorPrefix)); err == nil && p >= 0 && p < len(all) {
			all[p].seq, all[p].newest = m.Seq, newestBefore(m)
			all[p].through, _ = strconv.ParseUint(string(m.Data), 10, 64)
			furthest = max(furthest, all[p].through)
		}
		return true
	})
	if err != nil || furthest == 0 {
		return all, err
	}
	last, err := store.LastSeq(ctx, journal.Stream, ">")
	if err == nil && last < furthest { // the journal was restored from a backup, or has lost its tail
		if err = Drop(ctx, store); err == nil {
			return readCursors(ctx, store)
		}
	}
	return all, err
}

func newestBefore(m journal.Message) int64 {
	newest, err := strconv.ParseInt(m.Header.Get(newestHeader), 10, 64)
	if err != nil {
		return math.MaxInt64 // which rules nothing out
	}
	return newest
}

// Witnesses returns, by subject, a sequence number that each indexed tree's log
// is known to have reached. A log that ends before it has lost its tail.
func Witnesses(ctx context.Context, store *journal.Store) (map[string]uint64, error) {
	reached := map[string]uint64{}
	err := store.Read(ctx, Stream, runPrefix+">", 0, func(m journal.Message) bool {
		if seq, err := strconv.ParseUint(m.Header.Get(seqHeader), 10, 64); err == nil {
			reached[treeOf(m.Subject).Subject()] = seq
		}
		return true
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = nil
	}
	return reached, err
}

// Drop deletes the index, with every copy of a summary that its files still hold.
func Drop(ctx context.Context, store *journal.Store) error {
	err := store.Retry(ctx, func(ctx context.Context) error { return store.JS.DeleteStream(ctx, Stream) })
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	return err
}
