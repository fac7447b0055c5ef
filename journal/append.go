package journal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrConflict means that a subject had moved past the sequence number that a write expected.
var ErrConflict = errors.New("another write came first")

// Guarded returns a message that is stored only if the subject's last message is at seq.
func Guarded(subject string, data []byte, seq uint64) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: data, Header: nats.Header{
		jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(seq, 10)},
	}}
}

// Publish sends one message, once, and returns its sequence number.
func (s *Store) Publish(ctx context.Context, msg *nats.Msg) (uint64, error) {
	ack, err := s.request(ctx, msg)
	if err != nil || ack.Error == nil {
		return ack.Seq, err
	}
	switch ack.Error.ErrorCode {
	case codeWrongSequence, codeWriteInFlight:
		return 0, ErrConflict
	case codeAccountResources, codeNoResources, codeStoreFailed:
		return 0, fmt.Errorf("%w: %s", ErrFull, ack.Error.Description)
	default:
		return 0, ack.Error
	}
}

type acknowledgement struct {
	Seq   uint64              `json:"seq"`
	Error *jetstream.APIError `json:"error"`
}

func (s *Store) request(ctx context.Context, msg *nats.Msg) (ack acknowledgement, err error) {
	reply, err := s.Conn.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return ack, err
	}
	if err := json.Unmarshal(reply.Data, &ack); err != nil {
		return ack, fmt.Errorf("read the server's acknowledgement: %w", err)
	}
	return ack, nil
}

// MaxBatch is the most messages that the server takes in one atomic batch.
const MaxBatch = 1000

// PublishBatch stores all the messages or none, and returns the sequence number of the last.
func (s *Store) PublishBatch(ctx context.Context, msgs []*nats.Msg) (uint64, error) {
	id := []string{rand.Text()[:10]}
	part := &nats.Msg{Header: nats.Header{}} // publishing copies it
	for i, msg := range msgs {
		part.Subject, part.Data = msg.Subject, msg.Data
		clear(part.Header)
		maps.Copy(part.Header, msg.Header)
		part.Header["Nats-Batch-Id"], part.Header["Nats-Batch-Sequence"] = id, []string{strconv.Itoa(i + 1)}
		if i == len(msgs)-1 {
			part.Header["Nats-Batch-Commit"] = []string{"1"}
			return s.Publish(ctx, part)
		}
		if err := s.Conn.PublishMsg(part); err != nil {
			return 0, err
		}
	}
	return 0, errors.New("an atomic batch needs a message")
}

// appender groups the commits of different logs. One replica syncs once per
// message, but about six times for an atomic batch of any size, so batches pay
// once enough commits wait. A cluster groups its own syncs.
type appender struct {
	store *Store

	mu       sync.Mutex
	alone    int // commits in flight outside a batch
	batching bool
	queue    []*queuedCommit
	wanted   int           // the length of queue that ends the batcher's wait
	filled   chan struct{} // closed when queue reaches it
}

type queuedCommit struct {
	msg  *nats.Msg
	seq  uint64
	err  error
	done chan struct{}
}

const (
	minBatch      = 8
	maxBatchBytes = 4 << 20
	// The batcher waits for the writers that it has just released, who are likely
	// to come straight back, for as long as some do, up to maxLingers times linger.
	linger, maxLingers = time.Millisecond, 4
)

// append stores msg. One that is likely to conflict must go alone, because a
// conflict fails its whole batch.
func (a *appender) append(msg *nats.Msg, alone bool) (uint64, error) {
	if alone || a.store.Replicas > 1 {
		return a.sendAlone(msg)
	}
	a.mu.Lock()
	if !a.batching && a.alone < minBatch {
		a.alone++
		a.mu.Unlock()
		seq, err := a.sendAlone(msg)
		a.mu.Lock()
		a.alone--
		a.mu.Unlock()
		return seq, err
	}
	q := &queuedCommit{msg: msg, done: make(chan struct{})}
	if a.queue = append(a.queue, q); len(a.queue) == a.wanted {
		close(a.filled)
	}
	if !a.batching {
		a.batching = true
		go a.run() // ends with the queue, and every commit in it has a caller who waits
	}
	a.mu.Unlock()
	<-q.done
	return q.seq, q.err
}

func (a *appender) sendAlone(msg *nats.Msg) (uint64, error) {
	ctx, cancel := context.WithTimeout(a.store.link.Load().ctx, min(a.store.Timeout, requestTimeout))
	defer cancel()
	return a.store.Publish(ctx, msg)
}

func (a *appender) run() {
	for released := minBatch; ; {
		batch := a.gather(released)
		a.send(batch)
		if released = len(batch); released < minBatch {
			a.mu.Lock()
			done := len(a.queue) < minBatch
			if done {
				batch, a.queue, a.batching = a.queue, nil, false
			}
			a.mu.Unlock()
			if done {
				a.send(batch)
				return
			}
		}
	}
}

// gather waits briefly for more commits to join the queue, and takes a batch from it.
func (a *appender) gather(more int) []*queuedCommit {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.wanted, a.filled = len(a.queue)+more, make(chan struct{})
	for i, before := 0, -1; i < maxLingers && before < len(a.queue) && len(a.queue) < a.wanted; i++ {
		before = len(a.queue)
		a.mu.Unlock()
		select {
		case <-a.filled:
		case <-time.After(linger):
		}
		a.mu.Lock()
	}
	n, size := 0, 0
	for ; n < min(len(a.queue), MaxBatch) && size < maxBatchBytes; n++ {
		size += len(a.queue[n].msg.Data)
	}
	batch := a.queue[:n:n]
	a.queue, a.wanted = append([]*queuedCommit(nil), a.queue[n:]...), 0
	return batch
}

func (a *appender) send(batch []*queuedCommit) {
	if len(batch) < minBatch {
		var sends sync.WaitGroup
		for _, q := range batch {
			sends.Go(func() {
				q.seq, q.err = a.sendAlone(q.msg)
				close(q.done)
			})
		}
		sends.Wait()
		return
	}
	msgs := make([]*nats.Msg, len(batch))
	for i, q := range batch {
		msgs[i] = q.msg
	}
	ctx, cancel := context.WithTimeout(a.store.link.Load().ctx, min(a.store.Timeout, 2*requestTimeout))
	defer cancel()
	last, err := a.store.PublishBatch(ctx, msgs)
	if err != nil && !passing(err) && ctx.Err() == nil {
		// The server does not say which commit was at fault.
		a.send(batch[:len(batch)/2])
		a.send(batch[len(batch)/2:])
		return
	}
	for i, q := range batch {
		q.seq, q.err = last-uint64(len(batch)-1-i), err
		close(q.done)
	}
}
