package alerts

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// finding is an alert, or the end of a run for its agent's baseline, with the place of its cause.
type finding struct {
	partition int
	seq       uint64
	alert     *schemas.Alert
	ending    *ending
}

// finder turns commits into findings. It does no I/O.
type finder struct {
	fleet func() guards.Fleet
	memos map[*replay.Run]*memo // of runs that have not finished

	found []finding
	// spenders are the tenants whose ledgers have changed.
	spenders map[string]*spender

	commit    *schemas.Commit // the one in hand
	partition int
	news      bool
}

// memo is what a run's past says about its next alert. Replay rebuilds it.
type memo struct {
	held    bool             // by a worker
	warned  []schemas.Reason // the budgets that it has come near
	doubted []*schemas.StepIntent
}

// spender is when a tenant last drew on its ledger, and when it was refused.
type spender struct {
	at      time.Time
	refused []time.Time
}

func (f *finder) memo(r *replay.Run) *memo {
	if f.memos[r] == nil {
		f.memos[r] = &memo{}
	}
	return f.memos[r]
}

// see looks at a commit that has just been folded into t.
func (f *finder) see(t *replay.Tree, c *schemas.Commit, partition int, news bool) {
	f.commit, f.partition, f.news = c, partition, news
	for _, e := range c.Events {
		if schemas.IsCopy(e) {
			continue
		}
		switch e := e.(type) {
		case *schemas.StepIntent:
		case *schemas.LeaseTaken, *schemas.LeaseReturned:
			f.spent(t.Tenant, false)
		case schemas.RunEvent:
			f.seeRun(t.Run(e.RunPath()), e)
		}
	}
}

func (f *finder) seeRun(r *replay.Run, e schemas.RunEvent) {
	switch e := e.(type) {
	case *schemas.StepResult:
		f.budgets(r, e)
	case *schemas.RunClaimed:
		if f.memo(r).held {
			f.raise(r, schemas.AlertOrphaned, "", "", "lost its worker, and another has taken it up.")
		}
		f.memo(r).held = true
	case *schemas.RunReleased:
		if f.memo(r).held = false; e.Orphaned {
			f.raise(r, schemas.AlertOrphaned, "", "", "lost its worker, and waits for another.")
		}
	case *schemas.RunResumed:
		for m := range r.Family() {
			if f.memos[m] != nil {
				f.memos[m].warned = nil
			}
		}
	case *schemas.RunHalted:
		if r.Halt == e { // otherwise it came late, and did nothing
			f.halted(r, e)
		}
	case *schemas.ApprovalRequested:
		f.asked(r, r.Tree.Asks[e.Ask-1])
	case *schemas.RunParked:
		f.parked(r, e)
	case *schemas.RunFinished:
		f.finished(r, e)
	}
}

// raise adds an alert about a run. detail tells it from others of its kind in the same commit.
func (f *finder) raise(r *replay.Run, kind schemas.AlertKind, reason schemas.Reason, detail, predicate string) *schemas.Alert {
	if !f.news {
		return &schemas.Alert{}
	}
	a := &schemas.Alert{
		ID:   newID(kind, r.Tree.Tenant, r.ID(), f.commit.Sum, string(reason), detail),
		Kind: kind, At: f.commit.At, Tenant: r.Tree.Tenant, Count: 1,
		Run: secrets.MaskText(r.ID()), Agent: secrets.MaskText(r.Agent()), Reason: reason, Steps: r.StepCount, Cost: r.Spent.Cost,
		Message: "Run " + quote(r.ID()) + " " + predicate,
	}
	f.found = append(f.found, finding{partition: f.partition, seq: f.commit.Seq, alert: a})
	return a
}

func newID(kind schemas.AlertKind, parts ...string) string {
	sum := sha256.Sum256([]byte(string(kind) + "\x00" + strings.Join(parts, "\x00")))
	return "alert_" + hex.EncodeToString(sum[:12])
}

// maxName is how much of a name a message shows.
const maxName = 120

func quote(name string) string { return `"` + display.Short(name, maxName) + `"` }

func (f *finder) spent(tenant string, refused bool) {
	if !f.news {
		return
	}
	if f.spenders[tenant] == nil {
		f.spenders[tenant] = &spender{}
	}
	s, at := f.spenders[tenant], f.commit.At
	s.at = at
	// A quarter of an hour lies within one day in every time zone.
	if quarter := at.Truncate(15 * time.Minute); refused && !slices.ContainsFunc(s.refused, quarter.Equal) {
		s.refused = append(s.refused, quarter)
	}
}

// budgets warns once for each budget, however many descendants draw on it.
func (f *finder) budgets(r *replay.Run, e *schemas.StepResult) {
	var fleet guards.Fleet
	if len(e.Notices) > 0 { // the fleet's limits may have changed since, so go by the worker's word
		fleet = f.fleet()
	}
	for a := range r.Lineage() {
		if a.Halt != nil || a.Finish != nil {
			continue
		}
		for _, m := range a.Budget(fleet, a.Tree.At).Meters() {
			if m.Near() && !slices.Contains(f.memo(a).warned, m.Reason) {
				f.memo(a).warned = append(f.memo(a).warned, m.Reason)
				f.raise(a, schemas.AlertBudgetNear, m.Reason, "", "has used "+m.Usage()+".")
			}
		}
	}
}

