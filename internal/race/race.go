// Package race lets tests of large inputs make way for the race detector, which
// slows them tenfold or more. Such a test has InBulk in its name, and CI runs
// those once more without the detector.
package race

import "testing"

// SkipBulk skips the test under the race detector.
func SkipBulk(t testing.TB) {
	t.Helper()
	if enabled {
		t.Skip("too slow under the race detector: run it without")
	}
}

// Scaled returns full, or under the race detector reduced.
func Scaled(full, reduced int) int {
	if enabled {
		return reduced
	}
	return full
}
