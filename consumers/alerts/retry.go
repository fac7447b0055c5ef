package alerts

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

const firstRetry, longestRetry = 250 * time.Millisecond, 5 * time.Minute

// RetryAfterError is a Handler's failure that says how long to wait at least.
type RetryAfterError struct {
	Err   error
	After time.Duration
}

func (e *RetryAfterError) Error() string { return e.Err.Error() }
func (e *RetryAfterError) Unwrap() error { return e.Err }

// persistent returns a Handler that fails only when its context ends.
func (s *Subscription) persistent(msg jetstream.Msg, handle Handler) Handler {
	return func(ctx context.Context, a schemas.Alert) error {
		for tries, backoff := 1, firstRetry; ; tries, backoff = tries+1, min(2*backoff, longestRetry) {
			err := handle(ctx, a)
			if err == nil || ctx.Err() != nil {
				return err
			}
			pause := backoff + rand.N(backoff/4)
			if asked, ok := errors.AsType[*RetryAfterError](err); ok {
				pause = max(pause, min(asked.After, time.Hour))
			}
			why := display.Short(err.Error(), 300)
			s.store.Logger.Warn("An alert could not be delivered, and will be tried again.",
				"subscriber", s.name, "alert", a.ID, "tries", tries, "in", pause.Round(time.Millisecond), "error", why)
			s.recordFailure(ctx, msg, tries, why)
			if err := journal.Pause(ctx, pause); err != nil {
				return err
			}
		}
	}
}

// Keys of a consumer's metadata, which tell of its latest failure.
const failedSeqKey, failedTriesKey, failedWhyKey = "reins.failed.seq", "reins.failed.tries", "reins.failed.error"

func (s *Subscription) recordFailure(ctx context.Context, msg jetstream.Msg, tries int, why string) {
	meta, err := msg.Metadata()
	if err != nil {
		return
	}
	config := s.config
	config.Metadata = map[string]string{}
	maps.Copy(config.Metadata, s.config.Metadata)
	config.Metadata[failedSeqKey] = strconv.FormatUint(meta.Sequence.Stream, 10)
	config.Metadata[failedTriesKey], config.Metadata[failedWhyKey] = strconv.Itoa(tries), why
	_, _ = s.store.JS.UpdateConsumer(ctx, Stream, config) // the failure is in the log too
}
