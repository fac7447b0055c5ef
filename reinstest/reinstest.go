// Package reinstest runs agents in a test, against a real journal in the
// test's own process, with a clock that the test controls.
package reinstest

import (
	"log/slog"
	"testing"

	"github.com/reins/reins"
)

// Open returns an empty journal that opens no port and is removed with the
// test, and the clock that it runs on.
func Open(t testing.TB, options ...reins.Option) (*reins.Journal, *Clock) {
	t.Helper()
	clock := NewClock(Start)
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	options = append([]reins.Option{reins.WithoutPort(), reins.WithClock(clock), reins.WithLogger(logger)}, options...)
	j, err := reins.Open(t.Context(), t.TempDir(), options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(j.Close)
	return j, clock
}
