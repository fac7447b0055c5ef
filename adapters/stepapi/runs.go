package stepapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Description is what is said of a new run, root or child.
type Description struct {
	Agent   string            `json:"agent,omitzero"`
	Version string            `json:"version,omitzero"`
	Goal    string            `json:"goal,omitzero"`
	Labels  map[string]string `json:"labels,omitempty"`
	Input   jsontext.Value    `json:"input,omitzero"`
}

func (d Description) spec(id string) engine.Spec {
	return engine.Spec{ID: id, Agent: d.Agent, Version: d.Version, Goal: d.Goal, Labels: d.Labels, Input: canonical(d.Input)}
}

// MintRequest asks for the URL of a root run.
type MintRequest struct {
	ID     string `json:"id,omitzero"`
	Tenant string `json:"tenant,omitzero"`
	// Policy is as in a policy file, or the name of a preset.
	Policy jsontext.Value `json:"policy,omitzero"`
	Description
}

// Minted is a run's URL.
type Minted struct {
	ID      string `json:"id"`
	Tenant  string `json:"tenant"`
	Created bool   `json:"created"`
	URL     string `json:"url"`
	// Env points the providers' clients at the gateway.
	Env map[string]string `json:"env"`
}

// Mint creates a run, or finds the one of that id, and answers with its URL.
func (a *API) Mint(w http.ResponseWriter, r *http.Request) {
	var in MintRequest
	if err := read(r, &in); err != nil {
		fail(w, err)
		return
	}
	spec := in.spec(cmp.Or(in.ID, NewID()))
	spec.Tenant = cmp.Or(in.Tenant, a.Host.Store().Confined, schemas.DefaultTenant)
	var err error
	switch in.Policy.Kind() {
	case 0, 'n':
	case '"':
		err = schemas.Unmarshal(in.Policy, &spec.Policy.Preset)
	default:
		spec.Policy, err = schemas.ParsePolicy(oneLine(in.Policy))
	}
	if err != nil {
		fail(w, badf("the policy: %w", err))
		return
	}
	key, created, err := a.Host.Create(r.Context(), spec)
	if err != nil {
		fail(w, err)
		return
	}
	url := a.URL + a.Signer.Path(key)
	write(w, http.StatusOK, Minted{spec.ID, spec.Tenant, created, url, gateway.Environment(url)})
}

// NewID returns an id for a run that was given none.
func NewID() string { return "run-" + strings.ToLower(rand.Text()[:12]) }

// Run is how a run stands.
type Run struct {
	schemas.Summary
	// Stopped means that it has ended, is halted, or is parked for more than an approval or a doubt.
	Stopped bool           `json:"stopped"`
	Input   jsontext.Value `json:"input,omitzero"`
	Output  jsontext.Value `json:"output,omitzero"`
	Partial engine.Partial `json:"partial,omitzero"`
}

func stopped(status schemas.Status, reason schemas.Reason) bool {
	return status == schemas.Finished || status == schemas.Tripped ||
		(status == schemas.Parked && reason != schemas.NeedsApproval && reason != schemas.InDoubt)
}

// describe reads the partial result only of a run that is no longer at work.
func describe(ctx context.Context, run *engine.Remote) (Run, error) {
	var s schemas.Summary
	err := run.View(func(r *replay.Run) { s = r.Summary() })
	if err != nil || s.Status == schemas.Running || s.Status == schemas.Pending {
		return Run{Summary: s}, err
	}
	out, err := run.Outcome(ctx)
	return Run{Summary: out.Summary, Stopped: stopped(out.Summary.Status, out.Summary.Reason), Output: out.Output, Partial: out.Partial}, err
}

// StartRequest starts or resumes a run. With no session, the run is shared, as through the gateway.
type StartRequest struct{ InSession }

func (a *API) start(ctx context.Context, run *engine.Remote, _ StartRequest) (Run, error) {
	if err := run.Start(ctx); err != nil && !errors.As(err, new(*engine.StopError)) {
		return Run{}, err
	}
	var input schemas.Payload
	out, err := describe(ctx, run)
	if err = errors.Join(err, run.View(func(r *replay.Run) { input = r.Start.Input })); err == nil {
		out.Input, err = run.Fetch(ctx, input)
	}
	return out, err
}

// WatchRequest waits until the run has stopped.
type WatchRequest struct {
	InSession
	Wait *time.Duration `json:"wait,omitzero"`
}

func (a *API) watch(ctx context.Context, run *engine.Remote, in WatchRequest) (Run, error) {
	waitCtx, cancel := a.waiting(ctx, in.Wait, 0)
	defer cancel()
	waitCtx, unwatch := run.Watch(waitCtx)
	defer unwatch()
	if <-waitCtx.Done(); errors.Is(context.Cause(waitCtx), engine.ErrTakenOver) {
		return Run{}, engine.ErrTakenOver
	}
	return describe(ctx, run)
}

// EndRequest gives a run its outcome.
type EndRequest struct {
	InSession
	Reason  schemas.Reason `json:"reason,omitzero"`
	Message string         `json:"message,omitzero"`
	Output  jsontext.Value `json:"output,omitzero"`
}

func (a *API) end(ctx context.Context, run *engine.Remote, in EndRequest) (Run, error) {
	if _, err := run.End(ctx, cmp.Or(in.Reason, schemas.Completed), in.Message, oneLine(in.Output)); err != nil {
		return Run{}, err
	}
	return describe(ctx, run)
}

// SpawnRequest starts a child, or finds the one that is at its key.
type SpawnRequest struct {
	InSession
	Key    string         `json:"key"`
	Name   string         `json:"name"`
	Limits schemas.Limits `json:"limits,omitzero"`
	Wait   *time.Duration `json:"wait,omitzero"`
	Description
}

// Spawned is a Verdict, and for run and recorded the child.
type Spawned struct {
	Verdict
	URL   string            `json:"url,omitzero"`
	Env   map[string]string `json:"env,omitempty"`
	Child *Run              `json:"child,omitzero"`
}

func (a *API) spawn(ctx context.Context, run *engine.Remote, in SpawnRequest) (Spawned, error) {
	if err := checkKey(in.Key); err != nil {
		return Spawned{}, err
	}
	spec := in.spec(in.Name)
	spec.Limits = in.Limits
	waitCtx, cancel := a.waiting(ctx, in.Wait, leastWait)
	defer cancel()
	path, err := run.Spawn(waitCtx, in.Key, spec)
	if err != nil {
		v, err := verdictOf(err)
		return Spawned{Verdict: v}, err
	}
	child, err := describe(ctx, run.At(path))
	url := a.URL + a.Signer.Path(journal.RunKey{TreeKey: run.Key().TreeKey, Path: path})
	out := Spawned{Verdict{Verdict: VerdictRun}, url, gateway.Environment(url), &child}
	if child.Status == schemas.Finished {
		out.Verdict.Verdict = VerdictRecorded
	}
	return out, err
}
