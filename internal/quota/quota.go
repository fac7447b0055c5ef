// Package quota keeps a limit at the service behind a tool. It has logs of its
// own and reads no run's, so it holds whatever the orchestrator does.
package quota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Cap bounds calls and their total amount. A zero field does not bind.
type Cap struct {
	Calls  int64
	Amount int64 // in a unit of the tool's choosing, such as cents
}

// Config describes a limit. All processes that use one name share its counts.
type Config struct {
	Name   string
	PerRun Cap
	PerDay Cap
	Zone   *time.Location // of the day; UTC if nil
}

// Validate refuses a limit that has no name, or would never bind.
func (c Config) Validate() error {
	if min(c.PerRun.Calls, c.PerRun.Amount, c.PerDay.Calls, c.PerDay.Amount) < 0 || (c.PerRun == Cap{} && c.PerDay == Cap{}) {
		return errors.New("a tool's limit needs a cap per run or per day, and none may be negative")
	}
	return engine.CheckText("the name of a tool's limit", c.Name, engine.MaxName, true)
}

// Use is one call of the tool.
type Use struct {
	Run    string
	Key    string // its idempotency key
	Amount int64
}

// Conditions that callers can test for with errors.Is.
var (
	ErrExceeded = errors.New("the tool's limit is reached")
	ErrInvalid  = errors.New("the call cannot be counted")
)

const maxAmount = 1e15

// Take counts a call, once for each key, or returns ErrExceeded.
//
// The run's log is written first and the day's second. A crash in between
// counts a call that was not made against the run, never the other way round.
func Take(ctx context.Context, store *journal.Store, c Config, use Use) error {
	err := errors.Join(engine.CheckText("its run", use.Run, 4*engine.MaxID, true), engine.CheckText("its idempotency key", use.Key, engine.MaxName, true))
	if use.Amount < 0 || use.Amount > maxAmount {
		err = errors.Join(err, fmt.Errorf("its amount, %d, is negative or too large", use.Amount))
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	run, err := open(ctx, store, c.Name, "run "+use.Run)
	if err != nil {
		return err
	}
	defer run.Release()
	today := store.Now().In(cmp.Or(c.Zone, time.UTC)).Format(time.DateOnly)
	taken, err := take(run, c.PerRun, "in this run", schemas.QuotaTaken{Key: use.Key, Amount: use.Amount, Day: today})
	if err != nil {
		return err
	}
	// A retry after midnight belongs to the day of the first try.
	day, err := open(ctx, store, c.Name, "day-"+taken.Day)
	if err != nil {
		return err
	}
	time.AfterFunc(keepOpen, day.Release)
	// Keys come from callers, and two runs may choose the same one.
	taken.Key = schemas.CallDigest(use.Run, []byte(use.Key))
	if _, err = take(day, c.PerDay, "today", taken); !errors.Is(err, ErrExceeded) {
		return err
	}
	return errors.Join(err, run.Commit(func(tx *journal.Tx[*replay.Quota]) error {
		tx.Add(&schemas.QuotaReleased{Key: use.Key})
		return nil
	}))
}

// keepOpen spares a busy tool from reading the day's log again for each call.
const keepOpen = time.Minute

type writer = journal.Writer[*replay.Quota]

func open(ctx context.Context, store *journal.Store, name, scope string) (*writer, error) {
	w, err := store.Quota(name, scope)
	if err != nil {
		return nil, err
	}
	if err := w.Sync(ctx); err != nil {
		w.Release()
		return nil, err
	}
	return w, nil
}

func take(w *writer, limit Cap, scope string, e schemas.QuotaTaken) (taken schemas.QuotaTaken, err error) {
	err = w.Commit(func(tx *journal.Tx[*replay.Quota]) error {
		q := tx.State
		switch before := q.Taken[e.Key]; {
		case before != nil && before.Amount != e.Amount:
			return fmt.Errorf("%w: its idempotency key was used for the amount %d, not %d", ErrInvalid, before.Amount, e.Amount)
		case before != nil:
			taken = *before
			return nil
		case limit.Calls > 0 && int64(len(q.Taken)) >= limit.Calls:
			return fmt.Errorf("%w: %d of %d calls are used %s", ErrExceeded, len(q.Taken), limit.Calls, scope)
		case limit.Amount > 0 && e.Amount > limit.Amount-q.Amount:
			return fmt.Errorf("%w: %d of %d is used %s, and this call is for %d", ErrExceeded, q.Amount, limit.Amount, scope, e.Amount)
		}
		taken = e
		tx.Add(new(e))
		return nil
	})
	return taken, err
}
