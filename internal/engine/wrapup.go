package engine

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

const defaultWrapUpTime = 30 * time.Second

func wrapUpKey(r *replay.Run) string { return "wrap-up-" + strconv.Itoa(r.Generation+1) }

// wrapUp makes the one model call that a halted run may still make, if its
// allowance is intact and the tenant has room. The run ends either way.
func (s *session) wrapUp() error {
	rec, err := s.admitWrapUp()
	if err != nil || rec == nil {
		return err
	}
	soFar, err := s.outcome(nil)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(s.ctx))
	defer cancel(nil)
	_, stop := s.tree.When(func(t *replay.Tree) bool {
		if s.fenced(t) || t.Root.Cancelled {
			cancel(errors.New("the run was cancelled"))
		}
		return false
	})
	defer stop()
	call := &Call{Kind: schemas.KindModel, Run: func(ctx context.Context) ([]byte, error) { return s.hooks.WrapUp(ctx, soFar) }}
	_, _, err = (&step{position: position{session: s}, call: call}).execute(ctx, s.engine.ctx, rec)
	return err
}

func (s *session) admitWrapUp() (rec *record, err error) {
	store := s.engine.Store
	var granted *schemas.LeaseTaken
	for {
		var need *replay.LeaseNeed
		err = s.commit(func(tx *journal.TreeTx, r *replay.Run) {
			journal.Take(tx, granted)
			rec, need = nil, nil
			allowance, key := r.WrapUp, wrapUpKey(r)
			if allowance == nil || r.Cancelled || r.Halt.Guard == schemas.GuardSwitch || r.Step(key) != nil {
				return
			}
			timeout := min(allowance.Time, r.TimeLeft(store.Fleet(), tx.Now))
			draw := guards.Draw{Hold: allowance.Usage, NewStep: true, Model: true}
			if timeout <= 0 || r.Fits(draw, store.Fleet(), tx.Now).Action != guards.Allow {
				return
			}
			if need = r.Tree.NeedsLease(allowance.Usage, tx.Now); need == nil {
				tx.Add(&schemas.StepIntent{
					Call:   schemas.Call{Step: key, Kind: schemas.KindModel, Name: "wrap-up"},
					Effect: schemas.Read, Role: schemas.RoleWrapUp, Hold: allowance.Usage, TimeoutUS: timeout.Microseconds(),
				})
				rec = recordOf(r.Step(key))
			}
		})
		if err != nil || need == nil {
			return rec, err
		}
		if granted, _, err = store.Lease(store.Context(), s.tenant, s.key.TreeKey, *need); granted == nil {
			return nil, err
		}
	}
}
