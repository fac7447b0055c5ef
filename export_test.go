package reins

import "github.com/reins/reins/journal"

// Store lets tests read the log, and act on it as the CLI does.
func (j *Journal) Store() *journal.Store { return j.engine.Store }

// TurnOffInlineGuards makes a worker that asks no guard.
func (j *Journal) TurnOffInlineGuards() { j.engine.Unguarded = true }

// WithIntercept stands a function between each append and the server.
func WithIntercept(intercept func(subject string, send func() (uint64, error)) (uint64, error)) Option {
	return func(c *config) { c.store.Intercept = intercept }
}
