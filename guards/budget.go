package guards

import (
	"fmt"
	"time"

	"github.com/reins/reins/schemas"
)

// WarnAt is the share of a limit at which a warning is due.
const WarnAt = 0.8

// Budget is one run's limits beside what it and its descendants have used.
type Budget struct {
	Limits  schemas.Limits     // a zero limit does not bind
	Reserve *schemas.Allowance // kept back for the wrap-up call, which is also one step
	Steps   int64              // admitted and refused
	Spent   schemas.Usage
	Held    schemas.Usage
	Elapsed time.Duration
}

// Meter is one dimension of a Budget.
type Meter struct {
	Name                     string // as in a policy
	Reason                   schemas.Reason
	Limit, Spent, Held, Kept int64
	hold                     int64
}

// Format writes an amount in the meter's unit.
func (m Meter) Format(amount int64) string {
	switch m.Reason {
	case schemas.BudgetCost:
		return schemas.Money(amount).String()
	case schemas.BudgetTime:
		if amount == schemas.Unlimited {
			return schemas.FormatDuration(schemas.Unlimited)
		}
		return schemas.FormatDuration(time.Duration(amount).Round(time.Millisecond))
	default:
		return schemas.Count(amount).String()
	}
}

func (m Meter) binds() bool { return m.Limit != 0 && m.Limit != schemas.Unlimited }

// room is what is left for ordinary steps, counting holds as not yet spent.
func (m Meter) room() int64 { return m.Limit - m.Kept - m.Spent }

var meterNouns = map[string]string{
	"steps": " steps", "input_tokens": " input tokens", "output_tokens": " output tokens", "total_tokens": " tokens",
}

// Near reports whether 80% of the limit is used.
func (m Meter) Near() bool { return m.binds() && float64(m.Spent) >= WarnAt*float64(m.Limit-m.Kept) }

// Usage reads "3 of its 4 steps".
func (m Meter) Usage() string {
	return fmt.Sprintf("%s of its %s%s", m.Format(m.Spent), m.Format(m.Limit), meterNouns[m.Name])
}

func (m Meter) halt(format string, args ...any) Verdict {
	message := fmt.Sprintf(format, args...)
	if m.Kept > 0 {
		message += fmt.Sprintf(" (%s kept for the wrap-up)", m.Format(m.Kept))
	}
	return Verdict{Action: Halt, Guard: schemas.GuardBudget, Reason: m.Reason, Message: message + "."}
}

// Meters returns steps, the three token counts, cost and time, in that order.
func (b Budget) Meters() [6]Meter { return b.meters(schemas.Usage{}) }

func (b Budget) meters(hold schemas.Usage) [6]Meter {
	var kept schemas.Allowance
	var keptSteps int64
	if b.Reserve != nil {
		kept, keptSteps = *b.Reserve, 1
	}
	l, s, h, k := &b.Limits, b.Spent.Tokens, b.Held.Tokens, kept.Tokens
	return [...]Meter{
		{"steps", schemas.BudgetSteps, int64(l.Steps), b.Steps, 0, keptSteps, 0},
		{"input_tokens", schemas.BudgetTokens, int64(l.InputTokens), s.Input(), h.Input(), k.Input(), hold.Tokens.Input()},
		{"output_tokens", schemas.BudgetTokens, int64(l.OutputTokens), s.Output, h.Output, k.Output, hold.Tokens.Output},
		{"total_tokens", schemas.BudgetTokens, int64(l.TotalTokens), s.Total(), h.Total(), k.Total(), hold.Tokens.Total()},
		{"cost", schemas.BudgetCost, int64(l.Cost), int64(b.Spent.Cost), int64(b.Held.Cost), int64(kept.Cost), int64(hold.Cost)},
		b.timeMeter(),
	}
}

func (b Budget) timeMeter() Meter {
	m := Meter{Name: "time", Reason: schemas.BudgetTime, Limit: int64(b.Limits.Time), Spent: int64(b.Elapsed)}
	if b.Reserve != nil {
		m.Kept = int64(b.Reserve.Time)
	}
	return m
}

// Draw is what one attempt at a step asks of a budget.
type Draw struct {
	Hold    schemas.Usage
	NewStep bool // not a further attempt at a step already counted
	Model   bool // a model call is never free, whatever its hold
}

// Admit halts if the draw cannot fit beside what is spent, and waits if only
// the holds of steps in flight are in its way.
func (b Budget) Admit(d Draw) Verdict {
	var verdict Verdict
	var worst float64
	for _, m := range b.meters(d.Hold) {
		switch {
		case !m.binds():
		case m.Reason == schemas.BudgetSteps:
			if d.NewStep && m.room() < 1 {
				return m.halt("The run used %s", m.Usage())
			}
		case m.Reason == schemas.BudgetTime:
		case m.hold == 0 && !d.Model:
		case m.hold == 0 && m.room() <= 0:
			return m.halt("The run used %s", m.Usage())
		case m.hold > m.room():
			// Of several limits, the one that this step would cross first.
			if over := float64(m.hold-m.room()) / float64(m.hold); over > worst {
				worst = over
				verdict = m.halt("The run used %s, and its next step needs about %s", m.Usage(), m.Format(m.hold))
			}
		case max(m.hold, 1) > m.room()-m.Held && verdict.Action == Allow:
			verdict = Verdict{Action: Wait, Guard: schemas.GuardBudget}
		}
	}
	return verdict
}

// Overrun halts if a limit has been passed, or the time is up. Of several, it
// names the one passed by the largest share.
func (b Budget) Overrun() Verdict {
	var verdict Verdict
	var worst float64
	meters := b.Meters()
	for i := range meters {
		m := &meters[i]
		if passed := m.Spent > m.Limit || (m.room() <= 0 && m.Reason == schemas.BudgetTime); !passed || !m.binds() {
			continue
		}
		if share := float64(m.Spent+m.Kept) / float64(m.Limit); share > worst {
			worst, verdict = share, m.halt("The run used %s", m.Usage())
		}
	}
	return verdict
}

// TimeLeft returns how long ordinary steps may still go on.
func (b Budget) TimeLeft() time.Duration {
	if m := b.timeMeter(); m.binds() {
		return time.Duration(m.room())
	}
	return schemas.Unlimited
}

// Warnings returns a notice for each limit that is 80% used, except those for
// which warned reports true.
func (b Budget) Warnings(warned func(limit string) bool) []schemas.Notice {
	var notices []schemas.Notice
	for _, m := range b.Meters() {
		if m.Near() && !warned(m.Name) {
			notices = append(notices, schemas.Notice{
				Guard: schemas.GuardBudget, Limit: m.Name,
				Message: fmt.Sprintf("The run has used %s. Finish now, or hand what you have to a person.", m.Usage()),
			})
		}
	}
	return notices
}
