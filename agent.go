package reins

import (
	"context"
	"time"

	"github.com/reins/reins/internal/engine"
)

// Notices returns the nudges and budget warnings that have come with steps since
// its last call. Add them to the conversation, or act on them. A replay gets the
// same ones at the same place.
func Notices(ctx context.Context) []Notice { return engine.Notices(ctx) }

// Value records what produce returns, such as the time or a random id, so that
// a replay sees the same.
func Value[T any](ctx context.Context, name string, produce func() T) (value T, err error) {
	err = engine.Value(ctx, name, func() ([]byte, error) {
		data, _, err := roundTrip(produce())
		return data, err
	}, decodeInto(&value))
	return value, err
}

// Sleep pauses the run. A replay waits only for what is left of d. It counts as run time.
// If ctx ends first it returns context.Canceled or context.DeadlineExceeded, and so does a replay.
func Sleep(ctx context.Context, d time.Duration) error { return engine.Sleep(ctx, d) }

// Listen records the user's next message, which receive waits for. The wait is
// not run time, and the message is new information to the loop guards.
func Listen[T any](ctx context.Context, receive func(context.Context) (T, error)) (message T, err error) {
	err = engine.Listen(ctx, untyped(receive), decodeInto(&message))
	return message, err
}

// ReportProgress gives the progress guard the agent's own measure, such as the
// number of tests that pass. Higher is better.
func ReportProgress(ctx context.Context, measure float64) error { return engine.Progress(ctx, measure) }

// Plan records what remains to be done. If the run is stopped, its latest plan
// opens Partial.Remaining.
func Plan(ctx context.Context, remaining ...string) error { return engine.Plan(ctx, remaining) }

// CheckDone tests the model's claim to have finished. If check returns an error,
// CheckDone returns a *Refusal with that reason: give it to the model, and go on.
// A rejection draws on the step limit. check should only read; a replay skips it.
func CheckDone(ctx context.Context, check func(context.Context) error) error {
	return engine.CheckDone(ctx, check)
}
