package web

import (
	"context"
	"slices"
	"time"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// waiting holds the runs that need a person, oldest first.
type waiting struct {
	Approvals []*schemas.Summary `json:"approvals"`
	InDoubt   []*schemas.Summary `json:"in_doubt"`
	// HandedOver runs were escalated, diverged, kept crashing, or were aborted with needs_human.
	HandedOver []*schemas.Summary `json:"handed_over"`
}

// Count is the number of things to be done.
func (w waiting) Count() int {
	n := len(w.HandedOver)
	for _, s := range w.Approvals {
		n += s.Approvals
	}
	for _, s := range w.InDoubt {
		n += s.InDoubt
	}
	return n
}

func (s *Site) waiting(ctx context.Context, tenant string) (w waiting, err error) {
	runs, err := s.index.Runs(ctx, func(run *schemas.Summary) bool {
		return (run.Approvals > 0 || run.InDoubt > 0 || handedOver(run)) && (tenant == "" || run.Tenant == tenant) &&
			!run.Removed && !run.Imported && run.Damaged == "" && run.AcknowledgedBy == ""
	})
	type parking struct {
		tenant, id string
		reason     schemas.Reason
	}
	withChild := map[parking]bool{}
	for _, run := range slices.Backward(runs) {
		if run.Approvals > 0 {
			w.Approvals = append(w.Approvals, run)
		}
		if run.InDoubt > 0 && run.Status != schemas.Running { // its worker may yet settle it
			w.InDoubt = append(w.InDoubt, run)
		}
		if handedOver(run) {
			w.HandedOver, withChild[parking{run.Tenant, run.Parent, run.Reason}] = append(w.HandedOver, run), true
		}
	}
	w.HandedOver = slices.DeleteFunc(w.HandedOver, func(run *schemas.Summary) bool {
		return run.Status == schemas.Parked && withChild[parking{run.Tenant, run.ID, run.Reason}] // it only waits for that child
	})
	return w, err
}

func handedOver(s *schemas.Summary) bool {
	if s.Status == schemas.Parked {
		return s.Reason != schemas.NeedsApproval && s.Reason != schemas.InDoubt
	}
	return s.Status == schemas.Finished && s.NeedsHuman != ""
}

// asking returns a run's own steps whose approval can still be given. r may be nil.
func asking(r *replay.Run, now time.Time) (steps []*replay.Step) {
	if r == nil {
		return nil
	}
	for _, a := range r.Tree.Asks {
		if a.Step.Run == r && a.Open() && !a.Expired(now) {
			steps = append(steps, a.Step)
		}
	}
	return steps
}

// doubted returns a run's own steps whose outcome a person could settle. r may be nil.
func doubted(r *replay.Run) (steps []*replay.Step) {
	if r == nil {
		return nil
	}
	for _, s := range r.Steps {
		if s.Resolvable(true) {
			steps = append(steps, s)
		}
	}
	return steps
}
