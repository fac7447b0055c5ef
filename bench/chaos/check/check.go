package check

import (
	"fmt"
	"slices"
	"strings"
)

// Rule is a promise that a round tests.
type Rule string

// The rules.
const (
	Lost       Rule = "no acknowledged event lost"
	Repeated   Rule = "no effect repeated"
	Overrun    Rule = "no limit passed"
	AfterHalt  Rule = "no step admitted after a halt"
	Unlicensed Rule = "no call without its intent, claim and approval"
	Hanging    Rule = "no run left hanging"
)

// Rules lists every rule.
var Rules = []Rule{Lost, Repeated, Overrun, AfterHalt, Unlicensed, Hanging}

// Report is what the checker found, and how much there was to judge.
type Report struct {
	Violations map[Rule][]string
	Reasons    map[string]int // runs, by why they ended

	Commits, Trees, Runs, Steps, Calls, Acknowledgements, Takeovers, Doubts, Approvals int
}

type judge struct {
	report Report
	trees  map[treeID]*history
}

type treeID struct{ tenant, tree string }

func (j *judge) violate(rule Rule, format string, args ...any) {
	j.report.Violations[rule] = append(j.report.Violations[rule], fmt.Sprintf(format, args...))
}

// Check compares a whole journal, in order, with the outside record.
func Check(messages []Message, record []Entry) Report {
	j := &judge{report: Report{Violations: map[Rule][]string{}, Reasons: map[string]int{}}, trees: map[treeID]*history{}}
	j.read(messages)
	j.report.Trees = len(j.trees)
	record = slices.Clone(record)
	slices.SortStableFunc(record, func(a, b Entry) int { return a.At.Compare(b.At) })
	j.checkAcknowledgements(record)
	j.checkCalls(record)
	j.checkBudgets(record)
	j.checkCeilings(record)
	for _, h := range j.trees {
		for path, r := range h.runs {
			if r.reason == "" {
				j.violate(Hanging, "the run %q of %s has not ended", path, h.name)
			}
		}
	}
	return j.report
}

func (j *judge) tree(id treeID) *history {
	if j.trees[id] == nil {
		j.trees[id] = &history{judge: j, name: id.tenant + "/" + id.tree, runs: map[string]*run{}, ops: map[string]*step{}}
	}
	return j.trees[id]
}

func (j *judge) read(messages []Message) {
	lengths, leases := map[string]int{}, map[string]string{}
	for _, m := range messages {
		c, err := parseCommit(m.Data)
		if err != nil {
			j.violate(Lost, "message %d does not parse: %v", m.Seq, err)
			continue
		}
		j.report.Commits++
		if lengths[m.Subject]++; c.Index != 0 && c.Index != lengths[m.Subject] {
			if !c.Base {
				j.violate(Lost, "%s has commit %d where commit %d should be", m.Subject, c.Index, lengths[m.Subject])
			}
			lengths[m.Subject] = c.Index
		}
		tokens := strings.Split(m.Subject, ".") // reins.tree.PARTITION.TENANT.TREE
		for i, e := range c.events {
			switch {
			case tokens[1] == "tree":
				j.tree(treeID{tokens[3], tokens[4]}).apply(c, &c.events[i])
			case e.Type == "lease_granted":
				leases[e.Lease] = m.Subject
			case e.Type == "lease_settled":
				delete(leases, e.Lease)
			}
			for _, open := range e.Open {
				leases[open.Lease] = m.Subject
			}
		}
	}
	for lease, ledger := range leases {
		j.violate(Hanging, "the lease %s of %s was never settled", lease, ledger)
	}
}

type opID struct {
	treeID
	op string
}

func (e Entry) treeID() treeID { return treeID{e.Tenant, e.Tree} }
func (e Entry) opID() opID     { return opID{e.treeID(), e.Op} }

