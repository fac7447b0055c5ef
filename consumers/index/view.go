package index

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// View is a copy of the index in memory, for a server that lists runs often. It
// needs a guard consumer to keep the index up. Its summaries have their secrets
// masked, so that no search can find one. It is safe for concurrent use.
type View struct {
	store *journal.Store

	mu      sync.Mutex
	created time.Time // of the stream that was copied; an erasure replaces that
	seq     uint64
	damage  error
	runs    map[string]*row // by subject
	sorted  []*row          // oldest first
	fresh   []*row          // not yet in sorted
}

type row struct{ *schemas.Summary } // the summary is replaced, never changed

// NewView returns a View that is empty until Run is called.
func NewView(store *journal.Store) *View { return &View{store: store} }

const (
	checkStreamEvery = 500 * time.Millisecond
	catchUpPause     = 2 * time.Millisecond
)

// Run keeps the View up to date until ctx ends. It starts over if the index is deleted.
func (v *View) Run(ctx context.Context) {
	for ctx.Err() == nil {
		err := v.copy(ctx)
		if ctx.Err() == nil && !errors.Is(err, errReplaced) && !errors.Is(err, jetstream.ErrStreamNotFound) {
			v.store.Logger.Warn("The list of runs is starting over.", "error", err)
			_ = journal.Pause(ctx, time.Second) // the loop sees that ctx has ended
		}
	}
}

var errReplaced = errors.New("the index has been replaced")

// head returns when the index's stream was made, and how far it has got.
func (v *View) head(ctx context.Context) (created time.Time, last uint64, err error) {
	stream, err := ensureStream(ctx, v.store)
	if err != nil {
		return created, 0, err
	}
	return stream.CachedInfo().Created, stream.CachedInfo().State.LastSeq, nil
}

func (v *View) copy(ctx context.Context) error {
	created, _, err := v.head(ctx)
	if err != nil {
		return err
	}
	v.mu.Lock()
	v.created, v.seq, v.damage, v.runs, v.sorted, v.fresh = created, 0, nil, map[string]*row{}, nil, nil
	v.mu.Unlock()

	ctx, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop(nil)
	watcher.Go(func() {
		for journal.Pause(ctx, checkStreamEvery) == nil {
			if now, _, err := v.head(ctx); err == nil && !now.Equal(created) {
				stop(errReplaced)
			}
		}
	})
	err = v.store.Follow(ctx, journal.Query{Stream: Stream, Filters: []string{allSubjects}}, v.add)
	return errors.Join(err, context.Cause(ctx))
}

func (v *View) add(m journal.Message) bool {
	var s *schemas.Summary
	var err error
	if strings.HasPrefix(m.Subject, runPrefix) {
		if s, err = decodeSummary(m.Data); err == nil {
			*s = display.Summary(*s)
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch known := v.runs[m.Subject]; {
	case err != nil:
		v.damage = err
	case s == nil:
	case known != nil:
		known.Summary = s // a run keeps its start, and so its place
	default:
		v.runs[m.Subject] = &row{s}
		v.fresh = append(v.fresh, v.runs[m.Subject])
	}
	v.seq = m.Seq
	return true
}

// Runs returns the runs that match, newest first. Callers must not change them.
// With one guard consumer it includes all that that one has read, and with
// several it may lag by the two seconds between their writes.
func (v *View) Runs(ctx context.Context, match func(*schemas.Summary) bool) ([]*schemas.Summary, error) {
	Flush(ctx, v.store)
	if err := v.catchUp(ctx); err != nil {
		return nil, fmt.Errorf("list runs: %w", err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sortFresh()
	var found []*schemas.Summary
	for _, r := range slices.Backward(v.sorted) {
		if match(r.Summary) {
			found = append(found, r.Summary)
		}
	}
	return found, v.damage
}

func (v *View) catchUp(ctx context.Context) error {
	for {
		created, last, err := v.head(ctx)
		for began := time.Now(); err == nil && time.Since(began) < checkStreamEvery; err = journal.Pause(ctx, catchUpPause) {
			v.mu.Lock()
			reached := v.created.Equal(created) && v.seq >= last
			v.mu.Unlock()
			if reached {
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
}

// sortFresh merges from the end, where new runs belong, so it seldom moves many.
func (v *View) sortFresh() {
	older := func(a, b *row) int { return newestFirst(b.Summary, a.Summary) }
	slices.SortFunc(v.fresh, older)
	old := len(v.sorted) - 1
	v.sorted = append(v.sorted, v.fresh...)
	for to, fresh := len(v.sorted)-1, len(v.fresh)-1; fresh >= 0; to-- {
		if old >= 0 && older(v.sorted[old], v.fresh[fresh]) > 0 {
			v.sorted[to], old = v.sorted[old], old-1
		} else {
			v.sorted[to], fresh = v.fresh[fresh], fresh-1
		}
	}
	v.fresh = nil
}
