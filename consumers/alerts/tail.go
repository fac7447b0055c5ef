package alerts

import (
	"context"
	"errors"
	"sync"

	"github.com/reins/reins/journal"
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
