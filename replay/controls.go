package replay

import (
	"errors"
	"maps"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

// Controls is the state of the operators' log: switches and the fleet's limits.
type Controls struct {
	// Fleet is replaced, never changed, so a copy of it may be kept.
	Fleet guards.Fleet
	draft Draft
}

// Draft implements State.
func (c *Controls) Draft() *Draft { return &c.draft }

func (c *Controls) reset() { *c = Controls{} }

// Apply implements State.
func (c *Controls) Apply(e schemas.Event, _ time.Time) error {
	fleet := c.Fleet
	switch e := e.(type) {
	case *schemas.FleetLimitsSet:
		fleet.Limits = e.Limits
	case *schemas.SwitchSet:
		fleet.Disabled = map[guards.Switch]*schemas.SwitchSet{}
		maps.Copy(fleet.Disabled, c.Fleet.Disabled)
		key := guards.SwitchOf(e.Target, e.Name)
		if fleet.Disabled[key] = e; !e.Disabled {
			delete(fleet.Disabled, key)
		}
	default:
		return errors.New("it does not belong in the log of controls")
	}
	set(&c.draft, &c.Fleet, fleet)
	return nil
}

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
