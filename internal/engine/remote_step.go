package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Standing is where one of a Remote's steps stands.
type Standing struct {
	State replay.StepState
	// Started means that this request admitted an attempt, and must make the call.
	// A step that is in flight without it is in another request's hands.
	Started         bool
	Number, Attempt int
	Deadline        time.Time
	IdempotencyKey  string
	// Message is a refusal's text for the model, or why the step needs approval.
	Message string
	Guard   schemas.Guard
	Output  schemas.Payload
	Failure *schemas.Failure
	Notices []schemas.Notice
}

func (s *session) standing(rec *record) Standing {
	if rec == nil {
		return Standing{State: replay.Ready}
	}
	st := Standing{State: rec.State, Number: rec.Number, IdempotencyKey: s.idempotencyKey(rec.Origin), Failure: rec.Failure(), Notices: rec.Notices}
	if rec.attempts > 0 {
		st.Attempt, st.Deadline = rec.attempts-1, rec.attempt.Deadline()
	}
	switch {
	case rec.State == replay.Refused:
		st.Message, st.Guard = rec.Refusal.Message, rec.Refusal.Guard
	case rec.State == replay.Asking:
		st.Message = guards.ApprovalMessage(rec.Name, rec.Ask.Request.Why)
	case rec.Output() != nil:
		st.Output = *rec.Output()
	}
	return st
}

// Begin admits an attempt at a call, unless the log has an answer for it. It waits
// while only others' holds are in the way. The call's functions are not used.
func (rm *Remote) Begin(ctx context.Context, key string, call *Call) (Standing, error) {
	return rm.begin(ctx, key, call, false, "")
}

// BeginAfter is Begin for a call that was made ready before the result of the step
// prior was stored. If that result matters to the call, it does nothing and returns Ready.
func (rm *Remote) BeginAfter(ctx context.Context, prior, key string, call *Call) (Standing, error) {
	return rm.begin(ctx, key, call, false, prior)
}

// Stores reports whether the log has exactly these bytes as the arguments of a call that has begun.
func (c *Call) Stores(args []byte) bool { return bytes.Equal(c.masked, args) }

// Check is Begin without the attempt: it records a refusal or asks for an approval, and else returns Ready.
func (rm *Remote) Check(ctx context.Context, key string, call *Call) (Standing, error) {
	return rm.begin(ctx, key, call, true, "")
}

func (rm *Remote) begin(ctx context.Context, key string, call *Call, onlyCheck bool, after string) (st Standing, err error) {
	if err := call.validate(); err != nil {
		return st, SpecError{err}
	}
	err = rm.do(ctx, key, func(p position) error {
		s := newStep(p, call)
		rec, err := p.recall(s.id, s.args)
		var mine *schemas.StepIntent
		if err == nil && s.open(rec) {
			if s.proposal, err = s.propose(p.ctx); err != nil {
				return err
			}
			start := s.proposal.start
			s.proposal.onlyCheck, s.proposal.after = onlyCheck, after
			s.proposal.start = func(tx *journal.TreeTx, r *replay.Run, d replay.Decision, args journal.Packed) {
				start(tx, r, d, args)
				mine = r.Step(p.key).Last().Intent
			}
			rec, err = s.admitAttempt(p.ctx, rec)
		}
		if err == nil && rm.lent != nil && mine == nil && rec != nil && rec.State == replay.InFlight {
			err = p.notOurs()
		}
		if err != nil {
			return err
		}
		st = p.standing(rec)
		if st.Started = mine != nil && rec != nil && rec.attempt.Intent == mine; st.Started && call.Kind == schemas.KindTool {
			rm.guest.args.Store([2]string{rm.key.Path, p.key}, call.Args)
		}
		return p.enforceAfterRefusal(rec)
	})
	return st, err
}

// enforceAfterRefusal records the halt that a loop of refusals has made due.
func (p position) enforceAfterRefusal(rec *record) error {
	if rec == nil || rec.State != replay.Refused {
		return nil
	}
	if err := p.enforce(); !errors.As(err, new(*StopError)) {
		return err
	}
	return nil
}

