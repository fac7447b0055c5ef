package reins

import (
	"context"
	"encoding/json"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

type (
	// Filter selects runs. Every field that is set must match.
	Filter = index.Filter
	// ApprovalRequest is a call that waits for a person. It has the ID to approve
	// or deny; the call's Run, Tenant, Step, Name, Effect, Args and Digest; Why it
	// waits; and when it was Asked and Expires.
	ApprovalRequest = operator.ApprovalRequest
	// TenantDay is a Tenant's day, From and Until midnight in its Zone: the Ceiling,
	// what is Spent, what is Leased to live runs, and whether a run has Reached it.
	TenantDay = operator.TenantDay
	// Amounts is the Cost, Tokens and Runs of a TenantDay.
	Amounts = operator.Amounts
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

// Operator acts on runs and on the fleet, as a person does with the CLI.
// Each action is journaled under its name.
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

// Acknowledge records that a person has dealt with a run that has ended, which
// takes it out of the inbox. If someone else has, it returns ErrAnswered.
func (o Operator) Acknowledge(ctx context.Context, id, note string) error {
	return o.op.Acknowledge(ctx, id, note)
}

// Resumption says how a run is to go on.
type Resumption struct {
	// Limits replace the run's own, where they are set. What was spent still counts.
	Limits Limits
	// AcceptDivergence goes on with the code as it now is. No finished effect is repeated.
	AcceptDivergence bool
}

// Resume lets a halted or parked run go on, or changes the limits of a live one.
// A Worker then takes it up; a run that was started by Run needs another call of Run.
func (o Operator) Resume(ctx context.Context, id string, how Resumption) error {
	return o.op.Resume(ctx, id, operator.Resumption(how))
}

// Forking says where a fork begins, and how it differs from the original.
type Forking struct {
	At     int     // the number of the last step to copy, or 0 for none
	Result []byte  // if set, JSON that replaces the outcome of that step
	ID     string  // by default the root's, with -fork-1 or the next free number
	Policy *Policy // if set, it replaces the original's
	Limits Limits  // replace the policy's, where they are set
}

// Fork starts a new run from the answers that a run had at one of its steps, and
// returns its id. A Worker takes it up if it would the original; otherwise call
// Run with that id. It inherits no spend and no approval, and needs one for each
// call of a tool with which the original changed something.
func (o Operator) Fork(ctx context.Context, id string, how Forking) (string, error) {
	return o.op.Fork(ctx, id, operator.Forking(how))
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

// Resolution is a person's word on a step that is in doubt.
type Resolution struct {
	Step   int             // its number, which may be left out if only one is in doubt
	Done   bool            // the call took effect; otherwise it runs again
	Result json.RawMessage // what the agent is told that it returned; null by default
	Note   string
}

// Resolve records what really became of a step that is in doubt.
func (o Operator) Resolve(ctx context.Context, id string, word Resolution) error {
	return o.op.Resolve(ctx, id, operator.Resolution(word))
}

// Disable refuses further calls of a tool, or halts the runs of an agent or a tenant, until Enable.
func (o Operator) Disable(ctx context.Context, target Target, name, note string) error {
	return o.op.Switch(ctx, target, name, true, note)
}

// Enable undoes Disable. Runs that were halted stay so until they are resumed.
func (o Operator) Enable(ctx context.Context, target Target, name string) error {
	return o.op.Switch(ctx, target, name, false, "")
}

// SetFleetLimits caps every run's own limits, in flight or not. Zero Limits lift the cap.
func (o Operator) SetFleetLimits(ctx context.Context, limits Limits) error {
	return o.op.SetFleetLimits(ctx, limits)
}

// Ceiling is a tenant's daily ceiling. A zero field leaves that part as it is.
type Ceiling struct {
	Cost   Money
	Tokens Count
	Runs   Count  // root runs
	Zone   string // of the day: an IANA name, such as "Asia/Tokyo"; at first UTC
}

// SetCeiling changes a tenant's daily ceiling. What it has spent today counts toward it.
func (o Operator) SetCeiling(ctx context.Context, tenant string, c Ceiling) error {
	return o.op.SetCeiling(ctx, tenant, operator.Ceiling(c))
}

// TenantDay reports a tenant's use of its ceiling today.
func (o Operator) TenantDay(ctx context.Context, tenant string) (TenantDay, error) {
	return o.op.TenantDay(ctx, tenant)
}
