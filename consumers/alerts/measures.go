package alerts

import (
	"fmt"
	"maps"
	"math"
	"slices"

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

// observation is what one run adds to a measure: to the two sides of a ratio, or to a ranking.
type observation struct {
	amount, per float64
	ranked      bool
	unusual     float64 // if not zero, the most that it counts for while the measure is nearly always zero
}

// sample adds up observations. Old ones fade, so counts need not be whole.
type sample struct {
	Runs    float64         `json:"runs,omitzero"`
	NonZero float64         `json:"non_zero,omitzero"`
	Amount  float64         `json:"amount,omitzero"`
	Squares float64         `json:"squares,omitzero"`
	Per     float64         `json:"per,omitzero"`
	Product float64         `json:"product,omitzero"` // of amount and per
	Ranks   map[int]float64 `json:"ranks,omitempty"`  // runs by amount, rounded to four bits
}

func (s *sample) add(o observation) {
	if s.Runs++; o.ranked {
		s.rank(rounded(o.amount), 1)
		return
	}
	s.Amount, s.Squares, s.NonZero = s.Amount+o.amount, s.Squares+o.amount*o.amount, s.NonZero+oneIf(o.amount > 0)
	s.Per, s.Product = s.Per+o.per, s.Product+o.amount*o.per
}

// tame caps an amount at many times the usual, so that one runaway does not blind the test for thousands of runs.
func (s *sample) tame(o observation) observation {
	const enough, times = 10, 20
	if s.NonZero >= enough {
		o.amount = min(o.amount, times*s.Amount/s.NonZero)
	} else if o.unusual > 0 {
		o.amount = min(o.amount, o.unusual)
	}
	return o
}

func rounded(x float64) int {
	fraction, exponent := math.Frexp(x)
	return int(math.Ldexp(math.Round(fraction*16)/16, exponent))
}

func (s *sample) rank(amount int, runs float64) {
	if s.Ranks == nil {
		s.Ranks = map[int]float64{}
	}
	s.Ranks[amount] += runs
}

// merge adds another sample, and fades this one so that the two stand for at most limit runs.
func (s *sample) merge(t *sample, limit float64) {
	keep := min(1, (limit-t.Runs)/s.Runs)
	s.Runs, s.Amount, s.Squares = keep*s.Runs+t.Runs, keep*s.Amount+t.Amount, keep*s.Squares+t.Squares
	s.Per, s.Product, s.NonZero = keep*s.Per+t.Per, keep*s.Product+t.Product, keep*s.NonZero+t.NonZero
	for amount, runs := range s.Ranks {
		if s.Ranks[amount] = math.Round(1000*keep*runs) / 1000; keep*runs < 0.01 {
			delete(s.Ranks, amount)
		}
	}
	for amount, runs := range t.Ranks {
		s.rank(amount, runs)
	}
}

func (s *sample) mean() float64 { return s.Amount / max(s.Per, 1) }

func (s *sample) quantile(q float64) float64 {
	below, last := 0.0, 0
	for _, last = range slices.Sorted(maps.Keys(s.Ranks)) {
		if below += s.Ranks[last]; below >= q*s.Runs {
			break
		}
	}
	return float64(last)
}

func (s *sample) above(amount float64) (runs float64) {
	for _, ranked := range slices.Sorted(maps.Keys(s.Ranks)) { // in order, so that every machine gets the same sum
		if float64(ranked) > amount {
			runs += s.Ranks[ranked]
		}
	}
	return runs
}

// test weighs runs as evidence that a measure has doubled.
type test interface {
	// score is the logarithm of how much likelier the observation is after a doubling.
	score(observation) float64
	// drift is by how much a usual run lowers the evidence, on average.
	drift() float64
}

// doubt is how many standard errors are added to a baseline, which is itself only a sample.
const doubt = 0.75

// countTest counts the runs whose amount is above a bar.
type countTest struct{ bar, usual, shifted float64 }

func (t countTest) score(o observation) float64 {
	if float64(rounded(o.amount)) > t.bar {
		return math.Log(t.shifted / t.usual)
	}
	return math.Log((1 - t.shifted) / (1 - t.usual))
}

func (t countTest) drift() float64 {
	return -t.usual*math.Log(t.shifted/t.usual) - (1-t.usual)*math.Log((1-t.shifted)/(1-t.usual))
}

// upperShare is the share of runs that count, erring on the high side, and never 0 or 1.
func upperShare(count, runs float64) float64 {
	p := (count + 0.5) / (runs + 1)
	return min(max(p+doubt*math.Sqrt(p*(1-p)/runs), 0.005), 0.999)
}

func fitShare(s *sample) test {
	p := upperShare(s.Amount, s.Runs)
	return countTest{0, p, min(max(2*p, p+0.01), (1+p)/2)}
}

// fitTail counts the runs that are well above a quantile, against how many would be if all were twice as long.
func fitTail(s *sample, q float64) test {
	bar := 1.25*s.quantile(q) + 1
	p := upperShare(s.above(bar), s.Runs)
	return countTest{bar, p, min(max(s.above(bar/2)/s.Runs, 3*p), (1+p)/2)}
}

// meanTest is the likelihood ratio of gamma distributions with the sample's spread.
type meanTest struct{ mean, shape float64 }

func (t meanTest) score(o observation) float64 {
	return t.shape * (o.amount/(2*t.mean) - math.Ln2*o.per)
}
func (t meanTest) drift() float64 { return t.shape * (math.Ln2 - 0.5) }

// steadiest bounds the shape, so that a small rise in a steady measure is no alert.
const steadiest = 4

// fitMean pretends to have seen one run with the amount unit, which gives a measure that was always zero a scale.
func fitMean(s *sample, unit float64) test {
	if s.Amount > 0 {
		unit = min(unit, s.Squares/s.Amount)
	}
	per := max(s.Per, 1)
	mean := (s.Amount + unit) / per
	variance := (s.Squares + unit*unit - 2*mean*s.Product + mean*mean*s.Per) / per
	shape := min(mean*mean/max(variance, math.SmallestNonzeroFloat64), steadiest)
	return meanTest{mean * (1 + doubt/math.Sqrt(shape*per)), shape}
}
