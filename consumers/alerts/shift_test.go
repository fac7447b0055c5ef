package alerts

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

var seeds = flag.Int("seeds", 0, "how many simulated fleets of each kind to run; with -v the figures are printed")

// seeds is by default as many as take a moment.
func (f fleet) seeds() int { return cmp.Or(*seeds, max(1, 10_000/f.weekly)) }

// fleet is a simulated agent. Steps are log-normal, and so is the price of a run's steps.
type fleet struct {
	name                            string
	weekly                          int
	steps, stepSpread, price        float64
	budget, aborted, idle, repeated float64 // shares of runs
	failed                          float64
}

var fleets = []fleet{
	{"support", 2000, 10, 0.4, 0.01, 0.10, 0.05, 0.20, 0.15, 0.02},
	{"coding", 1000, 40, 0.8, 0.03, 0.25, 0.20, 0.25, 0.50, 0.02},
	{"batch", 20000, 5, 0.2, 0.001, 0.02, 0.01, 0.05, 0.02, 0.01},
}

type simulation struct {
	fleet
	random   *rand.Rand
	baseline baseline
	now      time.Time
}

func simulate(f fleet, seed int) *simulation {
	return &simulation{fleet: f, random: rand.New(rand.NewPCG(uint64(f.weekly), uint64(seed))), now: time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)}
}

func (s *simulation) run() []schemas.Alert {
	r := s.random
	s.now = s.now.Add(time.Duration(r.ExpFloat64() * float64(week) / float64(s.weekly)))
	e := ending{agent: s.name, at: s.now, reason: schemas.Completed, changedNothing: r.Float64() < s.idle}
	e.steps = int64(math.Ceil(s.steps * math.Exp(s.stepSpread*r.NormFloat64())))
	e.cost = schemas.USD(float64(e.steps) * s.price * math.Exp(0.3*r.NormFloat64()))
	switch x := r.Float64(); {
	case x < s.budget:
		e.reason = schemas.BudgetSteps
	case x < s.budget+s.aborted:
		e.reason = schemas.AbortedByModel
	case x < s.budget+s.aborted+s.failed:
		e.reason = schemas.Failed
	}
	if r.Float64() < s.repeated {
		e.repeats = 1 + r.Int64N(2)
	}
	return s.baseline.add(&e)
}

func (s *simulation) runs(n int) (alerts []schemas.Alert) {
	for range n {
		alerts = append(alerts, s.run()...)
	}
	return alerts
}

func TestASteadyWeekIsQuiet(t *testing.T) {
	t.Parallel()
	for _, f := range fleets {
		var weeks [2][3]int // the first and the second, by 0, 1, or more false alerts
		for seed := range f.seeds() {
			s := simulate(f, seed)
			for i := range weeks {
				weeks[i][min(len(s.runs(f.weekly)), 2)]++
			}
		}
		t.Logf("%-8s weeks with 0, 1 and more false alerts: first %v, second %v", f.name, weeks[0], weeks[1])
		assert.LessOrEqual(t, weeks[0][2]+weeks[1][2], f.seeds()/25, f.name)
	}
}

// doublings double one measure each. within lists the fleets in which 100 runs are mostly enough to tell.
var doublings = []struct {
	measure schemas.Measure
	double  func(*fleet)
	within  []string
}{
	{schemas.MeasureCostPerRun, func(f *fleet) { f.price *= 2 }, []string{"support", "coding", "batch"}},
	{schemas.MeasureCostPerCompleted, func(f *fleet) { f.failed += (1 - f.budget - f.aborted - f.failed) / 2 }, []string{"support", "batch"}},
	{schemas.MeasureStepsP95, func(f *fleet) { f.steps *= 2 }, []string{"support", "coding", "batch"}},
	{schemas.MeasureStepsP99, func(f *fleet) { f.steps *= 2 }, []string{"support", "batch"}},
	{schemas.MeasureBudgetShare, func(f *fleet) { f.budget *= 2 }, []string{"coding"}},
	{schemas.MeasureAbortedShare, func(f *fleet) { f.aborted *= 2 }, []string{"coding"}},
	{schemas.MeasureChangedNothingShare, func(f *fleet) { f.idle *= 2 }, []string{"support", "coding"}},
	{schemas.MeasureRepeatsPerRun, func(f *fleet) { f.repeated *= 2 }, []string{"coding"}},
}

// runsToCatch returns how many runs it takes until a measure has an alert, or limit.
func (s *simulation) runsToCatch(m schemas.Measure, limit int) int {
	for n := 1; n < limit; n++ {
		if slices.ContainsFunc(s.run(), func(a schemas.Alert) bool { return a.Shift.Measure == m }) {
			return n
		}
	}
	return limit
}

