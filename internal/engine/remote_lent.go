package engine

import (
	"context"
	"strconv"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Lend returns the run of a Go agent as a Remote, for steps that begin in one
// call of the agent's and finish in another. It takes the lane's next position,
// and the Remote's keys lie below that, so they replay. Do not close it.
func Lend(ctx context.Context) (*Remote, error) {
	p, err := enter(ctx)
	if err != nil {
		return nil, err
	}
	defer p.leave()
	return &Remote{host: &Host{engine: p.engine}, guest: &guest{tree: p.tree}, key: p.session.key, lent: &p}, nil
}

// parkOn is AwaitPerson for a Go agent, which returns instead of waiting.
func (p position) parkOn(keys []string) error {
	var park *schemas.RunParked
	if err := p.view(func(r *replay.Run) {
		for i := 0; i < len(keys) && park == nil; i++ {
			park = waitOf(r.Step(p.key + keys[i]))
		}
	}); err != nil || park == nil {
		return err
	}
	if err := p.stopError(); err != nil {
		return err
	}
	return p.park(*park, nil)
}

// TakeAsRecorded lets a call stand for the one of its name that the log has at
// the lane's next position, whatever the arguments of that one.
func TakeAsRecorded(ctx context.Context, call *Call) error {
	l, err := laneOf(ctx)
	if err != nil {
		return err
	}
	l.session.mu.Lock()
	next := position{l.session, l, l.prefix + strconv.Itoa(l.count+1)}
	l.session.mu.Unlock()
	rec, err := next.look()
	if rec != nil && rec.Kind == call.Kind && rec.Name == call.Name {
		call.digest = rec.Digest
	}
	return err
}
