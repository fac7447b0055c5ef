package journal

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// outgoing is an encoded commit on its way to its log.
type outgoing struct {
	subject   string
	data      []byte
	after     uint64 // the sequence number at which the log must end
	unguarded bool   // unless this is set
	base      uint64 // of the log's latest base commit, if any
	isBase    bool
}

// baseHeader tells a reader of a log's last message where to start: at a
// sequence number, or with thisBase at that very message.
const baseHeader, thisBase = "Reins-Base", "this"

// fill makes msg the commit's message. It reuses what msg has of an earlier one.
func (o *outgoing) fill(msg *nats.Msg) *nats.Msg {
	if msg.Subject, msg.Data = o.subject, o.data; o.unguarded {
		return msg
	}
	if msg.Header == nil {
		msg.Header = nats.Header{jetstream.ExpectedLastSubjSeqHeader: {""}}
	}
	msg.Header[jetstream.ExpectedLastSubjSeqHeader][0] = strconv.FormatUint(o.after, 10)
	switch {
	case o.isBase:
		msg.Header.Set(baseHeader, thisBase)
	case o.base != 0:
		msg.Header.Set(baseHeader, strconv.FormatUint(o.base, 10))
	default:
		msg.Header.Del(baseHeader)
	}
	return msg
}

// append stores a commit. One that is likely to conflict must go alone, because
// a conflict fails its whole batch.
func (s *Store) append(o outgoing, alone bool) (uint64, error) {
	if s.Intercept != nil {
		return s.Intercept(o.subject, func() (uint64, error) { return s.appender.append(o, alone) })
	}
	return s.appender.append(o, alone)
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
	outgoing
	seq  uint64
	err  error
	done sync.WaitGroup
	next *queuedCommit // whose caller this one's wakes
}

const (
	minBatch      = 8
	maxBatchBytes = 4 << 20
	// The batcher waits for the writers that it has just released, who are likely
	// to come straight back, for as long as some do, up to maxLingers times linger.
	linger, maxLingers = time.Millisecond, 4
	// It waits for no more than ampleBatch, so that the server stores those while the rest get ready.
	ampleBatch = 256
)

func (a *appender) append(o outgoing, alone bool) (uint64, error) {
	if alone || o.unguarded || a.store.Replicas > 1 {
		return a.sendAlone(&o)
	}
	a.mu.Lock()
	if !a.batching && a.alone < minBatch {
		a.alone++
		a.mu.Unlock()
		seq, err := a.sendAlone(&o)
		a.mu.Lock()
		a.alone--
		a.mu.Unlock()
		return seq, err
	}
	q := &queuedCommit{outgoing: o}
	q.done.Add(1)
	if a.queue = append(a.queue, q); len(a.queue) == a.wanted {
		close(a.filled)
	}
	if !a.batching {
		a.batching = true
		go a.run() // ends with the queue, and every commit in it has a caller who waits
	}
	a.mu.Unlock()
	if q.done.Wait(); q.next != nil {
		q.next.done.Done()
	}
	return q.seq, q.err
}

func (a *appender) sendAlone(o *outgoing) (uint64, error) {
	ctx, cancel := context.WithTimeout(a.store.link.Load().ctx, min(a.store.Timeout, requestTimeout))
	defer cancel()
	seq, err := a.store.Publish(ctx, o.fill(&nats.Msg{}))
	return seq, cutOff(a.store.ctx, err)
}

func (a *appender) run() {
	for released := minBatch; ; {
		a.mu.Lock()
		expected := min(len(a.queue)+released, ampleBatch)
		a.mu.Unlock()
		// The server takes a while to open a batch, so the first commits go ahead.
		commits, open := a.gather(nil, minBatch), a.store.newBatch()
		for coming := len(commits) >= minBatch; coming && len(commits) < expected; {
			stage(open, commits)
			next := min(len(commits)+max(expected/3, minBatch), expected)
			commits = a.gather(commits, next)
			coming = len(commits) >= next
		}
		a.send(open, commits)
		if released = len(commits); released < minBatch && a.stop() {
			return
		}
	}
}

// stop ends batching unless a batch is waiting, and sends what there is.
func (a *appender) stop() bool {
	a.mu.Lock()
	rest := a.queue
	if len(rest) >= minBatch {
		a.mu.Unlock()
		return false
	}
	a.queue, a.batching = nil, false
	a.mu.Unlock()
	a.send(nil, rest)
	return true
}

// gather waits briefly until the queue can bring commits up to a number, and
// moves to them as many as a batch holds.
func (a *appender) gather(commits []*queuedCommit, number int) []*queuedCommit {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.wanted, a.filled = number-len(commits), make(chan struct{})
	for i, before := 0, -1; i < maxLingers && before < len(a.queue) && len(a.queue) < a.wanted; i++ {
		before = len(a.queue)
		a.mu.Unlock()
		select {
		case <-a.filled:
		case <-time.After(linger):
		}
		a.mu.Lock()
	}
	size := 0
	for _, q := range commits {
		size += len(q.data)
	}
	n := 0
	for ; n < len(a.queue) && len(commits)+n < MaxBatch && size < maxBatchBytes; n++ {
		size += len(a.queue[n].data)
	}
	commits = append(commits, a.queue[:n]...)
	a.queue, a.wanted = slices.Delete(a.queue, 0, n), 0
	return commits
}

// stage sends those of the commits that the batch lacks, but for the last.
func stage(b *atomicBatch, commits []*queuedCommit) {
	var msg nats.Msg
	for b.err == nil && b.size < len(commits)-1 {
		b.add(commits[b.size].fill(&msg))
	}
}

// send stores the commits and releases their callers. b holds the first of them, or none.
func (a *appender) send(b *atomicBatch, commits []*queuedCommit) {
	if len(commits) < minBatch {
		var sends sync.WaitGroup
		for _, q := range commits {
			sends.Go(func() {
				q.seq, q.err = a.sendAlone(&q.outgoing)
				q.done.Done()
			})
		}
		sends.Wait()
		return
	}
	ctx, cancel := context.WithTimeout(a.store.link.Load().ctx, min(a.store.Timeout, 2*requestTimeout))
	defer cancel()
	stage(b, commits)
	last, err := b.commit(ctx, commits[len(commits)-1].fill(&nats.Msg{}))
	if err != nil && !passing(err) && ctx.Err() == nil {
		// The server does not say which commit was at fault.
		a.send(a.store.newBatch(), commits[:len(commits)/2])
		a.send(a.store.newBatch(), commits[len(commits)/2:])
		return
	}
	err = cutOff(a.store.ctx, err)
	for i, q := range commits {
		q.seq, q.err = last-uint64(len(commits)-1-i), err
		if i > 0 {
			commits[i-1].next = q
		}
	}
	// Each caller wakes the next. Woken all at once, they would stand before the
	// server in the scheduler's queue, and the two would take turns, not overlap.
	commits[0].done.Done()
}
