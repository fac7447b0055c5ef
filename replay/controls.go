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
