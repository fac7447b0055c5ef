package stats

import (
	"math"
	"slices"

	"github.com/reins/reins/schemas"
)

// Row is one group of runs. Shares, which go from 0 to 1, percentiles and
// repeats are of the runs that have finished. Amounts are of all.
type Row struct {
	By map[Dimension]string `json:"by,omitempty"`

	Runs     int64                    `json:"runs"`
	Finished int64                    `json:"finished"`
	Reasons  map[schemas.Reason]int64 `json:"reasons"`
	Damaged  int64                    `json:"damaged,omitzero"` // runs whose figures stop where their log is damaged

	Steps     int64               `json:"steps"`
	Tokens    schemas.TokenTotals `json:"tokens"`
	Cost      schemas.Money       `json:"cost_usd"`
	Estimated schemas.Money       `json:"estimated_usd"` // the part of Cost that no provider reported
	Held      schemas.Money       `json:"held_usd"`      // for steps in flight; no part of Cost

	BudgetShare         float64        `json:"budget_share"`
	StepsP95            int64          `json:"steps_p95"` // of whole runs, with their descendants
	StepsP99            int64          `json:"steps_p99"`
	RepeatsPerRun       float64        `json:"repeats_per_run"`
	CostPerRun          schemas.Money  `json:"cost_per_run_usd"`
	CostPerCompleted    *schemas.Money `json:"cost_per_completed_usd"` // the cost of all runs; nil if none completed
	AbortedShare        float64        `json:"aborted_share"`
	ChangedNothingShare float64        `json:"changed_nothing_share"`

	values []string
}

type amounts struct {
	steps            int64
	spent, estimated schemas.Usage
	held             schemas.Money
}

func amountsOf(s *schemas.Summary) amounts {
	return amounts{s.Steps, schemas.Usage{Tokens: schemas.Tokens(s.Tokens), Cost: s.Cost}, s.Estimated, s.Held}
}

func (a *amounts) subtract(b amounts) {
	*a = amounts{a.steps - b.steps, a.spent.Minus(b.spent), a.estimated.Minus(b.estimated), a.held - b.held}
}

// tally is a Row that is being added up.
type tally struct {
	Row
	spent                             schemas.Usage
	stepCounts                        []int64
	onBudget, repeats, changedNothing int64
}

// add takes in some amounts, and the run that they belong to if it is new to the row.
func (t *tally) add(a amounts, run *node, isNew bool) {
	t.Steps, t.spent, t.Estimated, t.Held = t.Steps+a.steps, t.spent.Plus(a.spent), t.Estimated+a.estimated.Cost, t.Held+a.held
	if !isNew {
		return
	}
	if t.Runs++; run.Damaged != "" {
		t.Damaged++
	}
	if run.Status != schemas.Finished {
		return
	}
	if t.Finished++; t.Reasons == nil {
		t.Reasons = map[schemas.Reason]int64{}
	}
	t.Reasons[run.Reason]++
	t.stepCounts, t.repeats = append(t.stepCounts, run.Steps), t.repeats+run.Repeats
	if run.Reason.IsBudget() {
		t.onBudget++
	}
	if run.ChangedNothing {
		t.changedNothing++
	}
}

func (t *tally) row() Row {
	r := t.Row
	if r.Tokens, r.Cost = schemas.TokenTotals(t.spent.Tokens), t.spent.Cost; r.Runs > 0 {
		r.CostPerRun = r.Cost / schemas.Money(r.Runs)
	}
	if completed := r.Reasons[schemas.Completed]; completed > 0 {
		r.CostPerCompleted = new(r.Cost / schemas.Money(completed))
	}
	if r.Finished == 0 {
		return r
	}
	perRun := func(n int64) float64 { return math.Round(1e6*float64(n)/float64(r.Finished)) / 1e6 }
	r.BudgetShare, r.AbortedShare = perRun(t.onBudget), perRun(r.Reasons[schemas.AbortedByModel])
	r.RepeatsPerRun, r.ChangedNothingShare = perRun(t.repeats), perRun(t.changedNothing)
	slices.Sort(t.stepCounts)
	percentile := func(p int64) int64 { return t.stepCounts[(p*r.Finished+99)/100-1] } // by nearest rank
	r.StepsP95, r.StepsP99 = percentile(95), percentile(99)
	return r
}
