package engine

import (
	"context"
	"errors"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Prices turns tokens into money. Its error says how to add a price that is missing.
type Prices interface {
	Cost(model string, tokens schemas.Tokens, at time.Time) (schemas.Money, error)
}

// Report is how a call ended, from one that knows more of itself than a user's function does.
type Report struct {
	Model string
	// Usage is nil if none was reported: the call is then charged as any step is.
	Usage     *schemas.Usage
	Estimated bool
	Failure   *schemas.Failure
	// Unknown says that the call may have had its effect unseen, or that its cost will be known later.
	Unknown bool
	// Final says that the caller has been given this outcome, so the step is over whatever it is.
	Final bool
	// Listens says that the run now waits for its user.
	Listens bool
}

func (m *reading) take(report Report) {
	m.report, m.model = &report, schemas.Clip(report.Model, MaxName)
	if report.Usage != nil {
		m.usage, m.reported, m.invalid = *report.Usage, true, report.Usage.Validate()
	}
	if m.invalid != nil {
		m.usage = schemas.Usage{}
	}
}

// Tell gives the report of the step that owns ctx. If the step's function then
// returns an error, only the report's usage counts.
func Tell(ctx context.Context, report Report) {
	if r, ok := ctx.Value(runningKey{}).(running); ok {
		r.meter.mu.Lock()
		defer r.meter.mu.Unlock()
		r.meter.take(report)
	}
}

// told returns the call's report, if that says how it ended.
func (end ending) told() *Report {
	if end.err != nil || end.abandoned || end.invalid != nil {
		return nil
	}
	return end.report
}

// price gives a cost to usage that has only tokens, if prices are in use. For an
// unknown model the usage stands as an estimate, and the error is kept for afterResult.
func (m *reading) price(e *Engine, model string, used *schemas.Usage) error {
	if e.Prices == nil || used.Cost != 0 || used.Tokens.Total() == 0 || used.Validate() != nil {
		return nil
	}
	var err error
	if model == "" {
		err = errors.New("tokens were reported with neither a cost nor a model's name, so a limit on money cannot be kept")
	} else {
		used.Cost, err = e.Prices.Cost(model, used.Tokens, e.Store.Now())
	}
	if err != nil {
		m.unpriced = err
	}
	return err
}

// afterResult adds what a result brings with it.
func (s *step) afterResult(tx *journal.TreeTx, r *replay.Run, end ending, number int) {
	switch {
	case r.Halt != nil || r.Finish != nil:
	case end.unpriced != nil && r.Room(s.engine.Store.Fleet(), tx.Now).Cost != schemas.Unlimited:
		tx.Add(r.HaltEvent(guards.Verdict{
			Guard: schemas.GuardBudget, Reason: schemas.BudgetCost, Evidence: evidence(number), Message: schemas.Clip(end.unpriced.Error(), maxMessage),
		}))
	case end.told() != nil && end.report.Listens:
		tx.Add(&schemas.WaitBegan{On: r.On()})
	}
}

// Local returns the value of type T that is kept with the lane of ctx, until its session ends.
func Local[T any](ctx context.Context) (*T, error) {
	l, err := laneOf(ctx)
	if err != nil {
		return nil, err
	}
	value, _ := l.locals.LoadOrStore((*T)(nil), new(T))
	return value.(*T), nil
}

// Now returns the time on the clock of the run that owns ctx.
func Now(ctx context.Context) time.Time {
	if l, err := laneOf(ctx); err == nil {
		return l.session.engine.Store.Now()
	}
	return time.Now()
}
