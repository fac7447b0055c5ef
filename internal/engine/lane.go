package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/reins/reins/schemas"
)

// lane is one sequential thread of a run. Its positions are numbered in order,
// and its prefix keeps them apart from those of concurrent lanes.
type lane struct {
	session *session
	prefix  string   // of its keys; a lane's prefix extends its parent's
	locals  sync.Map // see Local

	// Guarded by the session's lock.
	count int
	inUse bool
}

type laneKey struct{}

// A step's context holds a nil lane, so that steps cannot nest.
func withLane(ctx context.Context, l *lane) context.Context {
	return context.WithValue(ctx, laneKey{}, l)
}

func laneOf(ctx context.Context) (*lane, error) {
	l, ok := ctx.Value(laneKey{}).(*lane)
	switch {
	case !ok:
		return nil, errNoRun
	case l == nil:
		return nil, errNested
	}
	return l, nil
}

func (s *session) lane(prefix string) *lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes == nil {
		s.lanes = map[string]*lane{}
	}
	if s.lanes[prefix] == nil {
		s.lanes[prefix] = &lane{session: s, prefix: prefix}
	}
	return s.lanes[prefix]
}

func (s *session) rootLane() *lane {
	if s.era > 0 {
		return &lane{session: s, prefix: "v" + strconv.Itoa(s.era+1) + ":"}
	}
	return &lane{session: s}
}

// position is a lane's turn at one key.
type position struct {
	*session
	lane *lane
	key  string
}

var errSharedLane = errors.New("two goroutines use one run's context at once: start them with Parallel, or give each a Branch")

// enter takes the lane's next position. The caller must leave it.
func enter(ctx context.Context) (position, error) {
	l, err := laneOf(ctx)
	if err != nil {
		return position{}, err
	}
	s := l.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return position{}, s.failure
	}
	// What follows a parked step in its lane, or in the lanes around it, would be
	// decided on an error that a replay will not see. Sibling lanes may go on.
	for _, p := range s.parks {
		if p.event.Reason == schemas.Diverged || strings.HasPrefix(p.prefix, l.prefix) || strings.HasPrefix(l.prefix, p.prefix) {
			return position{}, p.error()
		}
	}
	if l.inUse {
		return position{}, errSharedLane
	}
	l.inUse, l.count, s.busy = true, l.count+1, s.busy+1
	return position{s, l, l.prefix + strconv.Itoa(l.count)}, nil
}

func (p position) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lane.inUse = false
	if p.busy--; p.busy == 0 && p.idle != nil {
		close(p.idle)
		p.idle = nil
	}
}

// whenIdle returns a channel that is closed once no position is in progress.
func (s *session) whenIdle() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	idle := make(chan struct{})
	if s.busy == 0 {
		close(idle)
	} else {
		s.idle = idle
	}
	return idle
}

// park is a lane's reason to wait for a person.
type park struct {
	prefix string
	event  schemas.RunParked
	args   []byte
}

func (p park) error() error {
	return &StopError{Reason: p.event.Reason, Message: p.event.Message, Parked: true}
}

// park closes the lane. The run is recorded as parked when its function returns.
func (p position) park(event schemas.RunParked, args []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parks = append(p.parks, park{p.lane.prefix, event, args})
	return p.parks[len(p.parks)-1].error()
}

// Branch returns a context for a goroutine whose steps replay by key, whatever their timing.
func Branch(ctx context.Context, key string) context.Context {
	l, err := laneOf(ctx)
	if err != nil {
		return ctx // the first step reports it
	}
	if len(key) > MaxName {
		key = schemas.Digest([]byte(key))
	}
	return withLane(ctx, l.session.lane(l.prefix+strconv.Quote(key)+"."))
}

// Parallel calls each with 0 to n-1, at most limit at once, each in a lane of
// its own. It waits for all, and returns their errors joined.
func Parallel(ctx context.Context, n, limit int, each func(ctx context.Context, i int) error) error {
	p, err := enter(ctx)
	if err != nil {
		return err
	}
	defer p.leave()
	errs, places := make([]error, n), make(chan struct{}, limit)
	var all sync.WaitGroup
	for i := range n {
		places <- struct{}{}
		all.Add(1)
		laneCtx := withLane(ctx, &lane{session: p.session, prefix: fmt.Sprintf("%s.%d.", p.key, i)})
		spawn(func() ([]byte, error) { return nil, each(laneCtx, i) }, func(_ []byte, err error) {
			errs[i] = err
			<-places
			all.Done()
		})
	}
	all.Wait()
	// One stop stands for all, and comes first, so that errors.As finds it.
	if i := slices.IndexFunc(errs, func(err error) bool { return errors.As(err, new(*StopError)) }); i >= 0 {
		return errs[i]
	}
	return errors.Join(errs...)
}

type notice struct {
	schemas.Notice
	key string
}

// Notices returns, once each, the nudges and warnings that came with the steps
// of this lane and of the lanes below it.
func Notices(ctx context.Context) []schemas.Notice {
	l, err := laneOf(ctx)
	if err != nil {
		return nil
	}
	s := l.session
	s.mu.Lock()
	defer s.mu.Unlock()
	var mine []notice
	s.notices = slices.DeleteFunc(s.notices, func(n notice) bool {
		ours := strings.HasPrefix(n.key, l.prefix)
		if ours {
			mine = append(mine, n)
		}
		return ours
	})
	// By key, since concurrent lanes finish in another order on a replay.
	slices.SortStableFunc(mine, func(a, b notice) int {
		if len(a.key) != len(b.key) {
			return len(a.key) - len(b.key)
		}
		return strings.Compare(a.key, b.key)
	})
	var notices []schemas.Notice
	for _, n := range mine {
		notices = append(notices, n.Notice)
	}
	return notices
}
