package web

import (
	"bytes"
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

type runPage struct {
	*page

	// The top of the page is always of the run as it is now.
	Run       *report.Run
	Actions   actions
	Questions []question
	Evidence  []stepLink
	Why       *report.Explanation // once the run has come to rest
	Steps     int                 // the run's own model and tool calls

	// The rest is as of the step that the slider is at.
	At     int
	Past   bool
	Then   *report.Run
	Shared []report.Budget // the root's, if this is a child
	Tree   []branch
	Rows   []stepRow
	Pager  pager
	From   int
}

type stepLink struct{ Number, Position int }

// branch is a line of the tree: a run, or a count of those left out.
type branch struct {
	badge
	ID, Name string
	Indent   []struct{}
	Cost     schemas.Money
	More     int
}

type stepRow struct {
	report.Step
	Position       int
	Offset, Took   string
	Share          float64 // of the longest step on the page
	Evidence, Open bool
	Masked         bool
	Outcome        badge // of a child
}

const timelineRows = 50

func (s *Site) runPage(r *http.Request, p *page) (runPage, error) {
	v, id := runPage{page: p}, p.Get("id")
	p.Title, p.Refresh = id, 1
	options, optionsErr := s.reportOptions(r)
	from, fromErr := number(r, "from", -1, math.MaxInt32)
	open, openErr := number(r, "open", -1, math.MaxInt32)
	at, atErr := number(r, "at", math.MaxInt32, math.MaxInt32)
	step, stepErr := number(r, "step", -1, math.MaxInt32)
	if err := errors.Join(optionsErr, fromErr, openErr, atErr, stepErr); err != nil {
		return v, err
	}
	err := s.trees.readRun(r.Context(), p.Get("tenant"), id, func(log *fold, run *replay.Run) (err error) {
		v.Run, err = head(log, run, id, options)
		if v.Then = v.Run; err != nil || run == nil {
			return err
		}
		if err := v.addPresent(log, run, options); err != nil {
			return err
		}
		if v.At, v.Past = min(at, run.Calls), at < run.Calls; v.Past {
			if run, err = log.recording.At(run, at); err != nil {
				return err
			}
			options.Now, options.Fleet = run.Tree.At, guards.Fleet{} // today's limits say nothing about then
		}
		if step > 0 { // a link from elsewhere knows a step's number, and not its position
			open = slices.IndexFunc(run.Steps, func(s *replay.Step) bool { return s.Number == step })
			p.query.Del("step")
		}
		return errors.Join(v.addState(run, options), v.addTimeline(run, from, open, options))
	})
	if options.PayloadSize > payloadSize {
		p.Refresh = 0
	} else if err == nil && (v.Past || v.Run.Status == schemas.Finished) {
		p.Refresh = 5
	}
	return v, err
}

func (v *runPage) addPresent(log *fold, r *replay.Run, o report.Options) (err error) {
	if v.Steps = r.Calls; log.Err == nil {
		v.Actions = v.actions(r, v.Run)
		v.Questions, err = v.questions(append(asking(r, v.Now), doubted(r)...), o)
	}
	return errors.Join(err, v.addEvidence(log, r))
}

func (v *runPage) addState(r *replay.Run, o report.Options) (err error) {
	if v.Past {
		v.Then, err = report.Head(r, o)
	}
	if v.Then.RunTimeMS = r.Elapsed(o.Now).Milliseconds(); r.Parent != nil {
		v.Shared = report.Budgets(r.Tree.Root, o.Fleet, o.Now)
	}
	v.addTree(r.Tree.Root, r, 0)
	return err
}

// maxBranches bounds the lines of the tree, apart from those that lead to the run on show.
const maxBranches = 60

func (v *runPage) addTree(r, shown *replay.Run, depth int) {
	reason, _ := r.Why()
	b := branch{badge: badgeOf(r.Status(), reason), ID: r.ID(), Name: r.ID(), Indent: make([]struct{}, depth), Cost: r.Spent.Cost}
	if r.Parent != nil {
		b.Name = r.Path[strings.LastIndexByte(r.Path, '/')+1:]
	}
	v.Tree = append(v.Tree, b)
	lineage, leftOut := slices.Collect(shown.Lineage()), 0
	for _, child := range r.Children {
		if len(v.Tree) < maxBranches || slices.Contains(lineage, child) {
			v.addTree(child, shown, depth+1)
		} else {
			leftOut++
		}
	}
	if leftOut > 0 {
		v.Tree = append(v.Tree, branch{ID: r.ID(), Indent: make([]struct{}, depth+1), More: leftOut})
	}
}

func (v *runPage) addEvidence(log *fold, r *replay.Run) (err error) {
	if v.Run.Status == schemas.Finished || v.Run.Status == schemas.Parked {
		if v.Why, err = log.explain(r); err != nil {
			return err
		}
		if fault := v.Why.Wrong; fault != nil && fault.Run == r.ID() && len(v.Run.Evidence) == 0 {
			for _, step := range fault.Evidence {
				v.Run.Evidence = append(v.Run.Evidence, step.Number)
			}
		}
	}
	for i, s := range r.Steps {
		if s.Number > 0 && slices.Contains(v.Run.Evidence, s.Number) {
			v.Evidence = append(v.Evidence, stepLink{s.Number, i})
		}
	}
	return nil
}

// addTimeline shows the latest steps, unless the address names a page or opens an earlier one.
func (v *runPage) addTimeline(r *replay.Run, from, open int, o report.Options) error {
	if latest := max(len(r.Steps)-timelineRows, 0); from < 0 || from >= len(r.Steps) {
		if from = latest; open >= 0 && open < latest {
			from = max(open-timelineRows/2, 0)
		}
	}
	v.From, v.Pager = from, v.pager("from", from, timelineRows, len(r.Steps))
	if v.Pager.End != "" {
		v.Pager.End = v.With("from", "", "open", "") // which goes on following
	}
	brief := o
	brief.PayloadSize = briefSize
	steps, err := timeline(r, from, timelineRows, brief)
	var longest float64
	for i, step := range steps {
		row, s := stepRow{Position: from + i, Open: from+i == open}, r.Steps[from+i]
		if total := step.Total; row.Open && err == nil {
			step, err = report.OfStep(s, o)
			step.Total, row.Masked = total, bytes.Contains(slices.Concat(step.Args, step.Result), []byte(secrets.Mask))
		}
		took := timeTaken(s, step, o.Now)
		if row.Step, row.Share, row.Offset = step, float64(took), duration(step.At.Sub(r.Started)); took > 0 {
			row.Took = duration(took)
		}
		if s.Child != nil {
			reason, _ := s.Child.Why()
			row.Outcome, row.Usage = badgeOf(s.Child.Status(), reason), s.Child.Spent
		}
		row.Evidence = step.Number > 0 && slices.Contains(v.Run.Evidence, step.Number)
		v.Rows, longest = append(v.Rows, row), max(longest, row.Share)
	}
	for i := range v.Rows {
		v.Rows[i].Share /= max(longest, 1)
	}
	return err
}

func timeTaken(s *replay.Step, described report.Step, now time.Time) time.Duration {
	switch {
	case s.Child != nil:
		return s.Child.Elapsed(now)
	case s.State == replay.InFlight:
		return now.Sub(s.Last().Began)
	}
	return time.Duration(described.LatencyMS * float64(time.Millisecond))
}
