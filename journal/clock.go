package journal

import (
	"context"
	"time"
)

// Clock is the time that is written into commits, and that budgets and
// time-outs of steps are measured in. Waits for NATS itself use real time.
type Clock interface {
	Now() time.Time
	// WithTimeout is context.WithTimeout on this clock. When the time is up, the
	// context's cause is context.DeadlineExceeded.
	WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc)
	// Sleep returns nil after d, or the context's cause if it ends first.
	Sleep(ctx context.Context, d time.Duration) error
}

// SystemClock is the machine's clock.
type SystemClock struct{}

// Now implements Clock.
func (SystemClock) Now() time.Time { return time.Now() }

// WithTimeout implements Clock.
func (SystemClock) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, d)
}

// Sleep implements Clock.
func (SystemClock) Sleep(ctx context.Context, d time.Duration) error { return Pause(ctx, d) }

// Pause waits for d in real time, or returns the context's cause if it ends first.
func Pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
