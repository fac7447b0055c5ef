//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// row is one kind of measurement.
type row int

const (
	alone row = iota
	some
	crowd
	replay
	relaunch
	cancel
	firstStep
	disk
	warmUp // not shown
)

// rows gives each row's targets, as Reins's figure over that of the best peer and of bare.
var rows = [...]struct {
	title          string
	rate           bool // more is better
	toPeer, toBare float64
}{
	alone:     {"1 run, steps/s", true, 1.5, 0.85},
	some:      {"64 runs at once, steps/s", true, 2, 0},
	crowd:     {"512 runs at once, steps/s", true, 4, 0},
	replay:    {"Replay 10,000 steps on resume, ms", false, 1, 0},
	relaunch:  {"Launch to a new step after a crash at step 10,000, ms", false, 0.2, 0},
	cancel:    {"Cancel reaches 100 children, ms", false, 0.1, 0},
	firstStep: {"Empty directory to first step, ms", false, 1, 0},
	disk:      {"Disk per step, bytes", false, 1, 0},
}

// column is what was found for one system.
type column struct {
	name  string
	peer  bool
	found map[row][]float64
}

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// printTable writes Markdown: medians with their ranges, and the ratios of medians.
func printTable(w io.Writer, columns []column) {
	line := func(cells ...string) { fmt.Fprintln(w, "| "+strings.Join(cells, " | ")+" |") }
	headings := []string{"Work"}
	for _, c := range columns {
		headings = append(headings, c.name)
	}
	headings = append(headings, "reins / best peer", "reins / bare")
	line(headings...)
	line(slices.Repeat([]string{"---"}, len(headings))...)
	for r, about := range rows {
		cells, medians, best := []string{about.title}, map[string]float64{}, ""
		for _, c := range columns {
			figures := c.found[row(r)]
			if cells = append(cells, cell(figures)); len(figures) == 0 {
				continue
			}
			medians[c.name] = median(figures)
			if c.peer && (best == "" || (medians[c.name] > medians[best]) == about.rate) {
				best = c.name
			}
		}
		if len(medians) > 0 {
			line(append(cells, ratio(medians, best, about.toPeer, about.rate), ratio(medians, "bare", about.toBare, about.rate))...)
		}
	}
}

func cell(figures []float64) string {
	number := func(f float64) string {
		if f < 100 {
			return fmt.Sprintf("%.1f", f)
		}
		return fmt.Sprintf("%.0f", f)
	}
	switch len(figures) {
	case 0:
		return ""
	case 1:
		return number(figures[0])
	}
	return fmt.Sprintf("%s (%s to %s)", number(median(figures)), number(slices.Min(figures)), number(slices.Max(figures)))
}

func ratio(medians map[string]float64, other string, target float64, rate bool) string {
	if medians["reins"] == 0 || medians[other] == 0 {
		return ""
	}
	got := medians["reins"] / medians[other]
	text := fmt.Sprintf("%.2f x %s", got, other)
	if target == 0 {
		return text
	}
	bound, met := "at most", got <= target
	if rate {
		bound, met = "at least", got >= target
	}
	if !met {
		return fmt.Sprintf("%s: MISSES %s %g", text, bound, target)
	}
	return fmt.Sprintf("%s: meets %s %g", text, bound, target)
}
