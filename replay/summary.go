package replay

import (
	"cmp"
	"slices"

	"github.com/reins/reins/schemas"
)

// summaryGoal is how much of a goal a summary keeps.
const summaryGoal = 200

// Summaries returns a summary of each run, the root first.
func (t *Tree) Summaries() []schemas.Summary {
	if t.Removed != nil {
		return t.Removed.Runs
	}
	all := make([]schemas.Summary, len(t.Runs))
	for i, r := range t.Runs {
		all[i] = r.Summary()
	}
	return all
}

// Summary returns the run at a glance, as of the tree's last event.
func (r *Run) Summary() schemas.Summary {
	t := r.Tree
	s := schemas.Summary{
		ID: r.ID(), Root: t.ID, Tenant: t.Tenant,
		Agent: r.Start.Agent, Version: r.Start.Version, Goal: schemas.Clip(r.Start.Goal, summaryGoal), Labels: r.Labels(),
		Status: r.Status(), Steps: r.StepCount, Refusals: r.Refusals, Nudges: r.Nudges, Repeats: r.Repeats,
		Tokens: schemas.TokenTotals(r.Spent.Tokens), Cost: r.Spent.Cost, Held: r.Held.Cost,
		Estimated: r.Estimated, Excess: r.Excess,
		Started: r.Started, Ended: r.Ended, RunTimeMS: r.Elapsed(t.At).Milliseconds(), Children: r.descendants,
		ChangedNothing: r.ChangedNothing(), Imported: t.Imported, ForkOf: r.Start.ForkOf, Copied: r.Copied,
	}
	s.Reason, s.Message = r.Why()
	if r.Parent != nil {
		s.Parent = r.Parent.ID()
	}
	if r.Halt != nil && r.Halt.Abort != nil && r.HaltedBy == r {
		s.NeedsHuman = r.Halt.Abort.NeedsHuman
	}
	if r.Acknowledged != nil {
		s.AcknowledgedBy = r.Acknowledged.By
	}
	var table useTable
	for _, step := range r.Steps {
		if step.Doubtful() {
			s.InDoubt++
		}
		if step.Ask != nil && step.Ask.Open() {
			s.Approvals++
		}
		table.addStep(step)
	}
	s.Uses = table.uses
	return s
}

// maxUses bounds a summary. Further names are added up under one.
const maxUses = 100

// useTable adds up calls by model and by tool.
type useTable struct {
	uses   []schemas.Use
	places map[callName]int
}

func (t *useTable) add(use schemas.Use) {
	key := callName{use.Kind, use.Name}
	if _, ok := t.places[key]; !ok && len(t.uses) >= maxUses {
		key.name = "(others)"
	}
	place, ok := t.places[key]
	if !ok {
		place = len(t.uses)
		put(&Draft{}, &t.places, key, place)
		t.uses = append(t.uses, schemas.Use{Kind: key.kind, Name: key.name})
	}
	sum := &t.uses[place]
	sum.Calls, sum.Usage, sum.Estimated = sum.Calls+use.Calls, sum.Usage.Plus(use.Usage), sum.Estimated.Plus(use.Estimated)
}

func (t *useTable) addStep(s *Step) {
	if s.Copied {
		return
	}
	for i := range s.Attempts {
		a := &s.Attempts[i]
		use := schemas.Use{Kind: s.Kind, Name: s.Name, Usage: a.Charged}
		if a.Result != nil && s.Kind == schemas.KindModel {
			use.Name = cmp.Or(a.Result.Model, s.Name)
		}
		if a == s.Last() {
			use.Calls = 1
		}
		if a.Estimated {
			use.Estimated = a.Charged
		}
		t.add(use)
	}
}

// MergeUses adds up the uses of several runs.
func MergeUses(runs []schemas.Summary) []schemas.Use {
	var table useTable
	for i := range runs {
		for _, use := range runs[i].Uses {
			table.add(use)
		}
	}
	return table.uses
}

// Labels returns the run's labels. A child has its parent's too.
func (r *Run) Labels() map[string]string {
	var labels map[string]string
	for a := range r.Lineage() {
		for key, value := range a.Start.Labels {
			if _, ok := labels[key]; !ok {
				put(&Draft{}, &labels, key, value)
			}
		}
	}
	return labels
}

// Doubtful reports whether the step may have changed something without anyone knowing.
func (s *Step) Doubtful() bool { return s.Unknown && s.Effect != schemas.Read && s.State != InFlight }

// ChangedNothing reports whether the run has ended with no tool call, here or
// below, that changed anything or may have.
func (r *Run) ChangedNothing() bool {
	if r.Finish == nil || r.Changes > 0 || r.Tree.Imported {
		return false
	}
	for m := range r.Family() {
		for _, s := range m.Steps {
			if s.Doubtful() || (s.State == InFlight && s.Effect != schemas.Read) {
				return false
			}
		}
	}
	return true
}

// RemovedSummary returns what a removed tree's tombstone says of a run, or of
// the root if it does not list that one.
func (t *Tree) RemovedSummary(id string) schemas.Summary {
	i := slices.IndexFunc(t.Removed.Runs, func(s schemas.Summary) bool { return s.ID == id })
	return t.Removed.Runs[max(i, 0)]
}
