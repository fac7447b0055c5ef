package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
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

// settle stores an attempt's result. It needs no claim: a fenced worker's
// result still settles cost and doubt.
func (s *step) settle(w *journal.TreeWriter, rec *record, end ending) (after *record, live []byte, err error) {
	store := s.engine.Store
	result, data := s.describe(rec, end)
	packed, err := journal.Pack(w, data)
	if err != nil {
		return nil, nil, err
	}
	var unleased schemas.Spend
	var overdrawn replay.Lease
	err = w.Commit(func(tx *journal.TreeTx) error {
		r := tx.State.Run(s.session.key.Path)
		if r == nil {
			return ErrRemoved
		}
		e, current := result, r.Step(result.Step)
		was := current.Attempts[e.Attempt]
		live, unleased, overdrawn = nil, schemas.Spend{}, replay.Lease{}
		if !was.Settled() || !e.Unknown || !e.Estimated {
			s.judge(tx, r, &e, end)
			e.Result = packed.Add(tx)
			tx.Add(&e)
			s.afterResult(tx, r, end, current.Number)
		}
		if l := was.Lease(); l != nil && l.Returned {
			unleased = current.Attempts[e.Attempt].Charged.Minus(was.Charged).Spend().Max(schemas.Spend{})
		} else if l != nil && !l.Amount.Covers(l.Spent) {
			overdrawn = *l
		}
		if current.Result == &e {
			live = data
		}
		if e.Error != nil && e.Error.Kind == schemas.FailurePanic && r.Halt == nil && !s.fenced(tx.State) {
			tx.Add(r.HaltEvent(panicVerdict(current, e.Error)))
		}
		after = recordOf(current)
		return nil
	})
	if err != nil || (unleased == schemas.Spend{} && overdrawn.ID == "") {
		return after, live, err
	}
	// The tenant's other trees must not be admitted against money that is gone.
	ledger, err := store.Ledger(store.Context(), s.session.key.Tenant)
	switch {
	case err != nil:
	case overdrawn.ID != "":
		err = ledger.Report(overdrawn.ID, overdrawn.Spent)
	default:
		err = ledger.Charge(rec.attempt.Began, unleased)
	}
	return after, live, err
}

func panicVerdict(s *replay.Step, f *schemas.Failure) guards.Verdict {
	first, _, _ := strings.Cut(f.Message, "\n")
	v := guards.Verdict{Reason: schemas.ToolErrorUnrecoverable, Evidence: evidence(s.Number)}
	if v.Message = fmt.Sprintf("The code of %s crashed with %s.", s.Label(), first); s.Kind == schemas.KindModel {
		v.Reason = schemas.ProviderError
	}
	return v
}

// judge decides, on the latest state, whether the agent is given the result.
func (s *step) judge(tx *journal.TreeTx, r *replay.Run, e *schemas.StepResult, end ending) {
	fleet, current := s.engine.Store.Fleet(), r.Step(e.Step)
	if told := end.told(); e.Error != nil && current.Role == "" && (told == nil || !told.Final) {
		overdue, _ := r.Overdue(fleet, tx.Now)
		stopping := end.cut != nil && (r.Halt != nil || overdue != nil || s.ctx.Err() != nil)
		e.Again = stopping || e.Error.Kind == schemas.FailurePanic || (e.Unknown && !current.Effect.Repeatable()) ||
			(e.Error.Transient() && current.Tries+1 < int(s.policy.Attempts))
	}
	if !current.Attempts[e.Attempt].Settled() && current.Role == "" && !e.Again {
		e.Notices = r.Warnings(e.Usage, fleet, tx.Now)
	}
}

// describe turns an ending into a result event and its payload.
func (s *step) describe(rec *record, end ending) (schemas.StepResult, []byte) {
	intent := rec.attempt.Intent
	e := schemas.StepResult{On: intent.On, Step: intent.Step, Attempt: intent.Attempt, Model: end.model, LatencyUS: end.latency.Microseconds()}
	data := end.data
	e.Error, e.Unknown = end.failure(intent.Timeout())
	if told := end.told(); told != nil {
		e.Error, e.Unknown = told.Failure, told.Unknown
	}
	e.Usage, e.Estimated = s.charge(intent.Hold, end, e.Unknown)
	seen := data
	if f := e.Error; f != nil && (end.err != nil || data == nil) {
		seen, _ = jsontext.AppendQuote(nil, schemas.Clip(f.Message, schemas.MaxPayload/8)) // Clip leaves valid text
		if data, f.Clipped = nil, len(f.Message) > maxMessage; f.Clipped {
			data = seen
		}
		f.Message = schemas.Clip(f.Message, maxMessage)
	}
	if s.call.Kind == schemas.KindTool {
		e.Print = loops.PrintResult(s.call.Args, seen)
	}
	return e, data
}

// failure classifies an ending, and says whether the call may have had its effect unseen.
func (end ending) failure(timeout time.Duration) (f *schemas.Failure, unknown bool) {
	fail := func(kind schemas.FailureKind, message string) *schemas.Failure {
		f := &schemas.Failure{Kind: kind, Message: message}
		if coded, ok := errors.AsType[interface {
			error
			ErrorCode() string
		}](end.err); ok {
			f.Code = schemas.Clip(coded.ErrorCode(), MaxName)
		}
		return f
	}
	switch answered := end.started && !end.abandoned; {
	case answered && end.err == nil && end.invalid != nil:
		return fail(schemas.FailureInvalid, "the call ran, but the usage that it reported is invalid: "+end.invalid.Error()), false
	case answered && end.err == nil:
		return nil, false
	case errors.As(end.err, new(*panicError)):
		return fail(schemas.FailurePanic, end.err.Error()), true
	case errors.As(end.err, new(*InvalidResultError)):
		return fail(schemas.FailureInvalid, end.err.Error()), false
	case end.timedOut:
		return fail(schemas.FailureTimeout, "no answer within "+schemas.FormatDuration(timeout.Round(time.Millisecond))), end.started
	case end.cut != nil:
		return fail(schemas.FailureInterrupted, "interrupted: "+end.cut.Error()), end.started
	case transient(end.err):
		return fail(schemas.FailureTransient, end.err.Error()), true
	}
	return fail(schemas.FailureError, end.err.Error()), false
}

// charge returns what an attempt cost. Usage that should have been reported and
// was not is charged at the hold, as an estimate; a report of zero stays zero.
func (s *step) charge(hold schemas.Usage, end ending, unknown bool) (used schemas.Usage, estimated bool) {
	model := s.call.Kind == schemas.KindModel
	switch {
	case !end.started:
		return schemas.Usage{}, false
	case end.reported && end.invalid == nil && !end.abandoned:
		return end.usage, end.unpriced != nil || (end.report != nil && end.report.Estimated)
	case !model && !unknown && s.call.Estimate == nil && end.invalid == nil:
		return schemas.Usage{}, false
	}
	if model && hold.Tokens.Output == 0 {
		hold.Tokens.Output = schemas.EstimateTokens(len(end.data))
	}
	if !hold.Spend().Covers(end.usage.Spend()) {
		hold = end.usage
	}
	return hold, model || hold != (schemas.Usage{}) || end.abandoned
}