func (f *finder) halted(r *replay.Run, e *schemas.RunHalted) {
	switch e.Reason {
	case schemas.Cancelled: // a person or a parent meant it
	case schemas.BudgetTenant: // the tenant's one alert stands for all its runs
		f.spent(r.Tree.Tenant, true)
	default:
		f.raise(r, schemas.AlertHalted, e.Reason, "", fmt.Sprintf("was halted (%s)%s", e.Reason, f.whyHalted(r, e)))
	}
}

// whyHalted ends the sentence about a halt. The halt's own message may quote a model or a person.
func (f *finder) whyHalted(r *replay.Run, e *schemas.RunHalted) string {
	var fullest guards.Meter
	share := func(m guards.Meter) float64 { return float64(m.Spent) / float64(max(m.Limit, 1)) }
	for _, m := range r.Budget(f.fleet(), r.Tree.At).Meters() {
		if m.Reason == e.Reason && m.Limit > 0 && m.Limit != schemas.Unlimited && share(m) >= share(fullest) {
			fullest = m
		}
	}
	switch {
	case fullest.Limit > 0:
		return ": it had used " + fullest.Usage() + "."
	case e.Abort != nil && e.Abort.NeedsHuman != "":
		return ", and the model asks for a person."
	}
	return at(r, e.Evidence) + "."
}

// at names the last of the steps in evidence, if there is one.
func at(r *replay.Run, evidence []int) string {
	for _, s := range slices.Backward(r.Steps) {
		if s.Number > 0 && slices.Contains(evidence, s.Number) {
			return " at " + label(s)
		}
	}
	return ""
}

func label(s *replay.Step) string { return fmt.Sprintf("step %d (%s)", s.Number, quote(s.Name)) }

func (f *finder) asked(r *replay.Run, ask *replay.Ask) {
	id := ask.ID()
	a := f.raise(r, schemas.AlertApprovalNeeded, schemas.NeedsApproval, fmt.Sprint(ask.Request.Ask), "needs approval for "+label(ask.Step)+".")
	a.Approval = secrets.MaskText(id)
}

func (f *finder) parked(r *replay.Run, e *schemas.RunParked) {
	f.memo(r).held = false
	f.doubts(r, func(s *replay.Step) bool { return s.State == replay.InDoubt })
	if e.Child != "" { // the child has its own alert
		return
	}
	switch e.Reason {
	case schemas.Diverged:
		f.raise(r, schemas.AlertDiverged, e.Reason, "", "is parked: its code no longer matches what it recorded"+at(r, e.Evidence)+".")
	case schemas.Escalated:
		f.raise(r, schemas.AlertEscalated, e.Reason, "", "is parked: a guard has handed it to a person"+at(r, e.Evidence)+".")
	case schemas.CrashLoop:
		f.raise(r, schemas.AlertCrashLoop, e.Reason, "", "is parked: it keeps losing its worker.")
	default:
	}
}

func (f *finder) doubts(r *replay.Run, doubtful func(*replay.Step) bool) {
	for _, s := range r.Steps {
		if doubtful(s) && !slices.Contains(f.memo(r).doubted, s.Last().Intent) {
			f.memo(r).doubted = append(f.memo(r).doubted, s.Last().Intent)
			f.raise(r, schemas.AlertInDoubt, schemas.InDoubt, s.Step, "does not know whether "+label(s)+" took effect.")
		}
	}
}

func (f *finder) finished(r *replay.Run, e *schemas.RunFinished) {
	f.doubts(r, (*replay.Step).Doubtful)
	delete(f.memos, r)
	if r.Parent == nil && r.Halt == nil && e.Reason != schemas.Completed {
		f.raise(r, schemas.AlertFailed, e.Reason, "", fmt.Sprintf("ended with an error (%s).", e.Reason))
	}
	// An end that came from outside says nothing about the agent.
	own := r.Parent == nil || (r.Start.Agent != "" && (r.Halt == nil || r.HaltedBy == r))
	// Nor does a run of which a fork copied a part.
	if f.news && own && r.Copied == 0 && e.Reason != schemas.Cancelled && e.Reason != schemas.Disabled && e.Reason != schemas.BudgetTenant {
		f.found = append(f.found, finding{partition: f.partition, seq: f.commit.Seq, ending: &ending{
			tenant: r.Tree.Tenant, agent: r.Start.Agent, run: r.ID(), at: f.commit.At,
			reason: e.Reason, steps: r.StepCount, repeats: r.Repeats, cost: r.Spent.Cost, changedNothing: r.ChangedNothing(),
		}})
	}
}
