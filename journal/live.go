package journal

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/replay"
)

// liveLogs keeps the open Writers up to date. The server repeats each stored
// message on a core subject, which is quick but may drop some. So a Writer also
// reads its log after a gap, after a reconnect, and from time to time when quiet.
//
// Most trees have one writer all their life, and to be sent its own commits back
// would cost it a tenth of its time. So the Writer that creates a tree listens
// only for a knock, which any other sends before it appends.
type liveLogs struct {
	store    *Store
	messages chan *nats.Msg
	wake     chan struct{}

	mu         sync.Mutex
	logs       map[string]*liveLog // by subject
	subscribed map[*nats.Subscription]*liveLog
}

type liveLog struct {
	writer interface {
		deliver(*nats.Msg) bool
		CatchUp(context.Context) error
	}
	subject      string
	subscription *nats.Subscription
	alone        bool // it listens for a knock, and not for messages
	users        int
	heard        atomic.Int64 // when it was last known to be up to date; see hear
	checked      time.Time
	stale        bool // it is known to lag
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
	l.store, l.logs, l.subscribed = s, map[string]*liveLog{}, map[*nats.Subscription]*liveLog{}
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
	log := l.logs[subject]
	if log == nil {
		w := &Writer[S]{
			store: s, subject: subject, log: replay.Log[S]{Name: name, State: empty},
			watchers: map[*watcher[S]]struct{}{},
		}
		log = &liveLog{writer: w, subject: subject, maxQuiet: quiet}
		w.live = log
		listenOn := liveSubject(subject)
		if key, isTree := ParseTreeSubject(subject); isTree {
			w.knock = key.knockSubject()
			listenOn, log.alone = w.knock, true
		}
		if err := l.subscribe(log, listenOn); err != nil {
			return nil, err
		}
		log.hear(time.Now())
		l.logs[subject] = log
	}
	log.users++
	return log.writer.(*Writer[S]), nil
}

// subscribe replaces a log's subscription.
func (l *liveLogs) subscribe(log *liveLog, subject string) error {
	subscription, err := l.store.Conn.ChanSubscribe(subject, l.messages)
	if err == nil {
		l.unsubscribe(log)
		log.subscription, l.subscribed[subscription] = subscription, log
	}
	return err
}

func (l *liveLogs) unsubscribe(log *liveLog) {
	if log.subscription != nil {
		delete(l.subscribed, log.subscription)
		_ = log.subscription.Unsubscribe() // fails only once the connection is closed
	}
}

// follow has a log sent its messages from now on. Read the log after this, for those before.
// It reports whether the log was being sent them already.
func (l *liveLogs) follow(subject string) (already bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	log := l.logs[subject]
	if log == nil || !log.alone {
		return true
	}
	log.alone = l.subscribe(log, liveSubject(subject)) != nil // a closed connection fails the read too
	return false
}

// Release ends one use of the Writer. Call it once for each time the Writer was opened.
func (w *Writer[S]) Release() {
	l := &w.store.live
	l.mu.Lock()
	defer l.mu.Unlock()
	log := l.logs[w.subject]
	if log.users--; log.users == 0 {
		delete(l.logs, w.subject)
		l.unsubscribe(log)
	}
}

// processStart lets a time be kept as a number and stay monotonic.
var processStart = time.Now()

// hear puts off the next check of a log that is known to be up to date.
func (log *liveLog) hear(now time.Time) { log.heard.Store(int64(now.Sub(processStart))) }

// due reports whether to check the log. The longer it has been quiet, the less often that is.
func (log *liveLog) due(now time.Time) bool {
	heard := processStart.Add(time.Duration(log.heard.Load()))
	quiet := max(log.checked.Sub(heard), 0)
	return log.stale || now.Sub(heard)-quiet >= min(max(quiet, firstCheck), log.maxQuiet)
}

func (l *liveLogs) dispatch() {
	for {
		select {
		case <-l.store.ctx.Done():
			return
		case msg := <-l.messages:
			l.mu.Lock()
			log := l.subscribed[msg.Sub]
			knocked := log != nil && log.alone
			l.mu.Unlock()
			switch {
			case log == nil:
			case !knocked && log.writer.deliver(msg):
				log.hear(time.Now())
			default:
				l.follow(log.subject)
				l.mu.Lock()
				log.stale = true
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
		log.stale = true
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
		l.store.advanceHorizon()
		for _, log := range l.due(time.Now()) {
			checkers <- struct{}{}
			l.store.tasks.Go(func() {
				err := log.writer.CatchUp(l.store.ctx)
				<-checkers
				l.mu.Lock()
				defer l.mu.Unlock()
				if log.checking = false; err != nil { // whoever uses the log will meet the error
					log.hear(time.Now())
				} else if log.stale { // there was news meanwhile
					l.pollNow()
				}
			})
		}
	}
}

func (l *liveLogs) due(now time.Time) (due []*liveLog) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, log := range l.logs {
		if !log.checking && log.due(now) {
			log.checking, log.checked, log.stale = true, now, false
			due = append(due, log)
		}
	}
	return due
}
