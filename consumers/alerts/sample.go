package alerts

import (
	"maps"
	"math"
	"slices"
)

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
