package journal

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// View calls read on the state, as far as it is known. It fails if the log is damaged.
func (w *Writer[S]) View(read func(S)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.log.Err == nil {
		read(w.log.State)
	}
	return w.log.Err
}

// Seq returns the sequence number of the last message taken in.
func (w *Writer[S]) Seq() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Seq
}

// Base returns the sequence number of the log's latest base commit, or zero.
func (w *Writer[S]) Base() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Base
}

type watcher[S replay.State] struct {
	ready func(S) bool
	fired chan struct{}
}

// When returns a channel that is closed once ready reports true, now or after a
// later commit, or once the log turns out to be damaged. Call stop when done with it.
func (w *Writer[S]) When(ready func(S) bool) (fired <-chan struct{}, stop func()) {
	watch := &watcher[S]{ready, make(chan struct{})}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watchers[watch] = struct{}{}
	w.notify(watch)
	return watch.fired, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.watchers, watch)
	}
}

func (w *Writer[S]) notify(watch *watcher[S]) {
	if w.log.Err != nil || watch.ready(w.log.State) {
		close(watch.fired)
		delete(w.watchers, watch)
	}
}

// Await returns once ready reports true, or ctx ends.
func (w *Writer[S]) Await(ctx context.Context, ready func(S) bool) error {
	fired, stop := w.When(ready)
	defer stop()
	select {
	case <-fired:
		return w.View(func(S) {})
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-w.store.ctx.Done():
		return ErrClosed
	}
}

// CatchUp is Sync, if the log has anything that the Writer has not.
func (w *Writer[S]) CatchUp(ctx context.Context) error {
	horizon := w.store.horizon.seq.Load()
	news, err := w.store.hasAfter(ctx, w.subject, max(w.Seq(), w.searched.Load()))
	if news {
		return w.Sync(ctx)
	}
	if err == nil {
		w.searched.Store(horizon)
	}
	return err
}

// Sync reads the log to its end.
func (w *Writer[S]) Sync(ctx context.Context) error { return w.syncFrom(ctx, 0) }

// syncFrom is Sync for a log that has a base commit at from, if that is not zero.
func (w *Writer[S]) syncFrom(ctx context.Context, from uint64) error {
	w.store.live.follow(w.subject)
	w.syncing.Lock()
	defer w.syncing.Unlock()
	after, horizon := w.Seq(), w.store.horizon.seq.Load()
	// Payloads that were there from the start are kept, for a replay. Later ones are fetched on demand.
	payloads := after == 0
	if from > after {
		after = from - 1
	}
	err := w.store.Read(ctx, Stream, w.subject, after, func(m Message) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.add(m, payloads)
		return true
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.log.Seq != after {
		w.notifyAll()
	}
	if err != nil {
		return err
	}
	w.searched.Store(horizon)
	return w.log.Err
}

// foldOwn takes in a commit that this Writer has stored, unless it has been taken in already.
func (w *Writer[S]) foldOwn(m Message, first bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if first {
		w.knock = "" // it is the creator
	}
	if w.add(m, false) {
		w.notifyAll()
	}
}

func (w *Writer[S]) add(m Message, payloads bool) bool {
	if m.Seq <= w.log.Seq {
		return false
	}
	for _, own := range w.sent {
		if own.Seq == 0 && own.Sum == schemas.SumOf(m.Data) {
			own.Seq = m.Seq
			w.log.AddCommit(own)
			return true
		}
	}
	w.log.Add(m.Data, m.Seq, payloads)
	return true
}

func (w *Writer[S]) notifyAll() {
	for watch := range w.watchers {
		w.notify(watch)
	}
}

// deliver takes in a message that the server repeated after storing it. It
// reports false if messages before it were missed.
func (w *Writer[S]) deliver(msg *nats.Msg) bool {
	seq, before := seqHeader(msg.Header, jetstream.SequenceHeader), seqHeader(msg.Header, jetstream.LastSequenceHeader)
	w.mu.Lock()
	defer w.mu.Unlock()
	if before == w.log.Seq && w.add(Message{Data: msg.Data, Seq: seq}, false) {
		w.notifyAll()
	}
	return seq <= w.log.Seq
}
