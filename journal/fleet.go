package journal

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/replay"
)

// fleetView lets any goroutine read the operators' controls without a lock.
type fleetView struct {
	writer  *Writer[*replay.Controls]
	current atomic.Pointer[fleetVersion]
}

type fleetVersion struct {
	fleet    guards.Fleet
	replaced chan struct{}
}

// controlsQuiet keeps a process under a second behind the controls, even if every live message is lost.
const controlsQuiet = 500 * time.Millisecond

func (s *Store) followFleet(ctx context.Context) (err error) {
	f := &s.fleet
	f.current.Store(&fleetVersion{replaced: make(chan struct{})})
	if f.writer, err = openWriter(s, ControlsSubject, "the fleet's controls", controlsQuiet, &replay.Controls{}); err != nil {
		return err
	}
	f.writer.When(func(c *replay.Controls) bool {
		close(f.current.Swap(&fleetVersion{c.Fleet, make(chan struct{})}).replaced)
		return false
	})
	if err := f.writer.Sync(ctx); !errors.As(err, new(*replay.DamageError)) {
		return err
	}
	return nil // a damaged journal must open for inspection; Controls reports it to a run
}

// Controls returns the Writer of the operators' log. It stays open with the Store.
func (s *Store) Controls() *Writer[*replay.Controls] { return s.fleet.writer }

// Fleet returns the operators' controls as last heard.
func (s *Store) Fleet() guards.Fleet { return s.fleet.current.Load().fleet }

// FleetChanged returns a channel that is closed when Fleet next changes.
func (s *Store) FleetChanged() <-chan struct{} { return s.fleet.current.Load().replaced }
