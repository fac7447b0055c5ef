package schemas

import "time"

// DefaultTenant owns the runs that name no tenant.
const DefaultTenant = "default"

// DefaultCeiling is the daily ceiling of a tenant for which none was set.
var DefaultCeiling = Spend{Cost: 1000 * Dollar, Tokens: 2_000_000_000, Runs: 1_000_000}

// CeilingSet changes a tenant's daily ceiling. What it leaves out stays as it was.
type CeilingSet struct {
	bare
	Tenant  string `json:"tenant"`
	Ceiling Spend  `json:"ceiling,omitzero"`
	Zone    string `json:"zone,omitzero" jsonschema:"The IANA time zone of the tenant's day."`
	By      string `json:"by"`
}

// CeilingReached records, once per day and ceiling, that a tenant was refused.
type CeilingReached struct {
	bare
	Message string `json:"message"`
}

// LeaseGranted sets aside a slice of a tenant's day for one tree. Granting the
// same lease again raises its amount and reports what it has spent.
type LeaseGranted struct {
	bare
	Lease  string    `json:"lease"`
	Tenant string    `json:"tenant,omitzero"`
	Tree   string    `json:"tree,omitzero" jsonschema:"The tree's subject token."`
	Since  time.Time `json:"since" jsonschema:"The lease counts toward the day that holds this time."`
	Amount Spend     `json:"amount"`
	Spent  Spend     `json:"spent,omitzero"`
}

// LeaseSettled closes a lease at what it spent.
type LeaseSettled struct {
	bare
	Lease string `json:"lease"`
	Spent Spend  `json:"spent,omitzero"`
}

// LedgerCarried restates a ledger, so that the commits before it can be dropped.
type LedgerCarried struct {
	bare
	Tenant  string         `json:"tenant"`
	Ceiling Spend          `json:"ceiling,omitzero"`
	Zone    string         `json:"zone,omitzero"`
	Reached time.Time      `json:"reached,omitzero"`
	Settled []Slot         `json:"settled,omitempty"`
	Open    []LeaseGranted `json:"open,omitempty"`
}

// Slot is the settled spend of the leases granted in one quarter of an hour.
type Slot struct {
	Start time.Time `json:"start"`
	Spent Spend     `json:"spent"`
}

// Target is what a switch turns off.
type Target string

// The targets of a switch.
const (
	TargetTool   Target = "tool"
	TargetAgent  Target = "agent"
	TargetTenant Target = "tenant"
)

// Targets lists every target.
var Targets = []Target{TargetTool, TargetAgent, TargetTenant}

// SwitchSet disables or enables a tool, an agent or a tenant across the fleet.
type SwitchSet struct {
	bare
	Target   Target `json:"target"`
	Name     string `json:"name"`
	Disabled bool   `json:"disabled"`
	By       string `json:"by"`
	Note     string `json:"note,omitzero"`
}

// FleetLimitsSet replaces the limits that cap every run's own.
type FleetLimitsSet struct {
	bare
	Limits Limits `json:"limits"`
	By     string `json:"by"`
}

// QuotaTaken counts one call against a limit kept at a tool.
type QuotaTaken struct {
	bare
	Key    string `json:"key" jsonschema:"The call's idempotency key."`
	Amount int64  `json:"amount,omitzero"`
	Day    string `json:"day" jsonschema:"The date that it counts toward."`
}

// QuotaReleased uncounts a call that another limit refused.
type QuotaReleased struct {
	bare
	Key string `json:"key"`
}
