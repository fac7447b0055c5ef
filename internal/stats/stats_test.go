package stats_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/internal/stats"
	"github.com/reins/reins/schemas"
)

const dollar = schemas.Dollar

var endOfJanuary = time.Date(2027, 1, 31, 23, 50, 0, 0, time.UTC)

func use(kind schemas.Kind, name string, calls int64, cost schemas.Money) schemas.Use {
	return schemas.Use{Kind: kind, Name: name, Calls: calls, Usage: schemas.Usage{Cost: cost}}
}

// fleet has a tree of three that crosses midnight, a pruned run, a live one and an imported one.
func fleet() []schemas.Summary {
	february, acme := endOfJanuary.Add(time.Hour), map[string]string{"customer": "acme"}
	return []schemas.Summary{
		{
			ID: "a/b/c", Parent: "a/b", Root: "a", Tenant: "t", Agent: "search", Started: february, Labels: acme,
			Status: schemas.Finished, Reason: schemas.BudgetSteps, Steps: 2, Cost: dollar, Estimated: schemas.Usage{Cost: dollar},
			Uses: []schemas.Use{use(schemas.KindModel, "small", 2, dollar)},
		},
		{
			ID: "a/b", Parent: "a", Root: "a", Tenant: "t", Started: february, Labels: acme,
			Status: schemas.Finished, Reason: schemas.Failed, Steps: 5, Cost: 3 * dollar, Estimated: schemas.Usage{Cost: dollar},
			Uses: []schemas.Use{use(schemas.KindModel, "large", 3, 2*dollar)},
		},
		{
			ID: "a", Root: "a", Tenant: "t", Agent: "support", Started: endOfJanuary, Labels: acme, Repeats: 3,
			Status: schemas.Finished, Reason: schemas.Completed, Steps: 9, Cost: 7 * dollar, Estimated: schemas.Usage{Cost: dollar},
			Uses: []schemas.Use{use(schemas.KindModel, "large", 1, 3*dollar), use(schemas.KindTool, "refund", 3, dollar)},
		},
		{
			ID: "a", Root: "a", Tenant: "other", Agent: "support", Started: february, Removed: true, ChangedNothing: true,
			Status: schemas.Finished, Reason: schemas.BudgetCost, Steps: 20, Cost: 10 * dollar,
			Uses: []schemas.Use{use(schemas.KindModel, "large", 20, 10*dollar)},
		},
		{ID: "live", Root: "live", Tenant: "t", Agent: "support", Started: february, Status: schemas.Running, Steps: 1, Held: dollar},
		{ID: "log", Root: "log", Tenant: "t", Started: february, Imported: true, Status: schemas.Finished, Reason: schemas.Completed, Cost: 99 * dollar},
	}
}

func TestTotalCountsDescendantsOnce(t *testing.T) {
	assert.Equal(t, stats.Row{
		Runs: 3, Finished: 2, Reasons: map[schemas.Reason]int64{schemas.Completed: 1, schemas.BudgetCost: 1},
		Steps: 30, Cost: 17 * dollar, Estimated: dollar, Held: dollar,
		BudgetShare: 0.5, StepsP95: 20, StepsP99: 20, RepeatsPerRun: 1.5, ChangedNothingShare: 0.5,
		CostPerRun: 17 * dollar / 3, CostPerCompleted: new(17 * dollar),
	}, stats.Compute(fleet(), stats.Query{}).Total)
	assert.Equal(t, 99*dollar, stats.Compute(fleet(), stats.Query{Imported: true}).Total.Cost)
	assert.Zero(t, stats.Compute(nil, stats.Query{}).Total)
}

