package guard

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Judge is a model that scores the progress of runs. It must be safe for concurrent use.
type Judge interface {
	// Most returns the most that answering the prompt can use. That much is held
	// against the run's budgets and its tenant's ceiling while Ask runs.
	Most(prompt string) schemas.Usage
	// Ask makes one call, and returns when ctx ends. The Answer's Usage counts even beside an error.
	Ask(ctx context.Context, prompt string) (Answer, error)
}

// Answer is what a Judge's model said.
type Answer struct {
	Text  string
	Model string
	// Usage is nil if it is not known. The call is then charged its hold, as an estimate.
	Usage *schemas.Usage
}

// JudgeSubject is where a consumer asks for a run to be scored. Any one consumer
// that has a Judge takes the request, so it is enough that one of them has.
const JudgeSubject = "reins.guards.judge"

const (
	maxJudging = 32 // calls at once, in one consumer
	// askTimeout is how long a consumer with a Judge has to say that it is there.
	askTimeout = time.Second
)

// ErrNoJudge means that no guard consumer of the journal has a Judge.
var ErrNoJudge = errors.New("the policy asks for a judge, and none is configured: give reins.Open the option WithJudge, or reins serve the flag --judge-url")

// FindJudge returns ErrNoJudge if no consumer has a Judge now.
func FindJudge(ctx context.Context, store *journal.Store) error { return askForScore(ctx, store, nil) }

func askForScore(ctx context.Context, store *journal.Store, request []byte) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_, err := store.Conn.RequestWithContext(ctx, JudgeSubject, request)
	if errors.Is(err, nats.ErrNoResponders) {
		return ErrNoJudge
	}
	return err
}

// requestScore has a run scored, or records that nobody can. The caller holds the lock.
func (s *shift) requestScore(ctx context.Context, run journal.RunKey) {
	a := action{"judge", run}
	if s.acting[a] {
		return
	}
	s.acting[a] = true
	s.actions.Go(func() {
		request, err := schemas.Marshal(run)
		if err == nil {
			err = askForScore(ctx, s.store, request)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		// After any other error the score is still due, and the next patrol asks again.
		if delete(s.acting, a); errors.Is(err, ErrNoJudge) {
			s.noJudge.Do(func() { s.store.Logger.Warn("A run is not being judged.", "tree", run.Tree, "error", err) })
			s.act(ctx, a, func(w *journal.TreeWriter) error { return hearing{s.store, w, run}.skip(ErrNoJudge.Error()) })
		}
	})
}

// bench takes requests for scores, for a consumer that has a Judge. Its calls
// have places of their own, so a slow model never delays a halt.
type bench struct {
	store        *journal.Store
	judge        Judge
	subscription *nats.Subscription
	calls        sync.WaitGroup

	mu      sync.Mutex
	judging map[journal.RunKey]bool // nil once closed
}

// openBench returns a function that waits for the calls in flight, once ctx has ended.
func openBench(ctx context.Context, store *journal.Store, judge Judge) (wait func(), err error) {
	if judge == nil {
		return func() {}, nil
	}
	b := &bench{store: store, judge: judge, judging: map[journal.RunKey]bool{}}
	b.subscription, err = store.Conn.QueueSubscribe(JudgeSubject, "judges", func(msg *nats.Msg) { b.take(ctx, msg) })
	return b.close, err
}

func (b *bench) take(ctx context.Context, msg *nats.Msg) {
	_ = msg.Respond(nil) // it only says that there is a judge
	var run journal.RunKey
	b.mu.Lock()
	defer b.mu.Unlock()
	if schemas.Unmarshal(msg.Data, &run) != nil || b.judging == nil || b.judging[run] || len(b.judging) >= maxJudging {
		return
	}
	b.judging[run] = true
	b.calls.Go(func() {
		err := b.store.WithTree(ctx, run.TreeKey, func(w *journal.TreeWriter) error { return hearing{b.store, w, run}.score(ctx, b.judge) })
		if err != nil && ctx.Err() == nil && !errors.Is(err, journal.ErrClosed) {
			b.store.Logger.Warn("The judge gave no score. The run goes on.", "tree", run.Tree, "path", run.Path, "error", err)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.judging, run)
	})
}

func (b *bench) close() {
	_ = b.subscription.Unsubscribe() // fails only once the connection is closed
	b.mu.Lock()
	b.judging = nil
	b.mu.Unlock()
	b.calls.Wait()
}
