package alerts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Tail hands over new alerts as they come, or all from filter.Since, until ctx
// ends or handle fails. It is no subscriber: nothing remembers how far it got.
func Tail(ctx context.Context, store *journal.Store, filter Filter, handle Handler) error {
	err := CatchUp(ctx, store)
	q := journal.Query{Stream: Stream, Filters: filter.subjects()}
	if err == nil && filter.Since.IsZero() {
		q.After, err = store.LastSeq(ctx, Stream, ">")
	}
	if err != nil {
		return err
	}
	following, stop := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()
	tasks.Go(func() { standBy(following, store) })
	followErr := store.Follow(following, q, func(m journal.Message) bool {
		if a, undecoded := decode(m.Data, m.Seq); undecoded == nil && filter.match(&a) {
			err = handle(ctx, a)
		}
		return err == nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return errors.Join(err, followErr)
}

// firstLookBack is how far from the stream's end Recent first starts to read.
const firstLookBack = 4096

// Recent returns the stored alerts that match, the latest first: at most limit
// of them, or all if that is zero. It raises none; see CatchUp.
func Recent(ctx context.Context, store *journal.Store, filter Filter, limit int) ([]schemas.Alert, error) {
	stream, err := ensureStream(ctx, store)
	if err != nil {
		return nil, fmt.Errorf("list alerts: %w", err)
	}
	last := stream.CachedInfo().State.LastSeq
	for back := uint64(firstLookBack); ; back *= 16 {
		if limit == 0 || back > last {
			back = last
		}
		var found []schemas.Alert
		err := store.Read(ctx, Stream, alertPrefix+">", last-back, func(m journal.Message) bool {
			if a, err := decode(m.Data, m.Seq); err != nil {
				store.Logger.Warn("A message was skipped.", "error", err)
			} else if filter.match(&a) {
				found = append(found, a)
			}
			return true
		})
		if err != nil {
			return nil, fmt.Errorf("list alerts: %w", err)
		}
		if slices.Reverse(found); limit > 0 && len(found) >= limit {
			return found[:limit], nil
		} else if back == last {
			return found, nil
		}
	}
}

// Counts returns how many alerts of each kind the stream holds.
func Counts(ctx context.Context, store *journal.Store) (map[schemas.AlertKind]uint64, error) {
	stream, err := ensureStream(ctx, store)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(alertPrefix+">"))
	if err != nil {
		return nil, err
	}
	counts := map[schemas.AlertKind]uint64{}
	for subject, n := range info.State.Subjects {
		counts[schemas.AlertKind(subject[strings.LastIndexByte(subject, '.')+1:])] += n
	}
	return counts, nil
}
