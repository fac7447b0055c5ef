package alerts

import (
	"fmt"
	"math"
	"time"

	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/schemas"
)

// ending is how one run ended.
type ending struct {
	tenant, agent, run string
	at                 time.Time
	reason             schemas.Reason
	steps, repeats     int64
	cost               schemas.Money
	changedNothing     bool
}

// baseline is what is usual for one agent of one tenant, and the evidence that it has changed.
//
// Each measure has a CUSUM test (Page, 1954): every run adds the logarithm of how
// much likelier it is if the measure has doubled, the sum never falls below
// zero, and an alert is raised when it passes a threshold.
type baseline struct {
	Runs    float64                    `json:"runs"` // each fades over a week
	First   time.Time                  `json:"first"`
	At      time.Time                  `json:"at"`
	Watches map[schemas.Measure]*watch `json:"watches"`
}

// watch is the test of one measure.
type watch struct {
	Usual sample `json:"usual"`
	// Runs wait in these before they count as usual, so that a shift is not learnt before it is seen.
	Older sample `json:"older,omitzero"`
	Newer sample `json:"newer,omitzero"`

	Evidence float64 `json:"evidence,omitzero"`
	Suspect  sample  `json:"suspect,omitzero"` // the runs since Evidence was last zero

	test test // fitted to Usual; nil until it is needed
}

const (
	week = 7 * 24 * time.Hour
	// warmUp is how many runs a baseline needs, at first and after each alert.
	warmUp = 100
	// delay is how many runs each waiting sample takes.
	delay = 100
	// memory is about how many runs a baseline stands for, unless a day has more.
	memory = 2000
	// quietWeek is the fewest runs that a week is taken to have.
	quietWeek = 1000
	// fewestRuns is how many runs an alert takes at least, however odd they are.
	fewestRuns = 5
)

// add takes in a run, and returns an alert for each measure that it shows to have shifted.
func (b *baseline) add(e *ending) (alerts []schemas.Alert) {
	if b.Watches == nil {
		b.Watches, b.First = map[schemas.Measure]*watch{}, e.at
	}
	faded := func(d time.Duration) float64 { return math.Exp(-float64(d) / float64(week)) }
	if e.at.After(b.At) {
		b.Runs, b.At = b.Runs*faded(e.at.Sub(b.At)), e.at
	}
	b.Runs++
	weekly := b.Runs / (1 - faded(max(b.At.Sub(b.First), week/14))) // a young agent's week is not over
	for _, m := range measures {
		if b.Watches[m.name] == nil {
			b.Watches[m.name] = &watch{}
		}
		if shift := b.Watches[m.name].add(&m, m.of(e), weekly); shift != nil {
			alerts = append(alerts, shiftAlert(&m, e, shift))
		}
	}
	return alerts
}

func (w *watch) add(m *measure, o observation, weekly float64) *schemas.Shift {
	tamed := w.Usual.tame(o)
	if w.Usual.Runs < warmUp || (!o.ranked && w.Usual.Per < warmUp/10) {
		w.Usual.add(tamed)
		return nil
	}
	if w.test == nil {
		w.test = m.fit(&w.Usual)
	}
	// False alerts come about once in exp(threshold)/drift runs, so a busy agent needs more evidence.
	threshold := math.Log(max(weekly, quietWeek) * max(w.test.drift(), 0.005) / m.falsePerWeek)
	if w.Evidence += min(w.test.score(tamed), threshold/(fewestRuns-0.5)); w.Evidence <= 0 {
		w.Evidence, w.Suspect = 0, sample{}
	} else {
		w.Suspect.add(o)
	}
	if w.Evidence >= threshold {
		shift := &schemas.Shift{Measure: m.name, Baseline: m.value(&w.Usual), Recent: m.value(&w.Suspect), Runs: int(w.Suspect.Runs)}
		*w = watch{} // the new level is learnt, so one shift is one alert
		return shift
	}
	// Nothing is learnt while the evidence mounts, or a slow test would never finish.
	if w.Newer.add(tamed); w.Newer.Runs >= delay && (w.Evidence < threshold/4 || w.Newer.Runs >= memory/2) {
		w.Usual.merge(&w.Older, max(memory, weekly/7))
		w.Older, w.Newer, w.test = w.Newer, sample{}, nil
	}
	return nil
}

func shiftAlert(m *measure, e *ending, shift *schemas.Shift) schemas.Alert {
	who := "Agent " + quote(e.agent)
	if e.agent == "" {
		who = "Runs that name no agent"
	}
	shift.Baseline, shift.Recent = significant(shift.Baseline), significant(shift.Recent)
	return schemas.Alert{
		ID:   newID(schemas.AlertShift, e.tenant, e.run, e.at.UTC().Format(time.RFC3339Nano), string(m.name)),
		Kind: schemas.AlertShift, At: e.at, Tenant: e.tenant, Count: 1, Agent: secrets.MaskText(e.agent), Shift: shift,
		Message: fmt.Sprintf("%s: %s has risen from %s to %s over the last %d runs.", who, m.noun, m.format(shift.Baseline), m.format(shift.Recent), shift.Runs),
	}
}

// significant rounds to three digits.
func significant(x float64) float64 {
	if x <= 0 {
		return 0
	}
	scale := math.Pow(10, max(2-math.Floor(math.Log10(x)), 0))
	return math.Round(x*scale) / scale
}
