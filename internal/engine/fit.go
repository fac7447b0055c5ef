package engine

import (
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Room is what a call that can make itself smaller is fitted to.
type Room struct {
	guards.Room
	// MoneyLimit says whether the run has one. The tenant's ceiling alone is none.
	MoneyLimit bool
	// Largest is the most that a call of this name has used in the tree.
	Largest schemas.Usage
	// Exceeded says whether a step of the tree has had more input than it held.
	Exceeded bool
}

// Fit is a call's answer to the room that it has.
type Fit struct {
	Hold      schemas.Usage
	OutputCap int64  // if the call has lowered its cap on output to fit
	Refusal   string // if the call cannot be kept within a budget at all
}

// refit sizes a proposal to what is left, and returns why it must be refused, or "".
func (p position) refit(prop *proposal, r *replay.Run, now time.Time) (refusal string) {
	room := Room{
		Room: r.Room(p.engine.Store.Fleet(), now), Largest: r.Tree.Estimate(prop.Kind, prop.Name, 0),
		Exceeded: r.Tree.Root.Excess.Tokens.Input() > 0,
	}
	room.MoneyLimit = room.Cost != schemas.Unlimited
	left := prop.day.Ceiling.Minus(prop.day.Spent)
	if l := r.Tree.Lease; l != nil {
		left = left.Minus(l.Spent)
	}
	room.Cost, room.Tokens = min(room.Cost, left.Cost), min(room.Tokens, int64(left.Tokens))
	fit := prop.fit(room)
	prop.Hold, prop.outputCap = fit.Hold, fit.OutputCap
	return fit.Refusal
}

// tenantDay returns the tenant's day as this process knows it, without the tree's own lease.
func (s *session) tenantDay() (day guards.Day, err error) {
	var lease string
	store := s.engine.Store
	ledger, err := store.Ledger(store.Context(), s.key.Tenant)
	if err == nil {
		err = s.view(func(r *replay.Run) {
			if r.Tree.Lease != nil {
				lease = r.Tree.Lease.ID
			}
		})
	}
	if err == nil {
		err = ledger.View(func(l *replay.Ledger) { day = l.Day(store.Now(), lease) })
	}
	return day, s.fail(err)
}
