package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Agent is the code of a submitted run. It is given the run's input as JSON.
type Agent func(ctx context.Context, input []byte) ([]byte, error)

// Registration declares that a worker can run one version of an agent.
type Registration struct {
	Name, Version string
	Agent         Agent
	Hooks         Hooks
}

// WorkOptions configure Work.
type WorkOptions struct {
	// Roots is how many root runs the worker has at once. Children are always
	// taken, or parents that wait for them could fill every worker.
	Roots int
	// Drain is how long steps in flight may go on after the context has ended.
	Drain time.Duration
}

// maxBacklog bounds the offers that wait for a place. Those beyond it are offered again.
const maxBacklog = 4096

type worker struct {
	engine *Engine
	runCtx context.Context // outlives the worker's own context by the time to drain
	drain  <-chan struct{}
	places chan struct{}
	runs   sync.WaitGroup

	mu      sync.Mutex
	pending map[journal.RunKey]bool // offered, and not yet over
	stopped bool
}

// Work takes up submitted, orphaned and woken runs of the given agents until ctx
// ends. Then it starts no further step, lets those in flight finish, and hands
// its runs over.
func (e *Engine) Work(ctx context.Context, agents []Registration, o WorkOptions) error {
	ctx, stopTaking := context.WithCancel(ctx)
	defer stopTaking()
	defer context.AfterFunc(e.ctx, stopTaking)()
	runCtx, interrupt := context.WithCancelCause(context.WithoutCancel(ctx))
	defer interrupt(nil)
	w := &worker{engine: e, runCtx: runCtx, drain: ctx.Done(), places: make(chan struct{}, o.Roots), pending: map[journal.RunKey]bool{}}

	var subscriptions []*nats.Subscription
	var err error
	for _, agent := range agents {
		subscription, subErr := e.Store.TakeOffers(agent.Name, agent.Version, func(run journal.RunKey) { w.offer(run, agent) })
		if err = errors.Join(err, subErr); subErr == nil {
			subscriptions = append(subscriptions, subscription)
		}
	}
	if err == nil {
		<-ctx.Done()
	}
	stopTaking()
	for _, subscription := range subscriptions {
		_ = subscription.Unsubscribe() // fails only once the connection is closed
	}
	if e.ctx.Err() == nil {
		_ = e.Store.Conn.FlushTimeout(time.Second) // so that the runs handed over are offered to others
	}
	w.mu.Lock()
	w.stopped = true
	w.mu.Unlock()
	defer time.AfterFunc(o.Drain, func() { interrupt(errHandedOver) }).Stop()
	w.runs.Wait()
	return errors.Join(err, context.Cause(e.ctx))
}

func (w *worker) offer(run journal.RunKey, agent Registration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped || w.pending[run] || (run.Path == "" && len(w.pending) >= cap(w.places)+maxBacklog) {
		return
	}
	w.pending[run] = true
	w.runs.Go(func() {
		woken, err := w.take(run, agent)
		w.mu.Lock()
		delete(w.pending, run)
		w.mu.Unlock()
		if woken {
			w.engine.Store.Offer(run, agent.Name, agent.Version)
		}
		if err != nil && !errors.Is(err, errHandedOver) && !errors.Is(err, journal.ErrClosed) {
			w.engine.Store.Logger.Warn("The worker has let go of a run.", "tree", run.Tree, "path", run.Path, "error", err)
		}
	})
}

// take works on an offered run if it is still to be had. It reports whether the
// run can be claimed again at once.
func (w *worker) take(run journal.RunKey, agent Registration) (woken bool, err error) {
	if run.Path == "" {
		select {
		case w.places <- struct{}{}:
			defer func() { <-w.places }()
		case <-w.drain:
			return false, nil
		}
	}
	e := w.engine
	letGo, busy := e.tryHold(run)
	if busy != nil {
		return false, nil
	}
	defer letGo()
	s := &session{engine: e, key: run, hooks: agent.Hooks, offered: true, drain: w.drain}
	if s.tree, err = e.Store.Tree(run.TreeKey); err != nil {
		return false, err
	}
	defer s.tree.Release()
	claimable := func() (ok bool) {
		_ = s.tree.View(func(t *replay.Tree) { // a damaged log is not claimable
			r := t.Run(run.Path)
			ok = r != nil && r.Claimable(e.Store.Fleet()) && r.Start.Agent == agent.Name && r.Start.Version == agent.Version
		})
		return ok
	}
	if err := s.tree.Sync(w.runCtx); err != nil || s.draining() || !claimable() {
		return false, err
	}
	next, _, err := s.tryClaim(claimant{})
	if err != nil || next != turnWork {
		return false, err
	}
	_, err = s.work(w.runCtx, s.withInput(agent.Agent))
	return claimable(), err
}

func (s *session) withInput(agent Agent) Func {
	return func(ctx context.Context) ([]byte, error) {
		var ref schemas.Payload
		if err := s.view(func(r *replay.Run) { ref = r.Start.Input }); err != nil {
			return nil, err
		}
		input, err := s.fetch(&ref)
		if err != nil {
			return nil, err
		}
		return agent(ctx, input)
	}
}

// Wait returns once a run has ended or is parked.
func (e *Engine) Wait(ctx context.Context, key journal.RunKey) (out Outcome, err error) {
	err = e.Store.WithTree(ctx, key.TreeKey, func(w *journal.TreeWriter) error {
		for out.Summary.Status != schemas.Finished && out.Summary.Status != schemas.Parked {
			if err := w.Await(ctx, func(t *replay.Tree) bool { return atRest(t.Run(key.Path)) }); err != nil {
				return err
			}
			if out, err = outcomeOf(ctx, w, key.Path, nil); err != nil {
				return err
			}
		}
		return nil
	})
	return out, err
}

func atRest(r *replay.Run) bool { return r == nil || r.Finish != nil || r.Status() == schemas.Parked }
