package check

import (
	"iter"
	"strconv"
	"strings"
)

// history is what one tree's log says.
type history struct {
	*judge
	name string
	runs map[string]*run  // by path
	ops  map[string]*step // by the op in the arguments
}

type run struct {
	steps      map[string]*step
	pid        int // of the worker that has it, or zero
	generation int
	halted     bool
	reason     string // once it has ended

	// With its descendants:
	admitted int64
	charged  int64 // the usage of each attempt that has a result, and the hold of each that has none
	peak     int64 // of charged
}

type step struct {
	op       string
	charges  []int64     // by attempt
	admitted map[int]int // attempts, by the process that had the run
	values   map[string]bool
	over     bool // the agent has been given an outcome
	doubt    bool // the last attempt may have had its effect
	ask      int
	decision What
}

// lineage yields the path and those of its ancestors.
func lineage(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for p := path; yield(p) && p != ""; {
			p = p[:max(strings.LastIndexByte(p, '/'), 0)]
		}
	}
}

// pidOf reads a worker's name: host, process id, and six random characters.
func pidOf(worker string) int {
	name := worker[:max(len(worker)-7, 0)]
	pid, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	return pid
}

func (h *history) apply(c *commit, e *event) {
	if e.Type == "run_started" {
		h.runs[e.Run] = &run{steps: map[string]*step{}}
		h.report.Runs++
	}
	r := h.runs[e.Run]
	if r == nil {
		if e.Type != "piece" {
			h.violate(Lost, "%s has a %s of the run %q, which never started", h.name, e.Type, e.Run)
		}
		return
	}
	switch e.Type {
	case "run_claimed":
		r.pid = pidOf(e.Worker)
	case "run_released":
		r.pid = 0
		h.report.Takeovers++
	case "run_parked":
		r.pid = 0
	case "run_halted":
		r.halted = r.halted || (e.Generation == r.generation && r.reason == "")
	case "run_resumed":
		h.resume(e.Run)
	case "run_finished":
		r.pid, r.reason = 0, e.Reason
		if h.report.Reasons[e.Reason]++; e.Reason != "completed" && e.Reason != "cancelled" && !strings.HasPrefix(e.Reason, "budget_") {
			h.violate(Hanging, "the run %q of %s ended as %s: %s", e.Run, h.name, e.Reason, e.Message)
		}
	case "step_intent", "step_result", "step_resolved", "approval_requested", "approval_decided":
		h.applyToStep(c, e, r)
	}
}

// resume raises generations. A round resumes parked runs only, so it lifts no halt.
func (h *history) resume(path string) {
	for p, r := range h.runs {
		for above := range lineage(p) {
			if above == path && !r.halted {
				r.generation++
			}
		}
	}
}

func (h *history) applyToStep(c *commit, e *event, r *run) {
	s := r.steps[e.Step]
	if s == nil {
		var args struct{ Op string }
		decode(c, e.Args, &args)
		s = &step{op: args.Op, admitted: map[int]int{}, values: map[string]bool{}}
		r.steps[e.Step], h.ops[s.op] = s, s
	}
	var value string
	decode(c, e.Result, &value)
	latest := e.Attempt == len(s.charges)-1
	switch e.Type {
	case "step_intent":
		h.admit(e, r, s)
	case "step_result":
		if e.Attempt >= len(s.charges) {
			h.violate(Lost, "%s has a result of %s without its intent", h.name, s.op)
			return
		}
		h.charge(e.Run, s, e.Attempt, e.Usage.cost())
		if s.values[value] = true; latest && !e.Unknown {
			s.doubt, s.over = false, s.over || !e.Again
		}
	case "step_resolved":
		if s.values[value] = true; latest {
			s.doubt, s.over = false, s.over || e.Done
			h.report.Doubts++
		}
	case "approval_requested":
		s.ask, s.decision = e.Ask, ""
	case "approval_decided":
		if e.Ask == s.ask && s.decision == "" {
			if s.decision = Denied; e.Approved {
				s.decision = Approved
			}
			h.report.Approvals++
		}
	}
}

func (h *history) admit(e *event, r *run, s *step) {
	switch {
	case s.over:
		h.violate(Repeated, "%s admitted %s again after it had finished", h.name, s.op)
	case s.doubt && changesBlindly(e.Effect):
		h.violate(Repeated, "%s admitted %s again while its outcome was unknown", h.name, s.op)
	case e.Effect == "irreversible" && s.decision != Approved:
		h.violate(Unlicensed, "%s admitted %s without an approval", h.name, s.op)
	}
	first := len(s.charges) == 0
	for path := range lineage(e.Run) {
		if above := h.runs[path]; above.halted || above.reason != "" {
			h.violate(AfterHalt, "%s admitted %s after the run %q had been stopped", h.name, s.op, path)
		} else if first {
			above.admitted++
		}
	}
	if first {
		h.report.Steps++
	}
	s.admitted[r.pid]++
	s.doubt, s.charges = true, append(s.charges, 0)
	h.charge(e.Run, s, len(s.charges)-1, e.Hold.cost())
}

func changesBlindly(effect string) bool { return effect == "write" || effect == "irreversible" }

func (h *history) charge(path string, s *step, attempt int, cost int64) {
	for p := range lineage(path) {
		r := h.runs[p]
		r.charged += cost - s.charges[attempt]
		r.peak = max(r.peak, r.charged)
	}
	s.charges[attempt] = cost
}
