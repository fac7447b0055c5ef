package replay

import (
	"iter"
	"maps"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

// Room returns what the run may still spend, by its own limits and its ancestors'.
func (r *Run) Room(fleet guards.Fleet, now time.Time) guards.Room {
	room := guards.NoBounds
	for a := range r.Lineage() {
		room = room.Within(a.binding(schemas.GuardBudget, fleet, now))
	}
	return room
}

// StepsInFlight yields the run's own steps that are in flight, in no order.
func (r *Run) StepsInFlight() iter.Seq[*Step] { return maps.Keys(r.inFlight) }
