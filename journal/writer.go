package journal

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Writer is this process's one view of a log, and its way to append to it. It
// follows what other processes append. It is safe for concurrent use, and packs
// the events of concurrent callers into one commit.
//
// Functions passed to a Writer run under its lock: they must be quick, must not
// call the Writer, and must not keep parts of the state that may change.
type Writer[S replay.State] struct {
	store   *Store
	subject string
	live    *liveLog
	syncing sync.Mutex
	// searched is a sequence number up to which the stream has nothing that the Writer lacks.
	searched atomic.Uint64

	mu        sync.Mutex
	log       replay.Log[S] // holds only what is stored
	tx        Tx[S]         // the latest, kept to save making one
	queue     []*decision[S]
	flushing  bool
	knock     string            // where to knock before the next append, if a tree's creator may not know of this Writer
	sent      []*schemas.Commit // those not yet settled
	watchers  map[*watcher[S]]struct{}
	contended time.Time // when another process last came first
}

type decision[S replay.State] struct {
	decide func(*Tx[S]) error
	err    error
	done   sync.WaitGroup
}

// Tx is the commit that is being put together. Its State includes the events
// added so far, by this caller and by others.
type Tx[S replay.State] struct {
	State S
	Now   time.Time
	After uint64 // the sequence number of the commit before

	events []schemas.Event
	size   int
	base   bool
	err    error
}

// Add folds an event into the State and puts it in the commit.
func (tx *Tx[S]) Add(e schemas.Event) {
	if tx.err == nil {
		if err := tx.State.Apply(e, tx.Now); err != nil {
			tx.err = fmt.Errorf("%s: %w", schemas.TypeOf(e), err)
		}
	}
	tx.events, tx.size = append(tx.events, e), tx.size+schemas.EventSize(e)
}

// Rebase makes e the whole of the log: a commit of its own, before which
// everything may be deleted. It reports false, and does nothing, if others have
// events in this commit.
func (tx *Tx[S]) Rebase(e schemas.Event) bool {
	if tx.base = len(tx.events) == 0; tx.base {
		tx.events = append(tx.events, e)
	}
	return tx.base
}

// packedSize is the size at which a commit takes no further callers. One caller
// may add as much again.
const packedSize = 256 << 10

// Full reports whether further events should go into another commit.
func (tx *Tx[S]) Full() bool { return tx.base || tx.size >= packedSize }

// Commit calls decide on the latest known state, and returns once the events
// that it added are stored. If another process came first, decide is called
// again. If it returns an error, none of its events are stored.
//
// After ErrUnavailable the commit may yet be stored.
func (w *Writer[S]) Commit(decide func(*Tx[S]) error) error { return w.await(w.enqueue(decide)) }

// Defer is Commit for a caller who is about to make another: the two then share
// one write. The caller must call wait, which returns what Commit would.
func (w *Writer[S]) Defer(decide func(*Tx[S]) error) (wait func() error) {
	d := w.enqueue(decide)
	return func() error { return w.await(d) }
}

func (w *Writer[S]) enqueue(decide func(*Tx[S]) error) *decision[S] {
	d := &decision[S]{decide: decide}
	d.done.Add(1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, d)
	return d
}

func (w *Writer[S]) await(d *decision[S]) error {
	w.mu.Lock()
	lead := !w.flushing && len(w.queue) > 0
	w.flushing = w.flushing || lead
	w.mu.Unlock()
	if lead && w.flush() {
		go func() { // ends with the queue, and every decision in it has a caller who waits
			for more := true; more; {
				more = w.flush()
			}
		}()
	}
	d.done.Wait()
	return d.err
}

// flush stores one commit, and reports whether more callers wait.
func (w *Writer[S]) flush() (more bool) {
	var (
		taken int
		err   error
		took  time.Duration
	)
	for began := time.Now(); ; {
		var c *schemas.Commit
		var msg outgoing
		if taken, c, msg, err = w.draft(); err != nil || c == nil {
			break
		}
		sent := time.Now()
		if err = w.send(c, msg, began); !errors.Is(err, ErrConflict) {
			took = time.Since(sent)
			break
		}
		began = time.Now() // the log moves, so the server is there
	}
	w.mu.Lock()
	for _, d := range w.queue[:taken] {
		if err != nil {
			d.err = fmt.Errorf("write the log of %s: %w", w.log.Name, err)
		}
		d.done.Done()
	}
	w.queue = slices.Delete(w.queue, 0, taken) // which clears them: a decision holds its payloads
	if took > 0 && w.isContended() {
		// Among processes the recent winner yields. Backing off the losers starves them.
		w.mu.Unlock()
		time.Sleep(rand.N(min(4*took, maxYield)))
		w.mu.Lock()
	}
	defer w.mu.Unlock()
	w.flushing = len(w.queue) > 0
	return w.flushing
}

const (
	maxYield      = 10 * time.Millisecond
	contentionAge = 250 * time.Millisecond
)

func (w *Writer[S]) isContended() bool { return time.Since(w.contended) < contentionAge }

