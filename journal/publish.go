package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	fastjson "github.com/segmentio/encoding/json"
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
	if err := fastjson.Unmarshal(reply.Data, &ack); err != nil {
		return ack, fmt.Errorf("read the server's acknowledgement: %w", err)
	}
	return ack, nil
}

// MaxBatch is the most messages that the server takes in one atomic batch.
const MaxBatch = 1000

// PublishBatch stores all the messages or none, and returns the sequence number of the last.
func (s *Store) PublishBatch(ctx context.Context, msgs []*nats.Msg) (uint64, error) {
	if len(msgs) == 0 {
		return 0, errors.New("an atomic batch needs a message")
	}
	b := s.newBatch()
	for _, msg := range msgs[:len(msgs)-1] {
		b.add(msg)
	}
	return b.commit(ctx, msgs[len(msgs)-1])
}

// atomicBatch is a batch that is on its way to the server.
type atomicBatch struct {
	store     *Store
	id, place []string // values of headers
	part      nats.Msg // reused, as publishing copies it
	size      int      // messages sent
	err       error
}

func (s *Store) newBatch() *atomicBatch {
	return &atomicBatch{store: s, id: []string{rand.Text()[:10]}, place: []string{""}, part: nats.Msg{Header: nats.Header{}}}
}

func (b *atomicBatch) next(msg *nats.Msg) *nats.Msg {
	b.size++
	b.part.Subject, b.part.Data, b.place[0] = msg.Subject, msg.Data, strconv.Itoa(b.size)
	clear(b.part.Header)
	maps.Copy(b.part.Header, msg.Header)
	b.part.Header["Nats-Batch-Id"], b.part.Header["Nats-Batch-Sequence"] = b.id, b.place
	return &b.part
}

// add sends a message that is not the last. Its error is left for commit.
func (b *atomicBatch) add(msg *nats.Msg) {
	if b.err == nil {
		b.err = b.store.Conn.PublishMsg(b.next(msg))
	}
}

func (b *atomicBatch) commit(ctx context.Context, last *nats.Msg) (uint64, error) {
	if b.err != nil {
		return 0, b.err
	}
	b.next(last).Header["Nats-Batch-Commit"] = []string{"1"}
	return b.store.Publish(ctx, &b.part)
}
