package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Host serves runs whose code is elsewhere, and comes to it request by request.
//
// Such a run is claimed in the name of its client, not of a process, and every
// Host that has lately heard from the client answers for that name. So any
// replica serves any request, and compare-and-set orders what they write. A run
// that falls idle is handed back, which is no crash, and its next request claims
// it again.
type Host struct {
	engine *Engine
	stop   context.CancelFunc
	tasks  sync.WaitGroup

	mu     sync.Mutex
	guests map[guestKey]*guest
}

type guestKey struct {
	journal.TreeKey
	worker string
	shared bool // by whoever has the run's key; otherwise it is one session's
}

// guest is one client's use of one tree.
type guest struct {
	guestKey
	tree  *journal.TreeWriter
	pings *nats.Subscription
	args  sync.Map // of tool calls in flight, by RunKey's path and step: it saves a read
	local sync.Map // what Remote.Local keeps

	// Guarded by the Host's lock.
	users   int
	heard   time.Time
	tending bool
}

const (
	// IdleAfter is how long a run with no step in flight stays claimed.
	IdleAfter = 30 * time.Second
	tendEvery = 250 * time.Millisecond
)

// NewHost returns a Host. Close it before the engine.
func (e *Engine) NewHost() *Host {
	ctx, stop := context.WithCancel(e.ctx)
	h := &Host{engine: e, stop: stop, guests: map[guestKey]*guest{}}
	h.tasks.Go(func() {
		for journal.Pause(ctx, tendEvery) == nil {
			h.tendAll()
		}
	})
	return h
}

// Store returns the journal that the Host writes.
func (h *Host) Store() *journal.Store { return h.engine.Store }

// ErrNotRemote means that an id belongs to a run that a Go program or a worker runs.
var ErrNotRemote = errors.New("the id belongs to a run that is not driven over HTTP")

// SpecError is a fault in a description of a run or a step.
type SpecError struct{ error }

// Create stores a root run for a client elsewhere. If the id is that of such a
// run already, the run keeps what it was started with.
func (h *Host) Create(ctx context.Context, spec Spec) (key journal.RunKey, created bool, err error) {
	defer func() { err = inRun(spec.ID, err) }()
	tree, start, err := h.engine.root(&spec, false)
	if err != nil {
		return key, false, SpecError{err}
	}
	// As a guest the tree stays open a while, so the client's first request need not read it back.
	rm, err := h.remote(journal.RunKey{TreeKey: tree}, "")
	if err != nil {
		return key, false, err
	}
	defer rm.Close()
	start.Remote = true
	if created, err = h.engine.create(ctx, rm.guest.tree, start, spec.Input, nil); err == nil {
		err = checkRemote(rm.guest.tree, "")
	}
	return rm.key, created, err
}

func checkRemote(w *journal.TreeWriter, path string) (err error) {
	viewErr := w.View(func(t *replay.Tree) {
		switch {
		case t.Removed != nil:
			err = ErrRemoved
		case t.Run(path) == nil:
			err = journal.ErrNoRun
		case !t.Root.Start.Remote:
			err = ErrNotRemote
		}
	})
	return errors.Join(viewErr, err)
}

// Open returns a run for one request. Close the Remote when that is over.
//
// session names a client that replays, and has the run to itself from its Start.
// With an empty session the run is shared by whoever has its key, and never replayed.
func (h *Host) Open(ctx context.Context, key journal.RunKey, session string) (*Remote, error) {
	rm, err := h.remote(key, session)
	if err != nil {
		return nil, err
	}
	// Another replica may have served the client's last request a moment ago.
	if err = rm.guest.tree.CatchUp(ctx); err == nil {
		err = checkRemote(rm.guest.tree, key.Path)
	}
	if err != nil {
		rm.Close()
		return nil, err
	}
	return rm, nil
}

func (h *Host) remote(key journal.RunKey, session string) (*Remote, error) {
	worker := "gateway-" + schemas.Digest([]byte(key.Suffix()))[:16]
	if session != "" {
		worker = "http-" + schemas.Digest([]byte(key.Suffix()), []byte(session))[:16]
	}
	g, err := h.admit(guestKey{key.TreeKey, worker, session == ""})
	return &Remote{host: h, guest: g, key: key}, err
}

func (h *Host) admit(key guestKey) (g *guest, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.guests == nil {
		return nil, journal.ErrClosed
	}
	if g = h.guests[key]; g == nil {
		g = &guest{guestKey: key}
		if g.tree, err = h.Store().Tree(key.TreeKey); err != nil {
			return nil, err
		}
		if g.pings, err = h.Store().AnswerPings(key.worker, func(journal.RunKey) bool { return true }); err != nil {
			g.tree.Release()
			return nil, err
		}
		h.guests[key] = g
	}
	g.users++
	return g, nil
}

func (g *guest) leave() {
	_ = g.pings.Unsubscribe() // fails only once the connection is closed
	g.tree.Release()
}

func (h *Host) store(g *guest, events func(*replay.Tree, time.Time) []schemas.Event) error {
	return h.Store().CommitTree(g.tree, func(tx *journal.TreeTx) error {
		for _, e := range events(tx.State, tx.Now) {
			if !tx.Full() {
				tx.Add(e)
			}
		}
		journal.AddChores(tx)
		return nil
	})
}

// Close hands back the runs that no other replica seems to be at work on. The
// requests in progress should have ended.
func (h *Host) Close() {
	h.stop()
	h.tasks.Wait()
	h.mu.Lock()
	guests := slices.Collect(maps.Values(h.guests))
	h.guests = nil
	h.mu.Unlock()
	var all sync.WaitGroup
	for _, g := range guests {
		all.Go(func() {
			defer g.leave()
			_ = h.store(g, func(t *replay.Tree, _ time.Time) (events []schemas.Event) { // failing that, the guard consumer does it
				for _, r := range t.Runs {
					if r.Worker == g.worker && !modelInFlight(r) {
						events = append(events, &schemas.RunReleased{On: r.On()})
					}
				}
				return events
			})
		})
	}
	all.Wait()
}
