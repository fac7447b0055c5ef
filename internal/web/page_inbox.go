package web

import (
	"bytes"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"

	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

type inboxPage struct {
	*page
	Approvals, Doubts []question
	HandedOver        []handover
	Pager             pager
}

// question is a call that waits for an approval, or for word of its outcome.
type question struct {
	*page
	Run      schemas.Summary
	Step     report.Step
	Position int
	Request  *operator.ApprovalRequest // nil for a doubt
	// Size is set if only the start of the arguments is shown. Such a call cannot be approved.
	Size   string
	Masked bool
}

// handover is a run that has been given to a person.
type handover struct {
	*page
	Run     *report.Run
	Actions actions
}

// inboxRuns is how many runs of each kind a page holds, and runQuestions how many questions of each run.
const inboxRuns, runQuestions = 20, 20

func (s *Site) inboxPage(r *http.Request, p *page) (inboxPage, error) {
	p.Title = "Inbox"
	in, w := inboxPage{page: p}, p.Waiting
	options, optionsErr := s.reportOptions(r)
	offset, offsetErr := number(r, "offset", 0, math.MaxInt32)
	if err := errors.Join(optionsErr, offsetErr); err != nil {
		return in, err
	}
	options.PayloadSize = payloadSize // larger arguments are seen on the run's page
	in.Pager = p.pager("offset", offset, inboxRuns, max(len(w.Approvals), len(w.InDoubt), len(w.HandedOver)))
	ask := func(into *[]question, steps func(*replay.Run) []*replay.Step) func(*replay.Run) error {
		return func(run *replay.Run) error {
			found, err := p.questions(steps(run), options)
			*into = append(*into, found...)
			return err
		}
	}
	err := errors.Join(
		s.eachRun(r.Context(), window(w.Approvals, offset, inboxRuns), ask(&in.Approvals, func(run *replay.Run) []*replay.Step { return asking(run, p.Now) })),
		s.eachRun(r.Context(), window(w.InDoubt, offset, inboxRuns), ask(&in.Doubts, doubted)),
		s.eachRun(r.Context(), window(w.HandedOver, offset, inboxRuns), func(run *replay.Run) error {
			described, err := report.Head(run, options)
			if handedOver(&described.Summary) && run.Acknowledged == nil { // the index may lag
				in.HandedOver = append(in.HandedOver, handover{p, described, p.actions(run, described)})
			}
			return err
		}),
	)
	return in, err
}

func (s *Site) eachRun(ctx context.Context, runs []*schemas.Summary, use func(*replay.Run) error) error {
	for _, run := range runs {
		err := s.trees.readRun(ctx, run.Tenant, run.ID, func(log *fold, r *replay.Run) error {
			if r == nil || log.Err != nil {
				return nil // removed or damaged since it was indexed, so nothing can be done about it
			}
			return use(r)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// questions describes steps of one run.
func (p *page) questions(steps []*replay.Step, o report.Options) (all []question, err error) {
	if len(steps) == 0 {
		return nil, nil
	}
	run, err := report.Head(steps[0].Run, o)
	for _, s := range window(steps, 0, runQuestions) {
		q := question{page: p, Run: run.Summary, Position: slices.Index(s.Run.Steps, s)}
		if err == nil {
			q.Step, err = report.OfStep(s, o)
		}
		if s.State == replay.Asking {
			q.Request = new(operator.RequestOf(s.Ask))
		}
		if s.Args != nil && s.Args.Size > o.PayloadSize {
			q.Size = size(s.Args.Size)
		}
		q.Masked = bytes.Contains(q.Step.Args, []byte(secrets.Mask))
		all = append(all, q)
	}
	return all, err
}

// actions says what a person can do to a run now.
type actions struct {
	Run                          *report.Run
	Cancel, Resume, Raise, Close bool
	Diverged, NoWorker           bool
}

func (p *page) actions(r *replay.Run, run *report.Run) actions {
	a := actions{Run: run}
	if r == nil || p.Caller.ReadOnly || run.Imported || run.Damaged != "" {
		return a
	}
	a.Cancel = r.Finish == nil && !r.Cancelled
	if r.CanResume() == nil {
		a.Resume = r.Finish != nil || handedOver(&run.Summary)
		a.Raise = !a.Resume
	}
	a.Close = r.Finish != nil && r.Acknowledged == nil && (run.NeedsHuman != "" || run.InDoubt > 0)
	a.Diverged, a.NoWorker = run.Reason == schemas.Diverged, !r.Tree.Root.Start.Submitted
	return a
}
