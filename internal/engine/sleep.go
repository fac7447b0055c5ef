package engine

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Sleep waits for d, counted from the first time that the run got here.
func Sleep(ctx context.Context, d time.Duration) error {
	rec, err := atPosition(ctx, schemas.KindSleep, "sleep", nil, func(p position, id schemas.Call) (*record, []byte, error) {
		return p.store(schemas.ValueRecorded{Call: id, Until: p.engine.Store.Now().Add(d)}, nil, nil)
	})
	if err != nil {
		return err
	}
	l, _ := laneOf(ctx) // atPosition has found it
	cut, err := l.nextSleep()
	if err != nil {
		return err
	}
	s := l.session
	if cutSleeps[cut] == nil {
		if err := s.sleepUntil(ctx, rec.Value.Until); err != nil || ctx.Err() == nil || !s.engine.Store.Now().Before(rec.Value.Until) || s.dry {
			return err
		}
		if cut = sleepCancelled; errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			cut = sleepTimedOut
		}
	}
	_, err = atPosition(ctx, schemas.KindSleep, cut, nil, func(p position, id schemas.Call) (*record, []byte, error) {
		return p.store(schemas.ValueRecorded{Call: id, Until: s.engine.Store.Now()}, nil, nil)
	})
	return cmp.Or(err, cutSleeps[cut])
}

// A sleep that the agent's own context cuts short is followed in the log by one
// of these, so that a replay is given the same error.
const sleepCancelled, sleepTimedOut = "sleep cancelled", "sleep timed out"

var cutSleeps = map[string]error{sleepCancelled: context.Canceled, sleepTimedOut: context.DeadlineExceeded}

// nextSleep returns the name of the sleep that the log has at the lane's next position, or "".
func (l *lane) nextSleep() (name string, err error) {
	l.session.mu.Lock()
	key := l.prefix + strconv.Itoa(l.count+1)
	l.session.mu.Unlock()
	err = l.session.view(func(r *replay.Run) {
		if s := r.Step(key); s != nil && s.Kind == schemas.KindSleep {
			name = s.Name
		}
	})
	return name, err
}
