package web

import (
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/internal/server"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Ids may be any text, even "..", so they travel in queries and bodies and never in paths.
func (s *Site) mountAPI(on *server.Server) {
	on.Operator("GET /api/v1/runs", answer(s.search))
	on.Operator("GET /api/v1/run", answer(s.getRun))
	on.Operator("GET /api/v1/approvals", answer(s.getApprovals))
	on.Operator("GET /api/v1/inbox", answer(s.getInbox))
	on.Operator("GET /api/v1/tenants", answer(s.getTenants))
	on.Operator("GET /api/v1/fleet", answer(s.getFleet))
}

// answer serves a function's result as JSON.
func answer[T any](get func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := get(r)
		var body []byte
		if err == nil {
			body, err = schemas.Marshal(result)
		}
		if err != nil {
			server.Fail(w, statusOf(err), err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, display.Escape(string(body))) // curl prints it to a terminal
	})
}

// runAnswer is a run with one page of its timeline.
type runAnswer struct {
	*report.Run
	Positions int `json:"positions"` // the length of the whole timeline
}

func (s *Site) getRun(r *http.Request) (run runAnswer, err error) {
	options, optionsErr := s.reportOptions(r)
	offset, offsetErr := number(r, "offset", 0, math.MaxInt32)
	limit, limitErr := number(r, "limit", defaultLimit, maxLimit)
	if err := errors.Join(optionsErr, offsetErr, limitErr); err != nil {
		return run, err
	}
	if options.PayloadSize > payloadSize && limit > 1 {
		return run, badRequestf("whole payloads come one step at a time: give limit=1")
	}
	id := r.URL.Query().Get("id")
	err = s.trees.readRun(r.Context(), r.URL.Query().Get("tenant"), id, func(log *fold, found *replay.Run) (err error) {
		if run.Run, err = head(log, found, id, options); err == nil && found != nil {
			run.Positions = len(found.Steps)
			run.Timeline, err = timeline(found, offset, limit, options)
		}
		return err
	})
	return run, err
}

// head describes what readRun has found, without its steps.
func head(log *fold, r *replay.Run, id string, o report.Options) (*report.Run, error) {
	if r == nil {
		return &report.Run{Summary: display.Summary(log.State.RemovedSummary(id))}, nil
	}
	run, err := report.Head(r, o)
	if log.Err != nil {
		run.Damaged = log.Err.Error()
	}
	return run, err
}

// timeline describes some of a run's positions, with the running total of all before them.
func timeline(r *replay.Run, offset, limit int, o report.Options) (steps []report.Step, err error) {
	var total schemas.Usage
	for i, s := range window(r.Steps, 0, offset+limit) {
		if total = total.Plus(s.Charged()); i >= offset {
			step, err := report.OfStep(s, o)
			if err != nil {
				return nil, err
			}
			step.Total = total
			steps = append(steps, step)
		}
	}
	return steps, nil
}

type approvalList struct {
	Approvals []operator.ApprovalRequest `json:"approvals"`
}

func (s *Site) getApprovals(r *http.Request) (list approvalList, err error) {
	options, err := s.reportOptions(r)
	if err != nil {
		return list, err
	}
	q := r.URL.Query()
	if q.Get("run") != "" {
		list.Approvals, err = s.operator(r, q.Get("tenant")).Approvals(r.Context(), q.Get("run"))
	} else {
		list.Approvals, err = s.oldestApprovals(r)
	}
	for i := 0; i < len(list.Approvals) && !options.Reveal; i++ {
		a := &list.Approvals[i]
		a.Args, a.Why = []byte(display.JSON(a.Args)), secrets.MaskText(a.Why)
	}
	return list, err
}

func (s *Site) oldestApprovals(r *http.Request) (all []operator.ApprovalRequest, err error) {
	limit, err := number(r, "limit", defaultLimit, maxLimit)
	if err != nil {
		return nil, err
	}
	waiting, err := s.waiting(r.Context(), r.URL.Query().Get("tenant"))
	if err != nil {
		return nil, err
	}
	for _, run := range waiting.Approvals {
		if len(all) >= limit {
			break
		}
		err := s.trees.readRun(r.Context(), run.Tenant, run.ID, func(_ *fold, found *replay.Run) (err error) {
			for _, step := range asking(found, s.store.Now()) {
				request := operator.RequestOf(step.Ask)
				if request.Args, err = found.Tree.Text(step.Args); err != nil {
					return err
				}
				all = append(all, request)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return window(all, 0, limit), nil
}

func (s *Site) getInbox(r *http.Request) (waiting, error) {
	limit, err := number(r, "limit", defaultLimit, maxLimit)
	if err != nil {
		return waiting{}, err
	}
	w, err := s.waiting(r.Context(), r.URL.Query().Get("tenant"))
	return waiting{window(w.Approvals, 0, limit), window(w.InDoubt, 0, limit), window(w.HandedOver, 0, limit)}, err
}

type tenantList struct {
	Tenants []operator.TenantDay `json:"tenants"`
}

func (s *Site) getTenants(r *http.Request) (tenantList, error) {
	if tenant := r.URL.Query().Get("tenant"); tenant != "" {
		day, err := s.operator(r, "").TenantDay(r.Context(), tenant)
		return tenantList{[]operator.TenantDay{day}}, err
	}
	days, err := s.operator(r, "").Tenants(r.Context())
	return tenantList{days}, err
}

func (s *Site) getFleet(r *http.Request) (operator.FleetState, error) {
	return s.operator(r, "").Fleet(r.Context())
}
