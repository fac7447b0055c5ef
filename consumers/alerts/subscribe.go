package alerts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Handler is given one alert at a time, in order. The alert counts as had once it returns nil.
type Handler func(context.Context, schemas.Alert) error

// Subscription is a named subscriber: a durable consumer of the stream.
// Processes that use one name share its alerts.
type Subscription struct {
	store    *journal.Store
	name     string
	subjects []string
	consumer jetstream.Consumer
	config   jetstream.ConsumerConfig
}

const (
	// ackWait is how long after a subscriber's death the alert in its hands is given out again.
	ackWait   = 3 * time.Second
	fetchWait = time.Second
)

// CheckName returns why a subscriber cannot have a name, or nil.
func CheckName(name string) error {
	if journal.Token(name) != name {
		return fmt.Errorf("%q cannot name a subscriber: use 1 to 64 letters, digits, - and _", schemas.Clip(name, 80))
	}
	return nil
}

// Subscribe returns the subscriber with a name, and makes it if it is new. A new
// one starts with the oldest alert, or at filter.Since. An old one keeps its
// tenant and kinds, and others are refused, because it has passed over their alerts.
func Subscribe(ctx context.Context, store *journal.Store, name string, filter Filter) (*Subscription, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	s := &Subscription{store: store, name: name, subjects: filter.subjects()}
	s.config = jetstream.ConsumerConfig{
		Durable: name, FilterSubjects: s.subjects, AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: 1,
	}
	if !filter.Since.IsZero() {
		s.config.DeliverPolicy, s.config.OptStartTime = jetstream.DeliverByStartTimePolicy, &filter.Since
	}
	if err := s.attach(ctx); err != nil {
		return nil, fmt.Errorf("subscribe as %s: %w", name, err)
	}
	return s, nil
}

func (s *Subscription) attach(ctx context.Context) error {
	stream, err := ensureStream(ctx, s.store)
	if err != nil {
		return err
	}
	var consumer jetstream.Consumer
	if err := s.store.Retry(ctx, func(ctx context.Context) (err error) {
		if consumer, err = stream.Consumer(ctx, s.name); errors.Is(err, jetstream.ErrConsumerNotFound) {
			consumer, err = stream.CreateConsumer(ctx, s.config)
		}
		if errors.Is(err, jetstream.ErrConsumerExists) { // another process was first
			consumer, err = stream.Consumer(ctx, s.name)
		}
		return err
	}); err != nil {
		return err
	}
	s.consumer, s.config = consumer, consumer.CachedInfo().Config
	if has := subjectsOf(s.config); !slices.Equal(has, s.subjects) {
		return fmt.Errorf("that subscriber takes %s: ask for the same tenant and kinds, or use another name", strings.Join(has, " and "))
	}
	return nil
}

func subjectsOf(c jetstream.ConsumerConfig) []string {
	if len(c.FilterSubjects) == 0 {
		return []string{c.FilterSubject}
	}
	return slices.Sorted(slices.Values(c.FilterSubjects))
}

// Drain hands over every alert that the subscriber has not had, up to the
// journal's end at the time of the call. It stops at handle's first error.
func (s *Subscription) Drain(ctx context.Context, handle Handler) error {
	if err := CatchUp(ctx, s.store); err != nil {
		return err
	}
	var last uint64
	for _, subject := range s.subjects {
		seq, err := s.store.LastSeq(ctx, Stream, subject)
		if last = max(last, seq); err != nil {
			return err
		}
	}
	for idle := time.Duration(0); ; {
		var info *jetstream.ConsumerInfo
		if err := s.store.Retry(ctx, func(ctx context.Context) (err error) {
			info, err = s.consumer.Info(ctx)
			return err
		}); err != nil {
			return err
		}
		// A replica may not have the last alert yet, so nothing pending is believed only after a wait.
		if info.AckFloor.Stream >= last || (info.NumAckPending == 0 && (info.Delivered.Stream >= last || (info.NumPending == 0 && idle > 0))) {
			return nil
		}
		if idle > 5*ackWait {
			return fmt.Errorf("another process is subscribed as %s, and is still busy with its next alert", s.name)
		}
		msg, err := s.next(ctx)
		if idle += fetchWait; msg != nil {
			idle, err = 0, s.deliver(ctx, msg, handle)
		}
		if err != nil {
			return err
		}
	}
}

// Follow hands over alerts as they come, until ctx ends or the journal is
// closed. An alert for which handle fails is tried again, with backoff, for as
// long as it takes; the failure is logged, and shown by Subscribers.
func (s *Subscription) Follow(ctx context.Context, handle Handler) error {
	ctx, stop := context.WithCancel(ctx)
	defer context.AfterFunc(s.store.Context(), stop)()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()
	tasks.Go(func() { standBy(ctx, s.store) })
	for ctx.Err() == nil {
		msg, err := s.next(ctx)
		if msg != nil {
			err = s.deliver(ctx, msg, s.persistent(msg, handle))
		}
		if err != nil && journal.Pause(ctx, fetchWait) == nil {
			if err := s.attach(ctx); err != nil && ctx.Err() == nil {
				s.store.Logger.Warn("A subscriber cannot reach its alerts, and will try again.", "subscriber", s.name, "error", err)
			}
		}
	}
	return context.Cause(s.store.Context())
}

// next returns the next alert's message, or nil if none comes for a while.
func (s *Subscription) next(ctx context.Context) (jetstream.Msg, error) {
	wait, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	msg, err := s.consumer.Next(jetstream.FetchContext(wait))
	if msg == nil && (wait.Err() != nil || errors.Is(err, nats.ErrTimeout) || errors.Is(err, jetstream.ErrConsumerLeadershipChanged)) {
		return nil, context.Cause(ctx)
	}
	return msg, err
}

func (s *Subscription) deliver(ctx context.Context, msg jetstream.Msg, handle Handler) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	a, err := decode(msg.Data(), meta.Sequence.Stream)
	if since := s.config.OptStartTime; err != nil {
		s.store.Logger.Warn("A message was skipped.", "subscriber", s.name, "error", err)
	} else if since == nil || !a.At.Before(*since) {
		if err := holding(msg, func() error { return handle(ctx, a) }); err != nil {
			_ = msg.Nak() // it only spares the next taker ackWait
			_ = s.store.Conn.FlushTimeout(fetchWait)
			return err
		}
	}
	// What was handled is acknowledged even if ctx has ended meanwhile.
	ackCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*ackWait)
	defer cancel()
	return s.store.Retry(ackCtx, msg.DoubleAck)
}

// holding keeps a message from being given out again while work runs.
func holding(msg jetstream.Msg, work func() error) error {
	ctx, stop := context.WithCancel(context.Background())
	var keeper sync.WaitGroup
	defer keeper.Wait()
	defer stop()
	keeper.Go(func() {
		for journal.Pause(ctx, ackWait/4) == nil {
			_ = msg.InProgress() // at worst the alert is delivered twice
		}
	})
	return work()
}
