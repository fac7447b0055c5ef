package reinstest

import (
	"context"
	"sync"
	"time"
)

// Start is the time at which the clock of Open begins.
var Start = time.Date(2030, time.January, 7, 9, 0, 0, 0, time.UTC)

// Clock stands still until it is advanced. A sleep, such as reins.Sleep or the
// pause before a retry, advances it and returns at once. It is safe for concurrent use.
type Clock struct {
	mu     sync.Mutex
	now    time.Time
	timers map[*timer]struct{}
}

type timer struct {
	due    time.Time
	expire context.CancelCauseFunc
}

// NewClock returns a Clock that reads start.
func NewClock(start time.Time) *Clock { return &Clock{now: start, timers: map[*timer]struct{}{}} }

// Now returns the clock's time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// Advance moves the clock on, and ends the time-outs that have passed. A tool may
// call it to take time.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(max(d, 0))
	for t := range c.timers {
		if !t.due.After(c.now) {
			t.expire(context.DeadlineExceeded)
			delete(c.timers, t)
		}
	}
}

// WithTimeout implements reins.Clock.
func (c *Clock) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &timer{c.now.Add(d), cancel}
	if c.timers[t] = struct{}{}; d <= 0 {
		cancel(context.DeadlineExceeded)
	}
	return ctx, func() {
		cancel(nil)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.timers, t)
	}
}

// Sleep implements reins.Clock.
func (c *Clock) Sleep(ctx context.Context, d time.Duration) error {
	if ctx.Err() == nil {
		c.Advance(d)
	}
	return context.Cause(ctx)
}
