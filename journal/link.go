package journal

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

// link is one stretch of being connected. The answer to a request is lost with
// the link that it was sent on, and the client would wait for it to the end.
type link struct {
	ctx context.Context
	end context.CancelCauseFunc
}

func (s *Store) newLink() {
	ctx, end := context.WithCancelCause(s.ctx)
	if old := s.link.Swap(&link{ctx, end}); old != nil {
		old.end(nats.ErrDisconnected)
	}
}

// try returns the context for one try at a request. It ends early if the connection is lost.
func (s *Store) try(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, min(s.Timeout, limit))
	stop := context.AfterFunc(s.link.Load().ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// cutOff turns the error of a try that ended early, though its caller goes on, into one that passes.
func cutOff(caller context.Context, err error) error {
	if errors.Is(err, context.Canceled) && caller.Err() == nil {
		return nats.ErrDisconnected
	}
	return err
}
