package alerts

import (
	"math"
)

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
