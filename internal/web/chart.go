package web

import (
	"math"
	"slices"
	"time"

	"github.com/reins/reins/schemas"
)

// period is a stretch of time up to now, as the fleet's charts divide it.
type period struct {
	Name, Title string
	bars        int
	bar         time.Duration
	layout      string
}

const defaultPeriod = "24h"

var periods = []period{
	{"1h", "last hour", 30, 2 * time.Minute, "15:04"},
	{"24h", "last 24 hours", 24, time.Hour, "15:04"},
	{"7d", "last 7 days", 28, 6 * time.Hour, "Mon 15:04"},
	{"30d", "last 30 days", 30, day, "Jan 2"},
}

// edges returns when each bar starts, by the viewer's wall clock, and when the last one ends.
func (p period) edges(now time.Time) []time.Time {
	step := int(p.bar / time.Minute)
	last := (now.Hour()*60 + now.Minute()) / step
	edges := make([]time.Time, p.bars+1)
	for i := range edges {
		bar := last + 1 - p.bars + i
		if p.bar <= time.Hour { // a repeated or skipped hour is a bar like any other
			edges[i] = now.Truncate(time.Minute).Add(time.Duration(bar*step-now.Hour()*60-now.Minute()) * time.Minute)
		} else {
			edges[i] = time.Date(now.Year(), now.Month(), now.Day(), 0, bar*step, 0, 0, now.Location())
		}
	}
	return edges
}

// tones are the kinds of outcome, from the bottom of a bar.
var tones = []badge{
	{"completed", "completed"}, {"halted by a guard", "halted"}, {"failed", "failed"}, {"aborted", "aborted"},
	{"cancelled", "stopped"}, {"parked", "waiting"}, {"running", "live"},
}

// chart holds runs and their spend by when they started. Shares are of the chart's height.
type chart struct {
	Bars     []bar
	Legend   []badge
	Ticks    []string
	MostRuns int64
	MostCost schemas.Money
}

type bar struct {
	Label, Link string
	Runs        int64
	Cost        schemas.Money
	CostShare   float64
	Segments    []segment
}

type segment struct {
	badge
	Runs         int64
	Below, Share float64
}

func newChart(runs []*schemas.Summary, edges []time.Time, layout string) chart {
	c := chart{Bars: make([]bar, len(edges)-1)}
	for i := range c.Bars {
		link := address("/runs", nil, []any{"since", edges[i].Format(time.RFC3339), "until", edges[i+1].Format(time.RFC3339)})
		c.Bars[i] = bar{Label: edges[i].Format(layout), Link: link, Segments: make([]segment, len(tones))}
	}
	last := len(c.Bars) - 1
	c.Ticks = []string{c.Bars[0].Label, c.Bars[len(c.Bars)/2].Label, "now"}
	for _, run := range runs { // newest first
		for last > 0 && run.Started.Before(edges[last]) {
			last--
		}
		b, tone := &c.Bars[last], badgeOf(run.Status, run.Reason).Tone
		b.Runs, b.Cost = b.Runs+1, b.Cost+run.Cost
		b.Segments[slices.IndexFunc(tones, func(t badge) bool { return t.Tone == tone })].Runs++
		c.MostRuns, c.MostCost = max(c.MostRuns, b.Runs), max(c.MostCost, b.Cost)
	}
	c.MostRuns, c.MostCost = roundUp(c.MostRuns), roundUp(max(c.MostCost, schemas.Cent))
	for t, tone := range tones {
		if slices.ContainsFunc(c.Bars, func(b bar) bool { return b.Segments[t].Runs > 0 }) {
			c.Legend = append(c.Legend, tone)
		}
	}
	for i := range c.Bars {
		c.Bars[i].scale(c.MostRuns, c.MostCost)
	}
	return c
}

func (b *bar) scale(mostRuns int64, mostCost schemas.Money) {
	b.CostShare = float64(b.Cost) / float64(mostCost)
	below := 0.0
	for t := range b.Segments {
		s := &b.Segments[t]
		s.badge, s.Below, s.Share = tones[t], below, float64(s.Runs)/float64(mostRuns)
		below += s.Share
	}
	b.Segments = slices.DeleteFunc(b.Segments, func(s segment) bool { return s.Runs == 0 })
}

// roundUp returns the next round number for the top of an axis.
func roundUp[N ~int64](n N) N {
	unit := N(math.Pow10(int(math.Log10(float64(max(n, 1))))))
	if n < 3*unit && unit >= 10 {
		unit /= 2
	}
	return max((n+unit-1)/unit*unit, 1)
}
