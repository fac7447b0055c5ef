package replay

import (
	"errors"
	"time"

	"github.com/reins/reins/schemas"
)

// Quota is what one run, or one day, has taken of a limit kept at a tool.
type Quota struct {
	Taken  map[string]*schemas.QuotaTaken // by idempotency key
	Amount int64
	draft  Draft
}

// Draft implements State.
func (q *Quota) Draft() *Draft { return &q.draft }

func (q *Quota) reset() { *q = Quota{} }

// Apply implements State.
func (q *Quota) Apply(e schemas.Event, _ time.Time) error {
	d := &q.draft
	switch e := e.(type) {
	case *schemas.QuotaTaken:
		if q.Taken[e.Key] == nil {
			put(d, &q.Taken, e.Key, e)
			set(d, &q.Amount, q.Amount+e.Amount)
		}
	case *schemas.QuotaReleased:
		if taken := q.Taken[e.Key]; taken != nil {
			drop(d, q.Taken, e.Key)
			set(d, &q.Amount, q.Amount-taken.Amount)
		}
	default:
		return errors.New("it does not belong in a tool's limit")
	}
	return nil
}
