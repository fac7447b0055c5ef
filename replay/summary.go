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
		Status: r.Status(), Steps: r.StepCount, Refusals: r.Refusals, Nudges: r.Nudges,
		Tokens: schemas.TokenTotals(r.Spent.Tokens), Cost: r.Spent.Cost, Held: r.Held.Cost,
		Estimated: r.Estimated, Excess: r.Excess,
		Started: r.Started, Ended: r.Ended, RunTimeMS: r.Elapsed(t.At).Milliseconds(), Children: r.descendants,
		ChangedNothing: r.ChangedNothing(), Imported: t.Imported,
	}
	s.Reason, s.Message = r.Why()
	if r.Parent != nil {
		s.Parent = r.Parent.ID()
	}
	if r.Halt != nil && r.Halt.Abort != nil && r.HaltedBy == r {
		s.NeedsHuman = r.Halt.Abort.NeedsHuman
	}
	uses := map[callName]int{}
	for _, step := range r.Steps {
		if step.Doubtful() {
			s.InDoubt++
		}
		if step.Ask != nil && step.Ask.Open() {
			s.Approvals++
		}
		s.Uses = addUse(s.Uses, uses, step)
	}
	return s
}

// maxUses bounds a summary. Further names are added up under one.
const maxUses = 100

func addUse(uses []schemas.Use, places map[callName]int, s *Step) []schemas.Use {
	for i := range s.Attempts {
		a, key := &s.Attempts[i], callName{s.Kind, s.Name}
		if a.Result != nil && s.Kind == schemas.KindModel {
			key.name = cmp.Or(a.Result.Model, s.Name)
		}
		if _, ok := places[key]; !ok && len(uses) >= maxUses {
			key.name = "(others)"
		}
		place, ok := places[key]
		if !ok {
			place, places[key] = len(uses), len(uses)
			uses = append(uses, schemas.Use{Kind: key.kind, Name: key.name})
		}
		use := &uses[place]
		use.Usage = use.Usage.Plus(a.Charged)
		if i == len(s.Attempts)-1 {
			use.Calls++
		}
		if a.Estimated {
			use.Estimated = use.Estimated.Plus(a.Charged)
		}
	}
	return uses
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
