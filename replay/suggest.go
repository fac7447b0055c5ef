package replay

import (
	"math"
	"slices"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/schemas"
)

// Needs is the most that any of some completed trees needed of each limit.
type Needs struct {
	Runs int
	most schemas.Limits
}

// Needs returns what the recorded tree needed at its peak, holds and the wrap-up
// allowance included. A tree that did not complete, or whose log calls it a
// failure, counts for nothing.
func (rec *Recording) Needs() (Needs, error) {
	if rec.Tree == nil || rec.Tree.Root == nil {
		return Needs{}, nil
	}
	reason, _ := rec.Tree.Root.Why()
	if success := rec.Tree.Root.Success(); reason != schemas.Completed || (success != nil && !*success) {
		return Needs{}, nil
	}
	t, n := &Tree{}, Needs{Runs: 1}
	for _, e := range rec.events {
		if err := t.Apply(e.Event, e.at); err != nil {
			return Needs{}, err
		}
		if t.Root != nil {
			n.most = most(n.most, inUse(t))
		}
	}
	for _, r := range t.Runs {
		var depth schemas.Count
		for range r.Parent.Lineage() {
			depth++
		}
		n.most.Depth = max(n.most.Depth, depth)
		for _, s := range r.Steps {
			longest := &n.most.ToolTimeout
			if s.Kind == schemas.KindModel {
				longest = &n.most.ModelTimeout
			}
			if s.Result != nil && s.Role == "" {
				*longest = max(*longest, time.Duration(s.Result.LatencyUS)*time.Microsecond)
			}
		}
	}
	return n, nil
}

// inUse returns how much of each limit a tree takes up now.
func inUse(t *Tree) schemas.Limits {
	meters := t.Root.Budget(guards.Fleet{}, t.At).Meters()
	use := func(name string) int64 {
		m := meters[slices.IndexFunc(meters[:], func(m guards.Meter) bool { return m.Name == name })]
		return m.Spent + m.Held + m.Kept
	}
	return schemas.Limits{
		Steps: schemas.Count(use("steps")), InputTokens: schemas.Count(use("input_tokens")), OutputTokens: schemas.Count(use("output_tokens")),
		Cost: schemas.Money(use("cost")), Time: time.Duration(use("time")), TotalChildren: schemas.Count(t.Root.descendants),
	}
}

func most(a, b schemas.Limits) schemas.Limits {
	return schemas.Limits{
		Steps: max(a.Steps, b.Steps), InputTokens: max(a.InputTokens, b.InputTokens), OutputTokens: max(a.OutputTokens, b.OutputTokens),
		Cost: max(a.Cost, b.Cost), Time: max(a.Time, b.Time), ToolTimeout: max(a.ToolTimeout, b.ToolTimeout), ModelTimeout: max(a.ModelTimeout, b.ModelTimeout),
		Depth: max(a.Depth, b.Depth), TotalChildren: max(a.TotalChildren, b.TotalChildren),
	}
}

// Plus returns what the trees of both need.
func (n Needs) Plus(other Needs) Needs { return Needs{n.Runs + other.Runs, most(n.most, other.most)} }

// Headroom is how much more a suggested limit allows than the runs needed. It
// also keeps them below the warning at 80%.
const Headroom = 1.5

// Suggest returns base with limits that fit the runs. A limit of which the runs
// show no use stays as it is, and a time-out is only ever raised.
func (n Needs) Suggest(base schemas.Policy) (schemas.Policy, error) {
	resolved, err := base.Resolve()
	m := n.most
	fitted := schemas.Limits{
		Steps: roomy(m.Steps, 1), InputTokens: roomy(m.InputTokens, 1), OutputTokens: roomy(m.OutputTokens, 1),
		Cost: roomy(m.Cost, schemas.Cent), Time: roomy(m.Time, time.Minute),
		Depth: roomy(m.Depth, 1), TotalChildren: roomy(m.TotalChildren, 1),
	}
	if d := roomy(m.ToolTimeout, time.Minute); d > resolved.ToolTimeout {
		fitted.ToolTimeout = d
	}
	if d := roomy(m.ModelTimeout, time.Minute); d > resolved.ModelTimeout {
		fitted.ModelTimeout = d
	}
	if fitted.InputTokens > 0 || fitted.OutputTokens > 0 {
		base.TotalTokens = 0
	}
	base.Limits = fitted.Or(base.Limits)
	return base, err
}

// roomy adds the headroom, and rounds up to whole units and two significant digits.
func roomy[T ~int64](need, unit T) T {
	units, scale := T(math.Ceil(Headroom*float64(need)/float64(unit))), T(1)
	for units > 100*scale {
		scale *= 10
	}
	return (units + scale - 1) / scale * scale * unit
}
