package engine

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// settle stores an attempt's result. It needs no claim: a fenced worker's
// result still settles cost and doubt. live is the output, if the agent is given it.
func (s *step) settle(w *journal.TreeWriter, rec *record, end ending) (after *record, live []byte, err error) {
	m, err := s.newSettlement(w, rec, end)
	if err == nil {
		err = w.Commit(m.decide)
	}
	if err != nil {
		return nil, nil, err
	}
	return m.after, m.live, m.tellLedger()
}

// settlement is an attempt's result on its way into the log.
type settlement struct {
	*step
	end    ending
	began  time.Time
	result schemas.StepResult
	data   []byte
	packed journal.Packed

	// Set by decide.
	after     *record
	live      []byte
	unleased  schemas.Spend // spent after its lease was returned
	overdrawn *replay.Lease
}

func (s *step) newSettlement(w *journal.TreeWriter, rec *record, end ending) (m *settlement, err error) {
	m = &settlement{step: s, end: end, began: rec.attempt.Began}
	m.result, m.data = s.describe(rec, end)
	m.packed, err = journal.Pack(w, m.data)
	return m, err
}

func (m *settlement) decide(tx *journal.TreeTx) error {
	r := tx.State.Run(m.session.key.Path)
	if r == nil {
		return ErrRemoved
	}
	e, current := m.result, r.Step(m.result.Step)
	was := current.Attempts[e.Attempt]
	m.live, m.unleased, m.overdrawn = nil, schemas.Spend{}, nil
	if !was.Settled() || !e.Unknown || !e.Estimated {
		m.judge(tx, r, &e, m.end)
		e.Result = m.packed.Add(tx)
		tx.Add(&e)
		m.afterResult(tx, r, m.end, current.Number)
	}
	if l := was.Lease(); l != nil && l.Returned {
		m.unleased = current.Attempts[e.Attempt].Charged.Minus(was.Charged).Spend().Max(schemas.Spend{})
	} else if l != nil && !l.Amount.Covers(l.Spent) {
		m.overdrawn = new(*l)
	}
	if current.Result == &e {
		m.live = m.data
	}
	if e.Error != nil && e.Error.Kind == schemas.FailurePanic && r.Halt == nil && !m.fenced(tx.State) {
		tx.Add(r.HaltEvent(panicVerdict(current, e.Error)))
	}
	m.after = recordOf(current)
	return nil
}

// tellLedger keeps the tenant's other trees from being admitted against money that is gone.
func (m *settlement) tellLedger() error {
	if m.unleased == (schemas.Spend{}) && m.overdrawn == nil {
		return nil
	}
	store := m.engine.Store
	ledger, err := store.Ledger(store.Context(), m.session.key.Tenant)
	switch {
	case err != nil:
		return err
	case m.overdrawn != nil:
		return ledger.Report(m.overdrawn.ID, m.overdrawn.Spent)
	}
	return ledger.Charge(m.began, m.unleased)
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
