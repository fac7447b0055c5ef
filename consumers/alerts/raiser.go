package alerts

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Raiser raises the alerts of some partitions, from the commits that an
// index.Follower shows it. See may run beside the other methods, which are for one goroutine.
type Raiser struct {
	store      *journal.Store
	partitions []int
	guarding   bool // it works for a guard consumer

	mu     sync.Mutex
	finder finder
	urgent bool

	state state
	// What is taken from the finder stays here until it is stored.
	found    []finding
	ceilings []ceilingNews
	spenders map[string]*spender
	// lately are the spenders of the time before. A ledger is settled after its tree, so it is read twice.
	lately map[string]*spender
}

// NewRaiser returns the Raiser of a guard consumer's share.
func NewRaiser(ctx context.Context, store *journal.Store, partitions []int) (*Raiser, error) {
	r := &Raiser{store: store, partitions: partitions, guarding: true, state: state{store: store}}
	r.finder = finder{fleet: store.Fleet, memos: map[*replay.Run]*memo{}, spenders: map[string]*spender{}}
	if err := r.state.refresh(ctx); err != nil {
		return nil, err
	}
	through := r.After()
	last, err := store.LastSeq(ctx, journal.Stream, ">")
	if err == nil && last < slices.Max(through[:]) { // the journal was restored from a backup, or has lost its tail
		err = r.state.update(ctx, func(b *batch) {
			for p, seq := range b.head.Through {
				b.head.Through[p] = min(seq, last)
			}
		})
	}
	return r, err
}

// After returns where in the journal the Raiser needs commits from.
func (r *Raiser) After() index.Positions { return r.state.head.Through }

// See takes in a commit, as index.Watch describes. It does no I/O.
func (r *Raiser) See(t *index.Tree, c *schemas.Commit, news bool) {
	p := t.Key.Partition()
	if !slices.Contains(r.partitions, p) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	had := len(r.finder.found)
	r.finder.see(t.State, c, p, news)
	r.urgent = r.urgent || slices.ContainsFunc(r.finder.found[had:], func(f finding) bool { return f.alert != nil })
}

// Urgent reports whether an alert waits for Raise.
func (r *Raiser) Urgent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.urgent
}

// Raise stores the alerts whose causes stand at or before through, all of which
// See must have been given, and the groups that are due. After an error it may be called again.
func (r *Raiser) Raise(ctx context.Context, through uint64) error {
	err := r.gather(ctx, through)
	for done := false; err == nil && !done; {
		var ceilings, found int
		err = r.state.update(ctx, func(b *batch) { ceilings, found = r.fill(b, through) })
		if err == nil {
			r.ceilings, r.found = r.ceilings[ceilings:], r.found[found:]
			done = len(r.ceilings)+len(r.found) == 0
		}
	}
	if err == nil {
		r.ceilings, r.found = nil, nil
		err = r.release(ctx, false)
	}
	if err != nil {
		return fmt.Errorf("raise alerts: %w", err)
	}
	return nil
}

func (r *Raiser) gather(ctx context.Context, through uint64) error {
	r.mu.Lock()
	f := &r.finder
	n := len(f.found)
	for n > 0 && f.found[n-1].seq > through {
		n--
	}
	r.found, f.found = append(r.found, f.found[:n]...), slices.Clone(f.found[n:])
	if r.urgent = len(f.found) > 0; r.spenders == nil {
		r.spenders = map[string]*spender{}
	}
	for tenant, s := range f.spenders {
		if unread := r.spenders[tenant]; unread != nil {
			s.refused = append(unread.refused, s.refused...)
		}
		r.spenders[tenant] = s
	}
	clear(f.spenders)
	r.mu.Unlock()

	all := map[string]*spender{}
	maps.Copy(all, r.lately)
	maps.Copy(all, r.spenders)
	for tenant, s := range all {
		news, err := readCeiling(ctx, r.store, tenant, s)
		if err != nil {
			return err
		}
		r.ceilings = append(r.ceilings, news...)
	}
	r.lately, r.spenders = r.spenders, nil
	return nil
}

// fill puts in a batch as much as fits, and returns how much of each list that was.
func (r *Raiser) fill(b *batch, through uint64) (ceilings, found int) {
	b.head.Unguarded = b.head.Unguarded && !r.guarding
	for ; ceilings < len(r.ceilings); ceilings++ {
		if b.full() {
			return ceilings, 0
		}
		b.addCeiling(r.ceilings[ceilings])
	}
	for ; found < len(r.found); found++ {
		f := r.found[found]
		if found > 0 && b.full() && f.seq != r.found[found-1].seq {
			through = f.seq - 1
			break
		}
		if f.seq <= b.head.Through[f.partition] {
			continue // another process has dealt with it
		}
		if f.alert != nil {
			b.add(*f.alert)
			continue
		}
		subject := baselinePrefix + journal.Token(f.ending.tenant) + "." + journal.Token("-"+f.ending.agent)
		for _, a := range entry[baseline](b, subject).add(f.ending) {
			b.add(a)
		}
	}
	for _, p := range r.partitions {
		b.head.Through[p] = max(b.head.Through[p], through)
	}
	return ceilings, found
}

// release raises the groups that are due, or with all set every one.
func (r *Raiser) release(ctx context.Context, all bool) (err error) {
	for more := true; more && err == nil; {
		err = r.state.update(ctx, func(b *batch) {
			for subject, due := range r.state.held {
				if !b.full() && (all || !b.now.Before(due)) {
					b.alerts = append(b.alerts, entry[storm](b, subject).release(b.now))
				}
			}
			more = b.full()
		})
	}
	return err
}
