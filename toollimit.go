package reins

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

// ToolLimit is a second limit, kept by the service behind a tool. It has logs of
// its own and reads no run's, so it holds even when the agent's side is wrong or
// absent. It is safe for concurrent use.
type ToolLimit struct {
	store  *journal.Store
	config ToolLimitConfig
}

// ToolLimitConfig describes a ToolLimit. All processes that use one name share its counts.
type ToolLimitConfig struct {
	Name   string
	PerRun ToolCap
	PerDay ToolCap
	Zone   *time.Location // of the day; UTC if nil
}

// ToolCap bounds calls and their total amount. A zero field does not bind.
type ToolCap struct {
	Calls  int64
	Amount int64 // in a unit of the tool's choosing, such as cents
}

// ToolUse is one call of a tool.
type ToolUse struct {
	Run    string
	Key    string // its idempotency key
	Amount int64
}

// ErrToolLimit means that a call would pass a ToolLimit.
var ErrToolLimit = errors.New("the tool's limit is reached")

var errBadUse = errors.New("the call cannot be counted")

// NewToolLimit returns a limit whose counts are kept in the journal.
func NewToolLimit(j *Journal, config ToolLimitConfig) (*ToolLimit, error) {
	run, day := config.PerRun, config.PerDay
	if min(run.Calls, run.Amount, day.Calls, day.Amount) < 0 || (run == ToolCap{} && day == ToolCap{}) {
		return nil, errors.New("a tool's limit needs a cap per run or per day, and none may be negative")
	}
	if err := engine.CheckText("the name of a tool's limit", config.Name, engine.MaxName, true); err != nil {
		return nil, err
	}
	return &ToolLimit{j.engine.Store, config}, nil
}

const (
	maxToolAmount = 1e15
	maxToolRun    = 32 << 10 // bytes: a tenant and a deep child's id, escaped for a header
)

func (use ToolUse) validate() error {
	if use.Amount < 0 || use.Amount > maxToolAmount {
		return fmt.Errorf("its amount, %d, is negative or too large", use.Amount)
	}
	return errors.Join(engine.CheckText("its run", use.Run, maxToolRun, true), engine.CheckText("its idempotency key", use.Key, engine.MaxName, true))
}

// Take counts a call before it is carried out, once for each run and key. After
// any error, such as ErrToolLimit, the call must not be carried out.
func (l *ToolLimit) Take(ctx context.Context, use ToolUse) error {
	if err := use.validate(); err != nil {
		return fmt.Errorf("%w: %w", errBadUse, err)
	}
	// The run's log is written first and the day's second. A crash in between
	// counts a call that was not made against the run, never the other way round.
	run, err := l.open(ctx, "run "+use.Run)
	if err != nil {
		return err
	}
	defer run.Release()
	today := l.store.Now().In(cmp.Or(l.config.Zone, time.UTC)).Format(time.DateOnly)
	taken, err := l.config.PerRun.take(run, "in this run", schemas.QuotaTaken{Key: use.Key, Amount: use.Amount, Day: today})
	if err != nil {
		return err
	}
	// A retry after midnight belongs to the day of the first try.
	day, err := l.open(ctx, "day-"+taken.Day)
	if err != nil {
		return err
	}
	time.AfterFunc(keepDayOpen, day.Release)
	// Keys come from callers, and two runs may choose the same one.
	taken.Key = schemas.CallDigest(use.Run, []byte(use.Key))
	if _, err = l.config.PerDay.take(day, "today", taken); !errors.Is(err, ErrToolLimit) {
		return err
	}
	return errors.Join(err, run.Commit(func(tx *journal.Tx[*replay.Quota]) error {
		tx.Add(&schemas.QuotaReleased{Key: use.Key})
		return nil
	}))
}

// keepDayOpen spares a busy tool from reading the day's log again for each call.
const keepDayOpen = time.Minute

type quotaWriter = journal.Writer[*replay.Quota]

func (l *ToolLimit) open(ctx context.Context, scope string) (*quotaWriter, error) {
	w, err := l.store.Quota(l.config.Name, scope)
	if err != nil {
		return nil, err
	}
	if err := w.Sync(ctx); err != nil {
		w.Release()
		return nil, err
	}
	return w, nil
}

// take stores e if it fits, and returns the first call that was counted under its key.
func (c ToolCap) take(w *quotaWriter, scope string, e schemas.QuotaTaken) (taken schemas.QuotaTaken, err error) {
	err = w.Commit(func(tx *journal.Tx[*replay.Quota]) error {
		q := tx.State
		switch before := q.Taken[e.Key]; {
		case before != nil && before.Amount != e.Amount:
			return fmt.Errorf("%w: its idempotency key was used for the amount %d, not %d", errBadUse, before.Amount, e.Amount)
		case before != nil:
			taken = *before
			return nil
		case c.Calls > 0 && int64(len(q.Taken)) >= c.Calls:
			return fmt.Errorf("%w: %d of %d calls are used %s", ErrToolLimit, len(q.Taken), c.Calls, scope)
		case c.Amount > 0 && e.Amount > c.Amount-q.Amount:
			return fmt.Errorf("%w: %d of %d is used %s, and this call is for %d", ErrToolLimit, q.Amount, c.Amount, scope, e.Amount)
		}
		taken = e
		tx.Add(new(e))
		return nil
	})
	return taken, err
}