func TestADoublingIsCaught(t *testing.T) {
	t.Parallel()
	var trials, quick int
	for _, f := range fleets {
		took := make([][]int, len(doublings))
		for seed := range f.seeds() {
			steady := simulate(f, seed)
			steady.runs(f.weekly)
			stored, err := schemas.Marshal(steady.baseline)
			require.NoError(t, err)
			for i, d := range doublings {
				s := simulate(f, 1000*(i+1)+seed)
				s.baseline, s.now = *parse[baseline](stored), steady.now
				d.double(&s.fleet)
				took[i] = append(took[i], s.runsToCatch(d.measure, 2000))
			}
		}
		for i, d := range doublings {
			slices.Sort(took[i])
			inTime, _ := slices.BinarySearch(took[i], 101)
			caught, _ := slices.BinarySearch(took[i], 2000)
			t.Logf("%-8s %-23s median %4d runs; within 100: %3d%%; within 2000: %3d%%", f.name, d.measure, took[i][f.seeds()/2], 100*inTime/f.seeds(), 100*caught/f.seeds())
			if slices.Contains(d.within, f.name) {
				assert.GreaterOrEqual(t, caught, f.seeds()-f.seeds()/20, "%s %s", f.name, d.measure)
				assert.Positive(t, inTime, "%s %s", f.name, d.measure)
				trials, quick = trials+f.seeds(), quick+inTime
			}
		}
	}
	assert.GreaterOrEqual(t, 100*quick/trials, 80, "per cent caught within 100 runs")
}

func TestOneShiftIsOneAlertPerMeasure(t *testing.T) {
	s := simulate(fleets[0], 1)
	s.runs(500)
	s.price *= 2
	var got []schemas.Measure
	for _, a := range s.runs(1000) {
		got = append(got, a.Shift.Measure)
		assert.Greater(t, a.Shift.Recent, 1.5*a.Shift.Baseline)
		assert.Regexp(t, `^Agent "support": .* has risen from \$0\.1\d* to \$0\.\d+ over the last \d+ runs\.$`, a.Message)
	}
	assert.ElementsMatch(t, []schemas.Measure{schemas.MeasureCostPerRun, schemas.MeasureCostPerCompleted}, got)
}

func TestWhatWasAlwaysZeroOrConstant(t *testing.T) {
	feed := func(b *baseline, n int, e ending) (got []schemas.Measure) {
		for range n {
			for _, a := range b.add(&e) {
				got = append(got, a.Shift.Measure)
			}
		}
		_, err := schemas.Marshal(b) // it fails on NaN and infinities
		require.NoError(t, err)
		return got
	}
	var b baseline
	usual := ending{reason: schemas.Completed, steps: 10}
	assert.Empty(t, feed(&b, 500, usual))
	assert.Empty(t, feed(&b, 1, ending{reason: schemas.BudgetCost, steps: 1e6, cost: 1e6 * schemas.Dollar, repeats: 50}), "one odd run is no shift")
	assert.Empty(t, feed(&b, 50, ending{reason: schemas.Completed, steps: 11}), "nor is a small rise")
	assert.Subset(t, feed(&b, 50, ending{reason: schemas.BudgetSteps, steps: 20, repeats: 1, changedNothing: true}), []schemas.Measure{
		schemas.MeasureBudgetShare, schemas.MeasureStepsP95, schemas.MeasureStepsP99, schemas.MeasureRepeatsPerRun, schemas.MeasureChangedNothingShare,
	})
	assert.Empty(t, feed(&baseline{}, 3000, ending{reason: schemas.Failed, changedNothing: true}), "an agent that never completes")
	assert.Empty(t, feed(&baseline{}, 3000, ending{reason: schemas.Failed, cost: schemas.Cent}), "even if it costs money")
}

func TestOneOutlierDoesNotHideALaterShift(t *testing.T) {
	s := simulate(fleets[0], 1)
	s.runs(500)
	s.baseline.add(&ending{at: s.now, reason: schemas.Completed, steps: 10, cost: 500 * schemas.Dollar})
	s.runs(300)
	s.price *= 2
	assert.Less(t, s.runsToCatch(schemas.MeasureCostPerRun, 2000), 100)
}

func TestAStormIsGrouped(t *testing.T) {
	var s storm
	var out []schemas.Alert
	start := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	for i := range 3000 { // in five minutes
		at := start.Add(time.Duration(i) * 100 * time.Millisecond)
		id := fmt.Sprint(i)
		out = append(out, s.add(schemas.Alert{ID: id, Run: id, Kind: schemas.AlertHalted, At: at, Count: 1, Message: "Run " + id}, at)...)
	}
	out = append(out, s.release(start.Add(5*time.Minute)))
	var counts []int
	for _, a := range out {
		counts = append(counts, a.Count)
	}
	assert.Equal(t, []int{1, 1, 1, 1, 1, 595, 600, 600, 600, 600}, counts)
	assert.Equal(t, "595 more within 59s, such as: Run 5", out[5].Message)
	assert.Len(t, out[5].Runs, groupRuns)

	calm := schemas.Alert{ID: "calm", Kind: schemas.AlertHalted, At: start.Add(7 * time.Minute)}
	assert.Equal(t, []schemas.Alert{calm}, s.add(calm, calm.At))
}
