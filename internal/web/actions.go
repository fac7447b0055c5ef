package web

import (
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/server"
	"github.com/reins/reins/schemas"
)

func (s *Site) mountActions(on *server.Server) {
	on.Operator("POST /api/v1/approve", action(s.decide(true)))
	on.Operator("POST /api/v1/deny", action(s.decide(false)))
	on.Operator("POST /api/v1/resolve", action(s.resolve))
	on.Operator("POST /api/v1/cancel", action(s.cancel))
	on.Operator("POST /api/v1/resume", action(s.resume))
	on.Operator("POST /api/v1/acknowledge", action(s.acknowledge))
	on.Operator("POST /api/v1/disable", action(s.turn(true)))
	on.Operator("POST /api/v1/enable", action(s.turn(false)))
	on.Operator("POST /api/v1/tenants", action(s.setCeiling))
}

// action decodes a JSON body for do. An unknown or repeated field is an error:
// {"approved": false} sent to /approve must not approve.
func action[In, Out any](do func(*http.Request, In) (Out, error)) http.Handler {
	return answer(func(r *http.Request) (out Out, err error) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return out, badRequestf("read the body, which may have %d bytes: %w", server.MaxOperatorBody, err)
		}
		var in In
		if err := json.Unmarshal(body, &in, json.RejectUnknownMembers(true)); err != nil {
			return out, badBody(err)
		}
		return do(r, in)
	})
}

// badBody says what is wrong with a body in the terms of its JSON, not of Go's types.
func badBody(err error) error {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok || semantic.JSONPointer == "":
		return badRequestf("the body must be one JSON object: %w", err)
	case errors.Is(err, json.ErrUnknownName):
		return badRequestf("this action has no field %q", semantic.JSONPointer.LastToken())
	case semantic.Err != nil:
		return badRequestf("%s: %w", semantic.JSONPointer.LastToken(), semantic.Err)
	}
	return badRequestf("%s must be a JSON %s", semantic.JSONPointer.LastToken(), strings.Replace(semantic.GoType.Kind().String(), "int", "integer", 1))
}

// runRef names a run in a request's body.
type runRef struct {
	Run    string `json:"run"`
	Tenant string `json:"tenant"`
}

// onRun acts on a run, and returns its summary afterwards.
func (s *Site) onRun(r *http.Request, ref runRef, act func(operator.Operator) error) (schemas.Summary, error) {
	if ref.Run == "" {
		return schemas.Summary{}, badRequestf(`give the run's id as "run"`)
	}
	op := s.operator(r, ref.Tenant)
	if err := act(op); err != nil {
		return schemas.Summary{}, err
	}
	summary, err := op.Summary(r.Context(), ref.Run)
	return display.Summary(summary), err
}

type decision struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	Note   string `json:"note"`
}

func (s *Site) decide(approved bool) func(*http.Request, decision) (schemas.Summary, error) {
	return func(r *http.Request, d decision) (schemas.Summary, error) {
		at := strings.LastIndexByte(d.ID, '@')
		if at <= 0 {
			return schemas.Summary{}, badRequestf(`give the request's id, as the list of approvals has it, as "id"`)
		}
		return s.onRun(r, runRef{d.ID[:at], d.Tenant}, func(op operator.Operator) error { return op.Decide(r.Context(), d.ID, approved, d.Note) })
	}
}

type resolution struct {
	runRef
	Step   int            `json:"step"`
	Done   *bool          `json:"done"`
	Result jsontext.Value `json:"result"`
	Note   string         `json:"note"`
}

func (s *Site) resolve(r *http.Request, in resolution) (schemas.Summary, error) {
	if in.Done == nil { // false runs the call again, so it must never be a default
		return schemas.Summary{}, badRequestf(`say whether the call took effect, with "done": true or false`)
	}
	return s.onRun(r, in.runRef, func(op operator.Operator) error {
		return op.Resolve(r.Context(), in.Run, operator.Resolution{Step: in.Step, Done: *in.Done, Result: []byte(in.Result), Note: in.Note})
	})
}

type notedRun struct {
	runRef
	Note string `json:"note"`
}

func (s *Site) cancel(r *http.Request, in notedRun) (schemas.Summary, error) {
	return s.onRun(r, in.runRef, func(op operator.Operator) error { return op.Cancel(r.Context(), in.Run, in.Note) })
}

func (s *Site) acknowledge(r *http.Request, in notedRun) (schemas.Summary, error) {
	return s.onRun(r, in.runRef, func(op operator.Operator) error { return op.Acknowledge(r.Context(), in.Run, in.Note) })
}

type resumption struct {
	runRef
	Limits           jsontext.Value `json:"limits"`
	AcceptDivergence bool           `json:"accept_divergence"`
}

func (s *Site) resume(r *http.Request, in resumption) (schemas.Summary, error) {
	how := operator.Resumption{AcceptDivergence: in.AcceptDivergence}
	if in.Limits != nil && in.Limits.Kind() != 'n' {
		policy, err := schemas.ParsePolicy(in.Limits)
		if err != nil {
			return schemas.Summary{}, badRequestf("limits: %w", err)
		}
		if how.Limits = policy.Limits; !reflect.DeepEqual(policy, schemas.Policy{Limits: policy.Limits}) {
			return schemas.Summary{}, badRequestf("limits: a run keeps the rest of its policy, so give only limits, such as steps, cost or time")
		}
	}
	return s.onRun(r, in.runRef, func(op operator.Operator) error { return op.Resume(r.Context(), in.Run, how) })
}

type switching struct {
	Target schemas.Target `json:"target"`
	Name   string         `json:"name"`
	Note   string         `json:"note"`
}

func (s *Site) turn(off bool) func(*http.Request, switching) (operator.FleetState, error) {
	return func(r *http.Request, in switching) (operator.FleetState, error) {
		if err := s.operator(r, "").Switch(r.Context(), in.Target, in.Name, off, in.Note); err != nil {
			return operator.FleetState{}, err
		}
		return s.getFleet(r)
	}
}

type ceiling struct {
	Tenant string         `json:"tenant"`
	Cost   *schemas.Money `json:"cost_usd"`
	Tokens *schemas.Count `json:"tokens"`
	Runs   *schemas.Count `json:"runs"`
	Zone   string         `json:"zone"`
}

func (s *Site) setCeiling(r *http.Request, in ceiling) (operator.TenantDay, error) {
	c := operator.Ceiling{Zone: in.Zone}
	if !aboveZero(&c.Cost, in.Cost) || !aboveZero(&c.Tokens, in.Tokens) || !aboveZero(&c.Runs, in.Runs) {
		return operator.TenantDay{}, badRequestf("a ceiling must be above zero: to stop a tenant, disable it")
	}
	if c == (operator.Ceiling{}) {
		return operator.TenantDay{}, badRequestf("give at least one of cost_usd, tokens, runs and zone")
	}
	op := s.operator(r, "")
	if err := op.SetCeiling(r.Context(), in.Tenant, c); err != nil {
		return operator.TenantDay{}, err
	}
	return op.TenantDay(r.Context(), in.Tenant)
}

// aboveZero copies an amount if it was given, and reports false if that is zero.
func aboveZero[N ~int64](into, given *N) bool {
	if given != nil {
		*into = *given
	}
	return given == nil || *given > 0
}
