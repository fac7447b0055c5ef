package reins

import (
	"context"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

type (
	// Filter selects runs. Every field that is set must match.
	Filter = index.Filter
	// ApprovalRequest is a call that waits for a person.
	ApprovalRequest = operator.ApprovalRequest
	// Resolution is a person's word on a step that is in doubt.
	Resolution = operator.Resolution
	// Resumption says how a run is to go on.
	Resumption = operator.Resumption
	// Forking says where a fork begins, and how it differs from the original.
	Forking = operator.Forking
	// Ceiling is a tenant's daily ceiling. A zero field leaves that part as it is.
	Ceiling = operator.Ceiling
	// TenantDay is a tenant's ceiling, and its use of it today.
	TenantDay = operator.TenantDay
	// Target is the kind of thing that Disable turns off.
	Target = schemas.Target
)

// The targets of Disable.
const (
	TargetTool   = schemas.TargetTool
	TargetAgent  = schemas.TargetAgent
	TargetTenant = schemas.TargetTenant
)

// Runs lists the runs that match, newest first.
func (j *Journal) Runs(ctx context.Context, filter Filter) ([]Summary, error) {
	return index.List(ctx, j.engine.Store, filter)
}

// Operator does from Go what the CLI does. Each action is journaled under its name.
type Operator struct{ op operator.Operator }

// As returns an Operator that acts in a person's name.
func (j *Journal) As(name string) Operator {
	return Operator{operator.Operator{Store: j.engine.Store, Name: name}}
}

// In returns an Operator for one tenant's runs. Without it, an id must be unique across tenants.
func (o Operator) In(tenant string) Operator {
	o.op.Tenant = tenant
	return o
}

// Summary returns one run at a glance.
func (o Operator) Summary(ctx context.Context, id string) (Summary, error) {
	return o.op.Summary(ctx, id)
}

// Cancel stops a run and its descendants. Once it returns, no further step is admitted.
func (o Operator) Cancel(ctx context.Context, id, note string) error {
	return o.op.Cancel(ctx, id, note)
}

// Resume lets a halted or parked run go on, or changes the limits of a live one.
// A Worker then takes it up; a run that was started by Run needs another call of Run.
func (o Operator) Resume(ctx context.Context, id string, how Resumption) error {
	return o.op.Resume(ctx, id, how)
}

// Fork starts a new run from the answers that a run had at one of its steps, and
// returns its id. A Worker takes it up if it would the original; otherwise call
// Run with that id. It inherits no spend and no approval, and needs one for each
// call of a tool with which the original changed something.
func (o Operator) Fork(ctx context.Context, id string, how Forking) (string, error) {
	return o.op.Fork(ctx, id, how)
}

// Approvals lists the calls that wait for a person, oldest first: those of a run
// and its descendants, or with an empty id those of every run.
func (o Operator) Approvals(ctx context.Context, id string) ([]ApprovalRequest, error) {
	return o.op.Approvals(ctx, id)
}

// Approve licenses one call: that step, with those arguments, once. If another answer came first it returns ErrAnswered.
func (o Operator) Approve(ctx context.Context, requestID, note string) error {
	return o.op.Decide(ctx, requestID, true, note)
}

// Deny refuses one call. The model is given the note.
func (o Operator) Deny(ctx context.Context, requestID, note string) error {
	return o.op.Decide(ctx, requestID, false, note)
}

// Resolve records what really became of a step that is in doubt.
func (o Operator) Resolve(ctx context.Context, id string, word Resolution) error {
	return o.op.Resolve(ctx, id, word)
}

// Disable refuses further calls of a tool, or halts the runs of an agent or a tenant, until Enable.
func (o Operator) Disable(target Target, name, note string) error {
	return o.op.Switch(target, name, true, note)
}

// Enable undoes Disable. Runs that were halted stay so until they are resumed.
func (o Operator) Enable(target Target, name string) error {
	return o.op.Switch(target, name, false, "")
}

// SetFleetLimits caps every run's own limits, in flight or not. Zero Limits lift the cap.
func (o Operator) SetFleetLimits(limits Limits) error { return o.op.SetFleetLimits(limits) }

// SetCeiling changes a tenant's daily ceiling. What it has spent today counts toward it.
func (o Operator) SetCeiling(ctx context.Context, tenant string, c Ceiling) error {
	return o.op.SetCeiling(ctx, tenant, c)
}

// TenantDay reports a tenant's use of its ceiling today.
func (o Operator) TenantDay(ctx context.Context, tenant string) (TenantDay, error) {
	return o.op.TenantDay(ctx, tenant)
}