// draft lets the waiting callers decide, and returns how many did and the commit, if any.
func (w *Writer[S]) draft() (taken int, c *schemas.Commit, msg outgoing, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.log.Err != nil {
		return len(w.queue), nil, msg, w.log.Err
	}
	tx := &w.tx
	*tx = Tx[S]{State: w.log.State, Now: w.now(), After: w.log.Seq}
	draft := tx.State.Draft()
	draft.Open()
	defer draft.Close()
	for ; taken < len(w.queue) && !tx.Full(); taken++ {
		d, before, mark := w.queue[taken], *tx, draft.Mark()
		if d.err = errors.Join(d.decide(tx), tx.err); d.err != nil {
			draft.Undo(mark)
			*tx = before
		}
	}
	if len(tx.events) == 0 {
		return taken, nil, msg, nil
	}
	c = &schemas.Commit{Header: schemas.Header{Index: w.log.Chain.Index + 1, Base: tx.base, At: tx.Now}, Events: tx.events}
	data, err := w.encode(c)
	return taken, c, outgoing{subject: w.subject, data: data, after: w.log.Seq, base: w.log.Base, isBase: c.Base}, err
}

func (w *Writer[S]) now() time.Time {
	if now := w.store.Now(); now.After(w.log.Chain.At) {
		return now
	}
	return w.log.Chain.At
}

// Nonce returns a short random token.
func Nonce() string {
	return base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint64(nil, rand.Uint64()))
}

func (w *Writer[S]) encode(c *schemas.Commit) ([]byte, error) {
	c.Nonce = Nonce()
	data, err := c.Encode(w.log.Chain)
	if err == nil && len(data) > maxMessage {
		err = fmt.Errorf("a commit of %d bytes is above the limit of %d", len(data), maxMessage)
	}
	if err == nil {
		w.sent = append(w.sent, c)
	}
	return data, err
}

// send stores a guarded commit. A time-out says nothing of whether it was
// stored, so the same bytes are sent until the log shows it, or shows another
// commit in its place: then send returns ErrConflict.
func (w *Writer[S]) send(c *schemas.Commit, msg outgoing, began time.Time) error {
	w.mu.Lock()
	expected, alone := msg.after, w.isContended()
	w.mu.Unlock()
	defer w.forget(c)
	if expected != 0 {
		w.knockOnce()
	}
	for tries := 1; ; tries++ {
		seq, err := w.store.append(msg, alone || tries > 1)
		if err == nil {
			w.foldOwn(Message{Data: msg.data, Seq: seq}, expected == 0)
			now := time.Now()
			w.store.recent.add(w.subject, c, now)
			w.live.hear(now)
			return nil
		}
		if errors.Is(err, ErrConflict) {
			if err := w.catchUp(expected); err != nil {
				return err
			}
		} else if !passing(err) && w.store.ctx.Err() == nil {
			return err
		}
		w.mu.Lock()
		stored, moved := c.Seq != 0, w.log.Seq != expected
		if moved && !stored && expected != 0 {
			w.contended = time.Now()
		}
		w.mu.Unlock()
		switch {
		case stored:
			return nil
		case moved:
			return ErrConflict
		}
		conflict := errors.Is(err, ErrConflict)
		if err = w.store.backOff(w.store.ctx, began, tries, err); errors.Is(err, ErrUnavailable) && conflict {
			// The server answers, and knows of another end of the log than it will show.
			return &replay.DamageError{Log: w.log.Name, Seq: expected, Err: errLastUnreadable}
		} else if err != nil {
			return err
		}
	}
}

// knockOnce tells the tree's creator to listen, as it no longer has the tree to itself.
func (w *Writer[S]) knockOnce() {
	w.mu.Lock()
	subject := w.knock
	w.knock = ""
	w.mu.Unlock()
	if subject != "" {
		_ = w.store.Conn.Publish(subject, nil) // the creator's own checks make up for a lost knock
	}
}

func (w *Writer[S]) forget(c *schemas.Commit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent = slices.DeleteFunc(w.sent, func(sent *schemas.Commit) bool { return sent == c })
}

// livePatience is how long a writer that lost a race waits to be sent the winner's commit.
const livePatience = 20 * time.Millisecond

func (w *Writer[S]) catchUp(past uint64) error {
	if w.store.live.follow(w.subject) && past != 0 {
		moved, stop := w.When(func(S) bool { return w.log.Seq > past })
		defer stop()
		select {
		case <-moved:
			return nil
		case <-time.After(livePatience):
		}
	}
	return w.Sync(w.store.ctx)
}

// Signal appends events whatever the log has come to, so that it cannot lose a
// race, and returns once the state has taken them in. It may store them twice. The
// events must be ones that the fold ignores when they are late or repeated.
func (w *Writer[S]) Signal(ctx context.Context, events ...schemas.Event) error {
	w.mu.Lock()
	c := &schemas.Commit{Header: schemas.Header{At: w.now()}, Events: events}
	data, err := w.encode(c)
	msg := outgoing{subject: w.subject, data: data, after: w.log.Seq}
	w.mu.Unlock()
	if err != nil {
		return err
	}
	defer w.forget(c)
	w.store.live.follow(w.subject)
	w.knockOnce()
	var seq uint64
	err = w.store.Retry(ctx, func(context.Context) (err error) {
		// A guard that holds names the message before, which may be far back: see readSparse.
		if seq, err = w.store.append(msg, true); errors.Is(err, ErrConflict) {
			msg.unguarded = true
			seq, err = w.store.append(msg, true)
		}
		return err
	})
	for began, tries := time.Now(), 1; err == nil && w.Seq() < seq; tries++ {
		if err = w.catchUp(seq - 1); err == nil && w.Seq() < seq {
			err = w.store.backOff(ctx, began, tries, errors.New("the signal is stored, but cannot be read back"))
		}
	}
	return err
}
