// Package stats adds up run summaries: how runs ended, and what they cost. It does no I/O.
//
// Every step is counted in one row, that of the run which made it, so the rows
// add up to the total. A child counts as a run of its own only in a row that its
// parent is not in.
package stats

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/schemas"
)

// Query says what to add up, and how.
type Query struct {
	By   []Dimension    // as from ParseDimensions
	Zone *time.Location // of periods; UTC if nil
	// Match selects runs, or all if it is nil. So that a tree stays whole, a child
	// is shown to it with its root's start, status and reason.
	Match func(*schemas.Summary) bool
	// Imported reports on imported runs in place of the journal's own. They are not spend, so the two never mix.
	Imported bool
}

// Report is the answer to a Query.
type Report struct {
	Rows  []Row `json:"rows"` // sorted by their values; none without dimensions
	Total Row   `json:"total"`
}

// Compute adds up runs, which should be whole trees, in any order.
func Compute(runs []schemas.Summary, q Query) Report {
	pointers := make([]*schemas.Summary, len(runs))
	for i := range runs {
		pointers[i] = &runs[i]
	}
	return ComputeInPlace(pointers, q)
}

// ComputeInPlace is Compute for summaries that are kept elsewhere, and too many to copy. It changes none.
func ComputeInPlace(runs []*schemas.Summary, q Query) Report {
	q.Zone = cmp.Or(q.Zone, time.UTC)
	t := table{Query: q, rows: map[string]*tally{}, counted: map[membership]bool{}, values: make([]string, len(q.By))}
	t.byUse = slices.IndexFunc(q.By, func(d Dimension) bool { return d == Model || d == Tool })
	nodes := link(runs)
	for i := range nodes {
		t.place(&nodes[i])
	}
	report := Report{Rows: []Row{}, Total: t.total.row()}
	for _, sum := range t.rows {
		row := sum.row()
		row.By = map[Dimension]string{}
		for i, d := range q.By {
			row.By[d] = secrets.MaskText(sum.values[i])
		}
		report.Rows = append(report.Rows, row)
	}
	slices.SortFunc(report.Rows, func(a, b Row) int { return slices.Compare(a.values, b.values) })
	return report
}

// node is a run in its tree.
type node struct {
	*schemas.Summary
	parent *node
	own    amounts // without its descendants'

	placed         bool
	agent, version string
	root           *schemas.Summary
	key            string
	// The highest ancestors, or the run itself, in its row and in the total. Nil if it is not selected.
	rowHead, totalHead *node
}

func link(runs []*schemas.Summary) []node {
	type identity struct{ tenant, root, id string }
	nodes := make([]node, len(runs))
	parents := map[identity]*node{}
	for i, s := range runs {
		if nodes[i] = (node{Summary: s, own: amountsOf(s)}); s.Parent != "" {
			parents[identity{s.Tenant, s.Root, s.Parent}] = nil
		}
	}
	for i := range nodes {
		id := identity{runs[i].Tenant, runs[i].Root, runs[i].ID}
		if _, wanted := parents[id]; wanted {
			parents[id] = &nodes[i]
		}
	}
	for i := range nodes {
		n := &nodes[i]
		if n.parent = parents[identity{n.Tenant, n.Root, n.Parent}]; n.parent != nil {
			n.parent.own.subtract(amountsOf(n.Summary))
		}
	}
	return nodes
}

type table struct {
	Query
	byUse   int // where Model or Tool stands in By, or -1
	rows    map[string]*tally
	total   tally
	counted map[membership]bool
	values  []string        // of the run being placed
	seen    schemas.Summary // that run, as Match and the dimensions see it
}

type membership struct {
	in  *tally
	run *node
}

// place adds a run to its rows, after its ancestors.
func (t *table) place(n *node) {
	if n.placed || n.Imported != t.Imported {
		return
	}
	n.placed, n.agent, n.version, n.root = true, n.Agent, n.Version, n.Summary
	p := n.parent
	if p != nil {
		t.place(p)
		if n.root = p.root; n.agent == "" {
			n.agent, n.version = p.agent, p.version
		}
	}
	s := &t.seen
	*s = *n.Summary
	s.Agent, s.Version, s.Started, s.Status, s.Reason = n.agent, n.version, n.root.Started, n.root.Status, n.root.Reason
	if t.Match != nil && !t.Match(s) {
		return
	}
	for i, d := range t.By {
		t.values[i] = d.of(s, t.Zone)
	}
	n.key, n.rowHead, n.totalHead = keyOf(t.values), n, n
	if p != nil && p.totalHead != nil {
		if n.totalHead = p.totalHead; p.key == n.key {
			n.rowHead = p.rowHead
		}
	}
	t.total.add(n.own, n.totalHead, n.totalHead == n)
	if t.byUse >= 0 {
		t.addUses(n)
	} else if len(t.By) > 0 {
		t.row(n.key).add(n.own, n.rowHead, n.rowHead == n)
	}
}

// addUses gives the calls of the other kind a row with no name, so that no money is left out.
func (t *table) addUses(n *node) {
	for _, use := range n.Uses {
		if t.values[t.byUse] = ""; string(use.Kind) == string(t.By[t.byUse]) {
			t.values[t.byUse] = use.Name
		}
		row := t.row(keyOf(t.values))
		m := membership{row, n.rowHead}
		row.add(amounts{steps: use.Calls, spent: use.Usage, estimated: use.Estimated}, n.rowHead, !t.counted[m])
		t.counted[m] = true
	}
}

// keyOf joins values with a byte that no UTF-8 text has.
func keyOf(values []string) string { return strings.Join(values, "\xff") }

func (t *table) row(key string) *tally {
	if t.rows[key] == nil {
		t.rows[key] = &tally{Row: Row{values: slices.Clone(t.values)}}
	}
	return t.rows[key]
}
