// Package engine runs agents against a journal. It speaks JSON; the root
// package puts Go types on it.
//
// A session is one worker's turn at one run, from its claim until it ends,
// parks or hands the run over. The agent's function always starts from the top:
// positions that the log has are answered from it, and the rest are live.
package engine

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/reins/reins/journal"
)

// Engine is one worker's use of a journal. It is safe for concurrent use.
type Engine struct {
	Store  *journal.Store
	Worker string // this worker's name in claims
	Prices Prices // for usage that is reported without a cost; may be nil

	// Unguarded turns the inline guards off, as a bug might. Tests use it to show
	// that the guard consumer stops a run by itself.
	Unguarded bool

	ctx  context.Context // ends when Close begins
	stop context.CancelCauseFunc

	mu   sync.Mutex
	held map[journal.RunKey]chan struct{} // closed when the run is let go
}

// New returns an Engine that answers for its runs until the store is closed.
func New(store *journal.Store) (*Engine, error) {
	host, _ := os.Hostname() // only a label for people
	e := &Engine{
		Store: store, Worker: fmt.Sprintf("%.24s-%d-%s", host, os.Getpid(), journal.Nonce()[:6]),
		held: map[journal.RunKey]chan struct{}{},
	}
	e.ctx, e.stop = context.WithCancelCause(context.Background())
	_, err := store.AnswerPings(e.Worker, e.holds)
	return e, err
}

func (e *Engine) holds(key journal.RunKey) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.held[key] != nil
}

// tryHold reserves a run for one caller in this process. If another has it,
// busy is closed when that one lets go.
func (e *Engine) tryHold(key journal.RunKey) (letGo func(), busy <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if other := e.held[key]; other != nil {
		return nil, other
	}
	mine := make(chan struct{})
	e.held[key] = mine
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.held, key)
		close(mine)
	}, nil
}

func (e *Engine) hold(ctx context.Context, key journal.RunKey) (letGo func(), err error) {
	for {
		letGo, busy := e.tryHold(key)
		if busy == nil {
			return letGo, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Close interrupts every run in progress and waits, briefly, for each to be handed over.
func (e *Engine) Close() {
	e.stop(journal.ErrClosed)
	e.mu.Lock()
	var runs []chan struct{}
	for _, done := range e.held {
		runs = append(runs, done)
	}
	e.mu.Unlock()
	patience := time.After(2 * agentGrace)
	for _, done := range runs {
		select {
		case <-done:
		case <-patience:
			return
		}
	}
}
