package guard

import (
	"context"
	"slices"
	"time"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Observer is shown each new commit, folded into its tree, with its payloads
// undecoded. It must be quick, and must not keep the tree.
//
// The consumers that have observers divide all the partitions among themselves,
// so together they see the whole journal, whatever share of it they guard. When
// a partition changes hands, its last seconds may be seen twice.
type Observer interface {
	Observe(*replay.Tree, *schemas.Commit)
}

// watch hangs the alerts and the observers on the shift's follower.
func (s *shift) watch(observed []int) {
	w := index.Watch{Partitions: observed, After: s.raiser.After(), See: s.see}
	for p, seen := range s.seen {
		if !slices.Contains(observed, p) {
			s.seen[p] = 0
		} else if seen > 0 {
			w.After[p] = min(w.After[p], seen) // another consumer may have raised alerts past it
		} else {
			w.After[p] = min(w.After[p], s.joined)
		}
	}
	s.follower.Watch(w)
}

func (s *shift) see(t *index.Tree, c *schemas.Commit, news bool) {
	s.raiser.See(t, c, news)
	if p := t.Key.Partition(); news && c.Seq > s.seen[p] {
		s.seen[p] = c.Seq
		for _, o := range s.options.Observers {
			o.Observe(t.State, c)
		}
	}
}

// alertsEvery is how long an alert waits for others to share its write.
const alertsEvery = 200 * time.Millisecond

// keepAlerts never ends the shift with a failure of its own: guarding comes first.
func (s *shift) keepAlerts(ctx context.Context) error {
	var raised time.Time
	return every(ctx, alertsEvery, func() error {
		if !s.raiser.Urgent() && time.Since(raised) < indexEvery {
			return nil
		}
		err := s.raise(ctx)
		if raised = time.Now(); err != nil && ctx.Err() == nil {
			s.store.Logger.Warn("The guard consumer will try again.", "action", "alerts", "error", err)
			return journal.Pause(ctx, 10*afterError)
		}
		return nil
	})
}

func (s *shift) raise(ctx context.Context) error {
	s.mu.Lock()
	through := s.follower.Position()
	s.mu.Unlock()
	return s.raiser.Raise(ctx, through)
}

// Failing reports whether the consumer has stopped on an error, and has not yet got going again.
func (c *Consumer) Failing() bool { return c.failing.Load() }

// Status is how a consumer is getting on.
type Status struct {
	// Following is false as it starts, while its share changes, and if it has none. The rest is then empty.
	Following bool
	Guarded   []int // its share of the partitions
	// Lag is how far its newest unread commit stands after the last that it read, in sequence numbers.
	Lag uint64
	// Runs counts the unfinished runs in the partitions that it follows.
	Runs      map[schemas.Status]int
	Approvals int // requests that await an answer there
}

// Status reports on the consumer. It asks the server where the journal ends.
func (c *Consumer) Status(ctx context.Context) (Status, error) {
	status := Status{Runs: map[schemas.Status]int{}}
	s := c.current.Load()
	if s == nil {
		return status, nil
	}
	s.mu.Lock()
	position := s.follower.Position()
	for t := range s.follower.Followed() {
		status.count(t.State)
	}
	s.mu.Unlock()
	status.Following, status.Guarded = true, s.share
	for _, filter := range journal.TreeFilters(s.follower.Partitions()) {
		last, err := c.store.LastSeq(ctx, journal.Stream, filter)
		if err != nil {
			return status, err
		}
		status.Lag = max(status.Lag, max(last, position)-position)
	}
	return status, nil
}

func (s *Status) count(t *replay.Tree) {
	if t.Imported {
		return
	}
	for _, r := range t.Runs {
		if r.Finish == nil {
			s.Runs[r.Status()]++
		}
	}
	for _, ask := range t.Asks {
		if ask.Open() {
			s.Approvals++
		}
	}
}
