package replay

import (
	"fmt"
	"time"

	"github.com/reins/reins/schemas"
)

// State is what a log folds into.
type State interface {
	// Apply folds one event. An error means that the event cannot follow those before it.
	Apply(e schemas.Event, at time.Time) error
	// Draft returns the record of changes that are not yet stored.
	Draft() *Draft
	reset()
}

// DamageError reports a log that cannot be folded past some commit, because
// any state built beyond it would be a guess.
type DamageError struct {
	Log string // what the log is of, such as `run "order-4711"`
	Seq uint64 // the store's sequence number of the first message that failed
	Err error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the log of %s cannot be read at stream sequence %d: %v", e.Log, e.Seq, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

// Log folds the messages of one subject, in order.
type Log[S State] struct {
	Name  string
	State S
	Chain schemas.Chain
	Seq   uint64 // of the last message seen
	Base  uint64 // Seq of the latest base commit, before which nothing matters

	// Err is a *DamageError once a message has failed. Only a base commit clears
	// it: what stands before one may be in the middle of being deleted.
	Err error
}

// Add decodes and folds one message. It returns the commit if it was folded.
func (l *Log[S]) Add(data []byte, seq uint64, payloads bool) *schemas.Commit {
	c, err := schemas.DecodeCommit(data, seq, payloads)
	if err != nil {
		l.Fail(seq, fmt.Errorf("commit %d: %w", l.Chain.Index+1, err))
		return nil
	}
	if l.AddCommit(c); l.Err != nil {
		return nil
	}
	return c
}

// AddCommit folds a commit that is already decoded.
func (l *Log[S]) AddCommit(c *schemas.Commit) {
	l.Seq = c.Seq
	if l.Err != nil && !c.Base {
		return
	}
	if err := l.Chain.Extend(c); err != nil {
		l.Fail(c.Seq, err)
		return
	}
	if c.Base {
		l.State.reset()
		l.Base, l.Err = c.Seq, nil
	}
	for _, e := range c.Events {
		if err := l.State.Apply(e, c.At); err != nil {
			l.Fail(c.Seq, fmt.Errorf("commit %d: %s: %w", l.Chain.Index, schemas.TypeOf(e), err))
			return
		}
	}
}

// Fail records damage at a sequence number, unless earlier damage stands.
func (l *Log[S]) Fail(seq uint64, err error) {
	if l.Seq = seq; l.Err == nil {
		l.Err = &DamageError{l.Name, seq, err}
	}
}