func (j *judge) checkAcknowledgements(record []Entry) {
	seen := map[opID]string{}
	for _, e := range record {
		if e.What == Called || e.What == Limited || e.What == Ceiling {
			continue
		}
		j.report.Acknowledgements++
		h := j.tree(e.treeID())
		r, s := h.runs[e.Run], h.ops[e.Op]
		var stored bool
		switch e.What {
		case Submitted:
			stored = r != nil
		case Cancelled:
			for path := range lineage(e.Run) { // a run is also cancelled by the end of an ancestor
				above := h.runs[path]
				stored = stored || (above != nil && (above.halted || (path != e.Run && above.reason != "")))
			}
		case Returned:
			stored = s != nil && s.values[e.Value]
			if before, ok := seen[e.opID()]; ok && before != e.Value {
				j.violate(Lost, "%s of %s returned %s, and later %s", e.Op, h.name, before, e.Value)
			}
			seen[e.opID()] = e.Value
		default:
			stored = s != nil && s.decision == e.What
		}
		if !stored {
			j.violate(Lost, "%s lacks what was acknowledged: %s %s%s %s", h.name, e.What, e.Run, e.Op, e.Value)
		}
	}
}

func (j *judge) checkCalls(record []Entry) {
	type caller struct {
		opID
		pid int
	}
	first, calls := map[opID]Entry{}, map[caller]int{}
	for _, e := range record {
		if e.What != Called {
			continue
		}
		j.report.Calls++
		h, by := j.tree(e.treeID()), caller{e.opID(), e.PID}
		if calls[by]++; h.ops[e.Op] == nil || calls[by] > h.ops[e.Op].admitted[e.PID] {
			j.violate(Unlicensed, "process %d called %s of %s, and no intent was stored under its claim", e.PID, e.Op, h.name)
		}
		before, again := first[e.opID()]
		switch {
		case !again:
			first[e.opID()] = e
		case changesBlindly(e.Effect):
			j.violate(Repeated, "the %s %s of %s was done by process %d and again by %d", e.Effect, e.Op, h.name, before.PID, e.PID)
		case e.Effect == "idempotent" && e.Key != before.Key:
			j.violate(Repeated, "%s of %s was repeated under another idempotency key", e.Op, h.name)
		}
	}
}

// checkBudgets holds both the journal's figures and the real ones to each run's limits.
func (j *judge) checkBudgets(record []Entry) {
	type runID struct {
		treeID
		path string
	}
	limits, spent := map[runID]Entry{}, map[runID]int64{}
	for _, e := range record {
		switch e.What {
		case Limited:
			limits[runID{e.treeID(), e.Run}] = e
		case Called:
			for path := range lineage(e.Run) {
				spent[runID{e.treeID(), path}] += e.Cost
			}
		default:
		}
	}
	for id, limit := range limits {
		h := j.tree(id.treeID)
		r := h.runs[id.path]
		if r == nil {
			continue // it was stopped before it started
		}
		if limit.Steps > 0 && r.admitted > limit.Steps {
			j.violate(Overrun, "the run %q of %s was admitted %d of its %d steps", id.path, h.name, r.admitted, limit.Steps)
		}
		if limit.Cost > 0 && max(spent[id], r.peak) > limit.Cost {
			j.violate(Overrun, "the run %q of %s spent %d and held up to %d of its %d nano-dollars", id.path, h.name, spent[id], r.peak, limit.Cost)
		}
	}
}

// checkCeilings holds a tenant's real spend, at each moment, to its ceiling at that moment.
func (j *judge) checkCeilings(record []Entry) {
	ceilings, spent := map[string]int64{}, map[string]int64{}
	for _, e := range record {
		switch e.What {
		case Ceiling:
			ceilings[e.Tenant] = e.Cost
		case Called:
			if spent[e.Tenant] += e.Cost; ceilings[e.Tenant] > 0 && spent[e.Tenant] > ceilings[e.Tenant] {
				j.violate(Overrun, "the tenant %s spent %d of its %d nano-dollars", e.Tenant, spent[e.Tenant], ceilings[e.Tenant])
			}
		default:
		}
	}
}
