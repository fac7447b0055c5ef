package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/schemas"
)

// Message is one stored message.
type Message struct {
	Subject string
	Header  nats.Header
	Data    []byte
	Commit  *schemas.Commit // in place of Data, from FollowTrees only; it must not be changed
	Seq     uint64
	Pending uint64 // matching messages that stood after it when it was sent
}

// Read yields, in order, the messages that match filter and stand after a
// sequence number, up to the last one at the time of the call, or until yield
// returns false.
func (s *Store) Read(ctx context.Context, stream, filter string, after uint64, yield func(Message) bool) error {
	last, err := s.last(ctx, stream, filter)
	if err != nil || last.Seq <= after {
		return err
	}
	select {
	case s.readers <- struct{}{}:
		defer func() {
			s.lastRead.Store(new(time.Now()))
			<-s.readers
		}()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	var start []Message
	if isLog(stream, filter) && s.Confined == "" {
		if start, err = s.readSparse(ctx, after, last); err != nil {
			return err
		}
		// On a cluster, to make and delete a consumer is two writes to the log that
		// all servers share, and waits for its leader. Most reads are short, and need neither.
		if start == nil && s.Replicas > 1 {
			start = s.page(ctx, filter, after)
		}
	}
	for _, m := range start {
		if after = m.Seq; !yield(m) || m.Seq >= last.Seq {
			return nil
		}
	}
	// This waits for a replica that does not have the last message yet.
	q := Query{Stream: stream, Filters: []string{filter}, After: after}
	return s.consume(ctx, q, requestTimeout, func(m Message) bool {
		// Where messages replace each other, one may have moved past last meanwhile.
		return yield(m) && (m.Seq < last.Seq || (stream != Stream && m.Pending > 0))
	})
}

// Busy reports whether a read is in progress, or one has ended within the given time.
func (s *Store) Busy(within time.Duration) bool {
	last := s.lastRead.Load()
	return len(s.readers) > 0 || (last != nil && time.Since(*last) < within)
}

// Query selects messages to follow.
type Query struct {
	Stream  string
	Filters []string
	After   uint64
}

// Follow yields matching messages in order, as they come, until yield returns
// false or ctx ends. It fails only if the server stays away past the time-out.
func (s *Store) Follow(ctx context.Context, q Query, yield func(Message) bool) error {
	return s.consume(ctx, q, 0, yield)
}

// consume reads through a short-lived consumer, and makes a new one from the
// last message after any gap or silence. patience bounds the wait for a message.
func (s *Store) consume(ctx context.Context, q Query, patience time.Duration, yield func(Message) bool) error {
	began := time.Now()
	for tries := 1; ; tries++ {
		var consumer jetstream.Consumer
		err := s.Retry(ctx, func(ctx context.Context) (err error) {
			consumer, err = s.JS.CreateConsumer(ctx, q.Stream, consumerConfig(q))
			return err
		})
		if err != nil {
			return err
		}
		from := q.After
		err = drain(ctx, consumer, patience, func(m Message) bool {
			q.After = m.Seq
			return yield(m)
		})
		// No reply is awaited: the server also deletes an idle consumer by itself.
		_ = s.Conn.Publish("$JS.API.CONSUMER.DELETE."+q.Stream+"."+consumer.CachedInfo().Name, nil)
		if err == nil {
			return nil
		}
		if q.After > from || patience == 0 {
			began, tries = time.Now(), 1
		}
		if err := s.backOff(ctx, began, tries, err); err != nil {
			return err
		}
	}
}

func consumerConfig(q Query) jetstream.ConsumerConfig {
	c := jetstream.ConsumerConfig{
		Name: "reins-" + rand.Text(), AckPolicy: jetstream.AckNonePolicy,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: q.After + 1,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 10 * time.Second,
	}
	if len(q.Filters) == 1 { // this form puts the filter in the request's subject, where permissions see it
		c.FilterSubject = q.Filters[0]
	} else {
		c.FilterSubjects = q.Filters
	}
	return c
}

// The server drops a client that lets more than 64 MB pile up.
const pullMessages, pullBytes = 1024, 8 << 20

func drain(ctx context.Context, consumer jetstream.Consumer, patience time.Duration, yield func(Message) bool) error {
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(pullMessages, pullBytes),
		jetstream.PullExpiry(4*time.Second), jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	silence := time.AfterFunc(time.Hour, messages.Stop)
	defer silence.Stop()
	for delivered := uint64(1); ; delivered++ {
		if patience > 0 {
			silence.Reset(patience)
		}
		msg, err := messages.Next()
		if silence.Stop(); err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != delivered {
			return errors.New("a delivery was lost")
		}
		if !yield(Message{msg.Subject(), msg.Headers(), msg.Data(), nil, meta.Sequence.Stream, meta.NumPending}) {
			return nil
		}
	}
}
