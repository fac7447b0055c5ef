package guards

import "github.com/reins/reins/schemas"

// Room is what may still be spent, counting holds as not spent. What no limit binds is Unlimited.
type Room struct {
	Input, Output, Tokens int64
	Cost                  schemas.Money
}

// NoBounds is the room of a run without limits.
var NoBounds = Room{schemas.Unlimited, schemas.Unlimited, schemas.Unlimited, schemas.Unlimited}

// Within returns the room that is also inside a budget.
func (r Room) Within(b Budget) Room {
	meters := b.Meters()
	for i, left := range []*int64{&r.Input, &r.Output, &r.Tokens, (*int64)(&r.Cost)} {
		if m := meters[1+i]; m.binds() {
			*left = min(*left, m.room())
		}
	}
	return r
}
