package guards

import (
	"fmt"

	"github.com/reins/reins/schemas"
)

// Family is one run's descendants as they would be with one more child.
type Family struct {
	Depth  int64 // generations from the run down to the new child
	Total  int64
	Active int64 // those at work, and not waiting for children of their own
}

// FanOut refuses a child past the depth or total, and makes it wait for a free
// place. A parent hands its own place to its child, so waiting parents cannot
// take all the places.
func FanOut(l schemas.Limits, f Family) Verdict {
	refuse := func(format string, limit schemas.Count) Verdict {
		return Verdict{Action: Refuse, Guard: schemas.GuardFanOut, Message: fmt.Sprintf(format, limit) + " Do the work yourself."}
	}
	switch {
	case l.Depth != 0 && f.Depth > int64(l.Depth):
		return refuse("No sub-agent was started: they may be nested only %s deep.", l.Depth)
	case l.TotalChildren != 0 && f.Total > int64(l.TotalChildren):
		return refuse("No sub-agent was started: the run has had all %s that it may.", l.TotalChildren)
	case l.ConcurrentChildren != 0 && f.Active > int64(l.ConcurrentChildren):
		return Verdict{Action: Wait, Guard: schemas.GuardFanOut}
	}
	return Verdict{}
}
