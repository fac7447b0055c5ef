package alerts

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Each subject of the state keeps only its latest message.
const (
	headSubject    = statePrefix + "head"
	stormPrefix    = statePrefix + "storm."
	ceilingPrefix  = statePrefix + "ceiling."
	baselinePrefix = statePrefix + "baseline."
)

// head ends every batch, and guards it.
type head struct {
	Through   index.Positions `json:"through"`            // every cause up to here is dealt with
	Unguarded bool            `json:"unguarded,omitzero"` // that was said, and no guard consumer has been back
}

// state is a copy of the stream's state. It may be stale; then the next write fails, and it is read again.
type state struct {
	store   *journal.Store
	created time.Time // of the stream
	read    uint64
	stale   bool

	head    head
	headSeq uint64
	entries map[string][]byte
	held    map[string]time.Time // when each storm that holds alerts is due
}

func (s *state) refresh(ctx context.Context) error {
	stream, err := ensureStream(ctx, s.store)
	if err != nil {
		return err
	}
	if info := stream.CachedInfo(); s.entries == nil || info.State.LastSeq < s.read || info.State.Msgs == 0 || !info.Created.Equal(s.created) {
		*s = state{store: s.store, created: info.Created, entries: map[string][]byte{}, held: map[string]time.Time{}}
	}
	err = s.store.Read(ctx, Stream, statePrefix+">", s.read, func(m journal.Message) bool {
		s.take(m.Subject, m.Data, m.Seq)
		return true
	})
	s.stale = err != nil
	return err
}

func (s *state) take(subject string, data []byte, seq uint64) {
	if s.read = seq; subject == headSubject {
		s.head, s.headSeq = *parse[head](data), seq
		return
	}
	if s.entries[subject] = data; strings.HasPrefix(subject, stormPrefix) {
		delete(s.held, subject)
		if storm := parse[storm](data); storm.First != nil {
			s.held[subject] = storm.nextToken(storm.First.Kind)
		}
	}
}

// parse returns an entry of the state. One that is absent or does not parse starts afresh.
func parse[T any](data []byte) *T {
	v := new(T)
	if data == nil || schemas.Unmarshal(data, v) != nil {
		return new(T)
	}
	return v
}

// batch is alerts, and the changes of state that go with them.
type batch struct {
	state   *state
	now     time.Time
	head    head
	alerts  []schemas.Alert
	changed map[string]any // pointers to entries, by subject
}

// entry returns the state at a subject, for the caller to change.
func entry[T any](b *batch, subject string) *T {
	if b.changed[subject] == nil {
		b.changed[subject] = parse[T](b.state.entries[subject])
	}
	return b.changed[subject].(*T)
}

// full leaves room for all that one more commit of the journal can add.
func (b *batch) full() bool { return len(b.alerts)+len(b.changed) >= journal.MaxBatch/5 }

// add raises an alert, or holds it back if it is part of a storm.
func (b *batch) add(a schemas.Alert) {
	b.alerts = append(b.alerts, entry[storm](b, stormSubject(&a)).add(a, b.now)...)
}

// update stores the batch that fill makes. If another process came first, or the
// outcome is unknown, fill is called again on the newer state.
func (s *state) update(ctx context.Context, fill func(*batch)) error {
	for began, tries := time.Now(), 0; ; tries++ {
		err := s.store.Retry(ctx, func(once context.Context) error {
			if s.stale || s.entries == nil {
				if err := s.refresh(ctx); err != nil {
					return err
				}
			}
			b := &batch{state: s, now: s.store.Now(), head: s.head, changed: map[string]any{}}
			fill(b)
			err := s.write(once, b)
			s.stale = err != nil
			return err
		})
		if !errors.Is(err, journal.ErrConflict) || time.Since(began) > s.store.Timeout {
			return err
		}
		// The first conflict only says that the copy was old. Later ones are races.
		if err := journal.Pause(ctx, rand.N(1+time.Duration(min(tries, 10))*20*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (s *state) write(ctx context.Context, b *batch) error {
	msgs, err := b.messages()
	if err != nil || len(msgs) == 0 {
		return err
	}
	var last uint64
	if len(msgs) == 1 { // one sync, where a batch takes six
		last, err = s.store.Publish(ctx, msgs[0])
	} else {
		last, err = s.store.PublishBatch(ctx, msgs)
	}
	if err != nil {
		return err
	}
	for _, msg := range msgs[len(b.alerts):] {
		s.take(msg.Subject, msg.Data, last)
	}
	for _, a := range b.alerts {
		s.store.Logger.Debug("An alert was raised.", "id", a.ID, "kind", a.Kind, "message", a.Message)
	}
	return nil
}

// messages returns the alerts, the entries that differ, and the head; or nothing if all is as it was.
func (b *batch) messages() (msgs []*nats.Msg, err error) {
	for i := range b.alerts {
		data, err := schemas.Marshal(b.alerts[i])
		if err != nil {
			return nil, err
		}
		msgs = append(msgs, &nats.Msg{Subject: subjectOf(&b.alerts[i]), Data: data})
	}
	for subject, v := range b.changed {
		data, err := schemas.Marshal(v)
		if err != nil {
			return nil, err
		}
		if string(data) != string(b.state.entries[subject]) {
			msgs = append(msgs, &nats.Msg{Subject: subject, Data: data, Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}})
		}
	}
	if len(msgs) == 0 && b.head == b.state.head {
		return nil, nil
	}
	data, err := schemas.Marshal(b.head)
	guard := journal.Guarded(headSubject, data, b.state.headSeq)
	guard.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	return append(msgs, guard), err
}
