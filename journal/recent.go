package journal

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/reins/reins/schemas"
)

// recent holds the commits that this process has lately stored, by sequence
// number. While nobody else writes, they are the whole of the stream, and a
// follower need not have the server send them back to be decoded again.
type recent struct {
	mu   sync.Mutex
	ring []ownCommit // nil until someone follows
}

type ownCommit struct {
	subject string
	commit  *schemas.Commit
	stored  time.Time
}

const (
	recentCommits = 1 << 14
	// soleWriterAfter is how many commits in a row must be this process's own before a follower leaves the server.
	soleWriterAfter = 128
	// ownPatience is how long after one commit the next may take. Then it is
	// another's, or there is none, and either way the server is asked.
	ownPatience = 100 * time.Millisecond
	ownPause    = 25 * time.Millisecond
)

func (r *recent) start() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ring == nil {
		r.ring = make([]ownCommit, recentCommits)
	}
}

// add takes a commit that is stored and folded. Nobody may change it afterwards.
func (r *recent) add(subject string, c *schemas.Commit, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ring != nil {
		r.ring[c.Seq%recentCommits] = ownCommit{subject, c, now}
	}
}

func (r *recent) get(seq uint64) (own ownCommit, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	own = r.ring[seq%recentCommits]
	return own, own.commit != nil && own.commit.Seq == seq
}

// soleWriter reports whether the commits just before seq are all this process's.
func (r *recent) soleWriter(seq uint64) bool {
	for back := uint64(1); back <= soleWriterAfter; back++ {
		if _, ok := r.get(seq - back); !ok {
			return false
		}
	}
	return true
}

// follow yields the commits after a sequence number for as long as they keep
// coming. It returns the last that it reached, and whether yield wants more.
func (r *recent) follow(ctx context.Context, after uint64, yield func(Message) bool) (reached uint64, more bool) {
	for last := time.Now(); ctx.Err() == nil; {
		switch own, ok := r.get(after + 1); {
		case ok:
			if after, last = after+1, own.stored; !yield(Message{Subject: own.subject, Commit: own.commit, Seq: after}) {
				return after, false
			}
		case time.Since(last) > ownPatience:
			return after, true
		default:
			time.Sleep(ownPause)
		}
	}
	return after, true
}

// FollowTrees is Follow for the trees of some partitions. A message that this
// process stored may come with its Commit in place of its Data.
func (s *Store) FollowTrees(ctx context.Context, partitions []int, after uint64, yield func(Message) bool) error {
	q := Query{Stream: Stream, Filters: TreeFilters(partitions), After: after}
	if len(partitions) < Partitions {
		return s.Follow(ctx, q, yield) // other followers mean other writers
	}
	s.recent.start()
	for more := true; more; {
		delivered := 0 // enough to be worth the making of a consumer
		err := s.Follow(ctx, q, func(m Message) bool {
			q.After, more, delivered = m.Seq, yield(m), delivered+1
			return more && (delivered < soleWriterAfter || !s.recent.soleWriter(m.Seq))
		})
		if err != nil || !more {
			return err
		}
		q.After, more = s.recent.follow(ctx, q.After, func(m Message) bool { return !strings.HasPrefix(m.Subject, treePrefix) || yield(m) })
	}
	return nil
}
