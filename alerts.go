package reins

import (
	"context"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/schemas"
)

type (
	// Alert is something that a person should know. It holds no goal, label, error text or payload.
	Alert = schemas.Alert
	// AlertKind says what an alert is about.
	AlertKind = schemas.AlertKind
	// AlertFilter selects alerts. The zero AlertFilter selects all.
	AlertFilter = alerts.Filter
	// Shift is a rise in one of an agent's measures, against its own baseline.
	Shift = schemas.Shift
	// Measure names the figure that has shifted, such as "steps_p95".
	Measure = schemas.Measure
)

// The kinds of alert.
const (
	AlertHalted         = schemas.AlertHalted
	AlertFailed         = schemas.AlertFailed
	AlertBudgetNear     = schemas.AlertBudgetNear
	AlertApprovalNeeded = schemas.AlertApprovalNeeded
	AlertInDoubt        = schemas.AlertInDoubt
	AlertDiverged       = schemas.AlertDiverged
	AlertEscalated      = schemas.AlertEscalated
	AlertOrphaned       = schemas.AlertOrphaned
	AlertCrashLoop      = schemas.AlertCrashLoop
	AlertCeilingNear    = schemas.AlertCeilingNear
	AlertCeilingReached = schemas.AlertCeilingReached
	AlertNoGuard        = schemas.AlertNoGuard
	AlertShift          = schemas.AlertShift
)

// Alerts lists the alerts that match, the latest first. It includes those of everything stored before the call.
func (j *Journal) Alerts(ctx context.Context, filter AlertFilter) ([]Alert, error) {
	if err := alerts.CatchUp(ctx, j.engine.Store); err != nil {
		return nil, err
	}
	return alerts.Recent(ctx, j.engine.Store, filter, 0)
}

// Subscribe gives handle each alert that the named subscriber has not had, in
// order, and then new ones as they come. It returns nil when ctx ends.
//
// An alert counts as had once handle returns nil; until then it is tried again,
// with backoff. After a crash one may come twice, with the same ID. A name keeps
// the tenant and kinds that it was first used with.
func (j *Journal) Subscribe(ctx context.Context, name string, filter AlertFilter, handle func(context.Context, Alert) error) error {
	subscription, err := alerts.Subscribe(ctx, j.engine.Store, name, filter)
	if err != nil {
		return err
	}
	return subscription.Follow(ctx, handle)
}