func TestRowsAddUpToTheTotal(t *testing.T) {
	for d, want := range map[stats.Dimension][]string{
		stats.Agent:             {"search 1 $1.00", "support 3 $16.00"},
		stats.Tenant:            {"other 1 $10.00", "t 2 $7.00"},
		stats.Label("customer"): {" 2 $10.00", "acme 1 $7.00"},
		stats.Labels:            {" 2 $10.00", "customer=acme 1 $7.00"},
		stats.Month:             {"2027-01 1 $7.00", "2027-02 2 $10.00"},
		stats.Week:              {"2027-W04 1 $7.00", "2027-W05 2 $10.00"},
		stats.Model:             {" 1 $1.00", "large 2 $15.00", "small 1 $1.00"},
		stats.Tool:              {" 2 $16.00", "refund 1 $1.00"},
	} {
		report := stats.Compute(fleet(), stats.Query{By: []stats.Dimension{d}})
		var got []string
		var sum schemas.Money
		for _, row := range report.Rows {
			got, sum = append(got, fmt.Sprint(row.By[d], " ", row.Runs, " ", row.Cost)), sum+row.Cost
		}
		assert.Equal(t, want, got, d)
		assert.Equal(t, report.Total.Cost, sum, d)
	}
}

func TestMatchKeepsTreesWhole(t *testing.T) {
	january := stats.Compute(fleet(), stats.Query{Match: func(s *schemas.Summary) bool { return s.Started.Month() == time.January }})
	assert.Equal(t, 7*dollar, january.Total.Cost)
	search := stats.Compute(fleet(), stats.Query{Match: func(s *schemas.Summary) bool { return s.Agent == "search" }})
	assert.Equal(t, dollar, search.Total.Cost)
	assert.Equal(t, map[schemas.Reason]int64{schemas.BudgetSteps: 1}, search.Total.Reasons)
}

func TestPeriodsFollowTheZone(t *testing.T) {
	report := stats.Compute(fleet(), stats.Query{By: []stats.Dimension{stats.Day}, Zone: time.FixedZone("Tokyo", 9*3600)})
	require.Len(t, report.Rows, 1)
	assert.Equal(t, "2027-02-01", report.Rows[0].By[stats.Day])
}

func manyRuns(n int) []schemas.Summary {
	runs := make([]schemas.Summary, n)
	for i := range runs {
		id := fmt.Sprint(i)
		runs[i] = schemas.Summary{
			ID: id, Root: id, Agent: fmt.Sprint("agent", i%20), Started: endOfJanuary.Add(time.Duration(i) * time.Minute),
			Status: schemas.Finished, Reason: schemas.Completed, Steps: int64(i + 1),
		}
	}
	return runs
}

func TestPercentilesGoByNearestRank(t *testing.T) {
	total := stats.Compute(manyRuns(200), stats.Query{}).Total
	assert.Equal(t, []int64{190, 198}, []int64{total.StepsP95, total.StepsP99})
}

func TestSecretsInLabelsAreMasked(t *testing.T) {
	runs := []schemas.Summary{{ID: "a", Labels: map[string]string{"api_key": "hunter2", "note": "sk-abcdefghijklmnopqrstuvwx"}}}
	report := stats.Compute(runs, stats.Query{By: []stats.Dimension{stats.Label("api_key"), stats.Label("note"), stats.Labels}})
	assert.Equal(t, map[stats.Dimension]string{
		"label:api_key": "[secret]", "label:note": "[secret]", "label": "api_key=[secret], note=[secret]",
	}, report.Rows[0].By)
}

func TestParseDimensions(t *testing.T) {
	by, err := stats.ParseDimensions([]string{" Agent", "LABEL:Customer", "label=a:b", "agent"})
	require.NoError(t, err)
	assert.Equal(t, []stats.Dimension{stats.Agent, stats.Label("Customer"), stats.Label("a:b")}, by)
	for want, names := range map[string][]string{
		"unknown dimension": {"colour"}, "which period": {"period"}, "only a label": {"agent:x"}, "never both": {"model", "tool"},
	} {
		_, err := stats.ParseDimensions(names)
		assert.ErrorContains(t, err, want)
	}
}

func BenchmarkCompute100000(b *testing.B) {
	runs := manyRuns(100_000)
	for b.Loop() {
		stats.Compute(runs, stats.Query{By: []stats.Dimension{stats.Agent, stats.Day}})
	}
}
