package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

type returned struct {
	data []byte
	err  error
}

var errGoexit = errors.New("the function ended its goroutine without returning")

// spawn runs a user's function in a goroutine, and calls done however it ends.
func spawn(fn func() ([]byte, error), done func([]byte, error)) {
	go func() {
		got := returned{err: errGoexit}
		defer func() {
			if value := recover(); value != nil {
				got.err = &panicError{fmt.Sprint(value), debug.Stack()}
			}
			done(got.data, got.err)
		}()
		if got.data, got.err = fn(); got.err != nil {
			_ = got.err.Error() // a nil pointer in an error panics here, and not under the journal's lock
		}
	}()
}

// meter collects what a running step reports.
type meter struct {
	mu sync.Mutex
	reading
}

type reading struct {
	usage    schemas.Usage
	model    string
	reported bool
	invalid  error
	unpriced error
	report   *Report
}

func (m *meter) read() reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reading
}

type runningKey struct{}

// running is what a step's own context knows.
type running struct {
	session *session
	origin  string
	meter   *meter
}

func (s *step) stepContext(ctx context.Context, rec *record, m *meter) context.Context {
	return context.WithValue(withLane(ctx, nil), runningKey{}, running{s.session, rec.Origin, m})
}

// Charge adds to what the step that owns ctx has used.
func Charge(ctx context.Context, model string, used schemas.Usage) error {
	r, ok := ctx.Value(runningKey{}).(running)
	if !ok {
		return errors.New("the context is not that of a step: charge from inside the step's function")
	}
	m := r.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	err := used.Validate()
	if err == nil {
		err = m.usage.Plus(used).Validate()
	}
	if err != nil {
		m.invalid = err
		return err
	}
	err = m.price(r.session.engine, model, &used)
	if m.usage, m.reported = m.usage.Plus(used), true; model != "" {
		m.model = schemas.Clip(model, MaxName)
	}
	return err
}

// IdempotencyKey returns the key of the step that owns ctx, or "".
func IdempotencyKey(ctx context.Context) string {
	if r, ok := ctx.Value(runningKey{}).(running); ok {
		return r.session.idempotencyKey(r.origin)
	}
	return ""
}

// Identity returns the tenant and id of the run that ctx belongs to, or empty strings.
func Identity(ctx context.Context) (tenant, id string) {
	if l, err := laneOf(ctx); err == nil {
		return l.session.tenant, l.session.id
	}
	if r, ok := ctx.Value(runningKey{}).(running); ok {
		return r.session.tenant, r.session.id
	}
	return "", ""
}

// stepGrace is how long a call has to return once its context has ended.
const stepGrace = 200 * time.Millisecond

// ending is how one attempt at a call ended.
type ending struct {
	returned
	reading
	latency   time.Duration
	cut       error // why its context had ended, if it had
	timedOut  bool
	started   bool
	abandoned bool // it has not returned
}

// execute makes the admitted attempt and stores its result. The call's context
// ends with ctx, with stop, and at the attempt's deadline.
func (s *step) execute(ctx, stop context.Context, rec *record) (*record, []byte, error) {
	clock, m := s.engine.Store.Clock, &meter{}
	began := clock.Now()
	callCtx, cancel := clock.WithTimeout(ctx, rec.attempt.Deadline().Sub(began))
	defer cancel()
	if ctx.Done() != stop.Done() {
		defer context.AfterFunc(stop, cancel)()
	}

	var end ending
	answer := make(chan returned, 1)
	if end.started = callCtx.Err() == nil && stop.Err() == nil; end.started {
		spawn(func() ([]byte, error) { return s.call.Run(s.stepContext(callCtx, rec, m)) },
			func(data []byte, err error) { answer <- returned{data, err} })
		select {
		case end.returned = <-answer:
		case <-callCtx.Done():
			select {
			case end.returned = <-answer:
			case <-time.After(stepGrace):
				end.abandoned = true
			}
		}
	}
	end.reading, end.latency = m.read(), clock.Now().Sub(began)
	if end.cut = context.Cause(callCtx); end.cut == nil {
		end.cut = context.Cause(stop)
	}
	end.timedOut = end.cut != nil && ctx.Err() == nil && stop.Err() == nil
	after, live, err := s.settle(s.tree, rec, end)
	if end.abandoned {
		go func(end ending) { // it lives as long as the call that ignores its context
			end.returned, end.abandoned = <-answer, false
			end.reading, end.latency = m.read(), clock.Now().Sub(began)
			s.settleLate(rec, end)
		}(end)
	}
	return after, live, s.fail(err)
}

// settleLate stores what an abandoned call returned after all.
func (s *step) settleLate(rec *record, end ending) {
	store := s.engine.Store
	err := store.WithTree(store.Context(), s.session.key.TreeKey, func(w *journal.TreeWriter) error {
		_, _, err := s.settle(w, rec, end)
		return err
	})
	if err != nil && !errors.Is(err, journal.ErrClosed) && !errors.Is(err, ErrRemoved) {
		store.Logger.Warn("A step's late result could not be stored.", "run", s.session.id, "step", rec.Number, "error", err)
	}
}
