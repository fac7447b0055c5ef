package journal

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// liveLogs keeps the open Writers up to date. The server repeats each stored
// message on a core subject, which is quick but may drop some. So a Writer also
// reads its log after a gap, after a reconnect, and from time to time when quiet.
type liveLogs struct {
	store    *Store
	messages chan *nats.Msg
	wake     chan struct{}

	mu   sync.Mutex
	logs map[string]*liveLog // by live subject
}

type liveLog struct {
	writer interface {
		deliver(*nats.Msg) bool
		Sync(context.Context) error
	}
	subscription *nats.Subscription
	users        int
	heard        time.Time // of a message or a check
	nextCheck    time.Time
	maxQuiet     time.Duration
	checking     bool
}

const (
	liveBuffer  = 16384
	pollEvery   = 250 * time.Millisecond
	firstCheck  = time.Second
	maxQuiet    = 15 * time.Second
	maxCheckers = 8
)

func (l *liveLogs) init(s *Store) {
	l.store, l.logs = s, map[string]*liveLog{}
	l.messages, l.wake = make(chan *nats.Msg, liveBuffer), make(chan struct{}, 1)
}

// openWriter returns the process's Writer of a subject. It knows nothing of what
// is already stored until Sync, or until its first commit conflicts.
func openWriter[S replay.State](s *Store, subject, name string, quiet time.Duration, empty S) (*Writer[S], error) {
	l := &s.live
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, ErrClosed
	}
	log := l.logs[liveSubject(subject)]
	if log == nil {
		subscription, err := s.Conn.ChanSubscribe(liveSubject(subject), l.messages)
		if err != nil {
			return nil, err
		}
		log = &liveLog{subscription: subscription, maxQuiet: quiet, writer: &Writer[S]{
			store: s, subject: subject, log: replay.Log[S]{Name: name, State: empty},
			sent: map[string]*schemas.Commit{}, watchers: map[*watcher[S]]struct{}{},
		}}
		log.hear(time.Now())
		l.logs[subscription.Subject] = log
	}
	log.users++
	return log.writer.(*Writer[S]), nil
}

// Release ends one use of the Writer. Call it once for each time the Writer was opened.
func (w *Writer[S]) Release() {
	l := &w.store.live
	l.mu.Lock()
	defer l.mu.Unlock()
	log := l.logs[liveSubject(w.subject)]
	if log.users--; log.users == 0 {
		delete(l.logs, log.subscription.Subject)
		_ = log.subscription.Unsubscribe() // fails only once the connection is closed
	}
}

func (log *liveLog) hear(now time.Time) {
	log.heard, log.nextCheck = now, now.Add(min(firstCheck, log.maxQuiet))
}

func (l *liveLogs) dispatch() {
	for {
		select {
		case <-l.store.ctx.Done():
			return
		case msg := <-l.messages:
			l.mu.Lock()
			log := l.logs[msg.Subject]
			if log != nil && !log.nextCheck.IsZero() {
				log.hear(time.Now())
			}
			l.mu.Unlock()
			if log != nil && !log.writer.deliver(msg) {
				l.mu.Lock()
				log.nextCheck = time.Time{}
				l.mu.Unlock()
				l.pollNow()
			}
		}
	}
}

func (l *liveLogs) checkAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, log := range l.logs {
		log.nextCheck = time.Time{}
	}
	l.pollNow()
}

func (l *liveLogs) pollNow() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *liveLogs) poll() {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	checkers := make(chan struct{}, maxCheckers)
	for {
		select {
		case <-l.store.ctx.Done():
			return
		case <-ticker.C:
		case <-l.wake:
		}
		for _, log := range l.due(time.Now()) {
			checkers <- struct{}{}
			l.store.tasks.Go(func() {
				err := log.writer.Sync(l.store.ctx)
				<-checkers
				l.mu.Lock()
				defer l.mu.Unlock()
				if log.checking = false; err != nil { // whoever uses the log will meet the error
					log.hear(time.Now())
				}
			})
		}
	}
}

func (l *liveLogs) due(now time.Time) (due []*liveLog) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, log := range l.logs {
		if !log.checking && !now.Before(log.nextCheck) {
			log.checking, log.nextCheck = true, now.Add(min(max(now.Sub(log.heard), firstCheck), log.maxQuiet))
			due = append(due, log)
		}
	}
	return due
}