// Finish stores how an attempt ended. It needs no claim, and does nothing if the
// attempt's result is already known. If price is set, usage without a cost is priced.
func (rm *Remote) Finish(ctx context.Context, key string, attempt int, result []byte, report Report, price bool) (Standing, error) {
	return rm.finish(ctx, key, attempt, result, report, price, func() {})
}

// FinishWith is Finish for a caller who has the next step ready.
// What next stores follows the result, and shares its write. It may not be called.
func (rm *Remote) FinishWith(ctx context.Context, key string, attempt int, result []byte, report Report, next func()) (Standing, error) {
	return rm.finish(ctx, key, attempt, result, report, false, next)
}

func (rm *Remote) finish(ctx context.Context, key string, attempt int, result []byte, report Report, price bool, next func()) (st Standing, err error) {
	if err := CheckSize(result); err != nil {
		result, report.Failure = nil, &schemas.Failure{Kind: schemas.FailureInvalid, Message: (&InvalidResultError{err}).Error()}
	}
	err = rm.do(context.WithoutCancel(ctx), key, func(p position) error {
		var rec *record
		if err := p.view(func(r *replay.Run) {
			if s := r.Step(p.key); s != nil && attempt >= 0 && attempt < len(s.Attempts) {
				rec = recordOf(s)
				rec.attempt = s.Attempts[attempt]
			}
		}); err != nil {
			return err
		}
		if rec == nil {
			return SpecError{fmt.Errorf("attempt %d of step %q has not begun", attempt, schemas.Clip(key, 80))}
		}
		if known := rec.attempt.Result; known == nil || known.Unknown {
			m, err := rm.settlement(p, rec, result, report, price)
			if err != nil {
				return err
			}
			stored := p.tree.Defer(m.decide)
			// next may wait for long, and the ledger must hear at once of spend that nothing held.
			if !rec.attempt.Settled() && rec.attempt.Intent.Hold.Spend().Covers(m.result.Usage.Spend()) {
				next()
			}
			if err := stored(); err != nil {
				return err
			}
			if rec, err = m.after, m.tellLedger(); err != nil {
				return err
			}
		}
		st = p.standing(rec)
		if err := p.enforce(); !errors.As(err, new(*StopError)) && !errors.Is(err, ErrTakenOver) {
			return err
		}
		return nil
	})
	return st, err
}

func (rm *Remote) settlement(p position, rec *record, result []byte, report Report, price bool) (_ *settlement, err error) {
	call := &Call{Kind: rec.Kind, Name: rec.Name}
	if hold := rec.attempt.Intent.Hold; hold != (schemas.Usage{}) {
		call.Estimate = &hold
	}
	if args, ok := rm.guest.args.LoadAndDelete([2]string{rm.key.Path, p.key}); ok {
		call.Args = args.([]byte)
	} else if rec.Kind == schemas.KindTool {
		if call.Args, err = p.fetch(rec.Args); err != nil {
			return nil, err
		}
	}
	end := ending{returned: returned{data: result}, started: true, latency: rm.since(rec.attempt.Began)}
	if price && report.Usage != nil {
		_ = end.price(p.engine, report.Model, report.Usage) // the ending keeps the error
	}
	end.take(report)
	return (&step{position: p, call: call}).newSettlement(p.tree, rec, end)
}

// ErrTooEarly means that a call which is said not to have happened may yet do so.
var ErrTooEarly = errors.New("the attempt's deadline has not passed, so it may still take effect")

// Resolve records what a read-back found of a step in doubt: its result, or nil if it did not take effect.
func (rm *Remote) Resolve(ctx context.Context, key string, result []byte) (st Standing, err error) {
	err = rm.do(ctx, key, func(p position) error {
		rec, err := p.look()
		switch {
		case err != nil:
			return err
		case rec == nil || rec.attempts == 0:
			return SpecError{fmt.Errorf("step %q has not begun", schemas.Clip(key, 80))}
		case rec.State != replay.InDoubt:
		case result == nil && rm.since(rec.attempt.Deadline()) < Margin:
			err = ErrTooEarly
		default:
			rec, err = (&step{position: p}).resolve(rec, result)
		}
		st = p.standing(rec)
		return err
	})
	return st, err
}
