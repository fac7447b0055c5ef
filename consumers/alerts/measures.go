package alerts

import (
	"fmt"

	"github.com/reins/reins/schemas"
)

// measure is a figure that is watched for a rise.
type measure struct {
	name   schemas.Measure
	noun   string
	of     func(*ending) observation
	fit    func(*sample) test
	value  func(*sample) float64
	format func(float64) string
	// falsePerWeek is the rate of false alerts, for one agent, that its threshold aims at.
	falsePerWeek float64
}

// A run says little about a count and much about a size, so the counts get most of the false alerts that are allowed.
const falseCounts, falseSizes = 0.03, 0.008

var measures = []measure{
	share(schemas.MeasureBudgetShare, "the share of runs that end on a budget", func(e *ending) bool { return e.reason.IsBudget() }),
	percentile(schemas.MeasureStepsP95, 0.95),
	percentile(schemas.MeasureStepsP99, 0.99),
	{
		schemas.MeasureRepeatsPerRun, "the number of repetition interventions per run",
		func(e *ending) observation { return observation{amount: float64(e.repeats), per: 1, unusual: 2} },
		func(s *sample) test { return fitMean(s, 1) }, (*sample).mean, plain, falseCounts,
	},
	spend(schemas.MeasureCostPerRun, "spend per run", func(*ending) bool { return true }),
	spend(schemas.MeasureCostPerCompleted, "cost per completed task", func(e *ending) bool { return e.reason == schemas.Completed }),
	share(schemas.MeasureAbortedShare, "the share of runs that the model aborts", func(e *ending) bool { return e.reason == schemas.AbortedByModel }),
	share(schemas.MeasureChangedNothingShare, "the share of runs that change nothing", func(e *ending) bool { return e.changedNothing }),
}

func share(name schemas.Measure, noun string, counts func(*ending) bool) measure {
	return measure{
		name, noun, func(e *ending) observation { return observation{amount: oneIf(counts(e)), per: 1} },
		fitShare, (*sample).mean, func(x float64) string { return plain(significant(100*x)) + "%" }, falseCounts,
	}
}

func percentile(name schemas.Measure, q float64) measure {
	return measure{
		name, fmt.Sprintf("the p%.0f step count", 100*q),
		func(e *ending) observation { return observation{amount: float64(e.steps), ranked: true} },
		func(s *sample) test { return fitTail(s, q) }, func(s *sample) float64 { return s.quantile(q) }, plain, falseSizes,
	}
}

func spend(name schemas.Measure, noun string, counts func(*ending) bool) measure {
	const smallest = 0.001 // dollars
	return measure{
		name, noun, func(e *ending) observation {
			return observation{amount: e.cost.Float(), per: oneIf(counts(e))}
		},
		func(s *sample) test { return fitMean(s, smallest) }, (*sample).mean, func(x float64) string { return schemas.USD(x).String() }, falseSizes,
	}
}

func plain(x float64) string { return fmt.Sprintf("%g", x) }

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
