package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/adapters/stepapi"
	"github.com/reins/reins/internal/server"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// spawnChild starts a child of the run around this process, and returns its URL.
func (a *app) spawnChild(ctx context.Context, f runFlags, parent string) (string, error) {
	if err := a.checkParentTenant(ctx, parent); err != nil {
		return "", err
	}
	limits, err := f.limits.onlyLimits()
	if err != nil || f.prices != "" {
		return "", usageError{errors.Join(errors.New("inside another run, the policy and the prices are that run's"), err)}
	}
	request := stepapi.SpawnRequest{Key: "run:" + journal.Nonce(), Name: cmp.Or(f.id, f.Agent), Limits: limits, Description: f.Description}
	child := stepapi.Spawned{Verdict: stepapi.Verdict{Verdict: stepapi.VerdictWait}}
	for child.Verdict.Verdict == stepapi.VerdictWait {
		if child, err = stepapi.Call[stepapi.Spawned](ctx, parent, "spawn", request); err != nil {
			return "", fmt.Errorf("%s names a run to be a child of: %w", runURLVariable, err)
		}
	}
	if child.URL == "" {
		return "", notAdmitted{child.Verdict}
	}
	if err = setUpstreams(ctx, parent, child.URL); err != nil {
		_, _ = stepapi.Call[stepapi.Run](ctx, child.URL, "end", stepapi.EndRequest{Reason: schemas.Failed, Message: err.Error()}) // err says more
	}
	return child.URL, err
}

func (a *app) checkParentTenant(ctx context.Context, parent string) error {
	if a.tenant == "" {
		return nil
	}
	run, err := peek(ctx, parent)
	switch {
	case err != nil:
		return fmt.Errorf("%s names a run to be a child of: %w", runURLVariable, err)
	case run.Tenant != a.tenant:
		return usagef("inside another run, the tenant is that run's: %q", run.Tenant)
	}
	return nil
}

// notAdmitted is a verdict against a nested run.
type notAdmitted struct{ stepapi.Verdict }

func (e notAdmitted) Error() string {
	return "the command was not started as a child of the run that " + runURLVariable + " names: " + e.Message
}

func (a *app) notSpawned(err error) error {
	v, ok := errors.AsType[notAdmitted](err)
	if !ok {
		return err
	}
	if a.complain(err); v.Verdict.Verdict == stepapi.VerdictParked {
		return exitStatus(exitParked)
	}
	return exitStatus(exitHalted)
}

// upstreamsOperation lets a nested reins run keep base URLs that were changed on
// the way to it. reins serve has no such thing: its agents must not choose where it connects.
const upstreamsOperation = "upstreams"

// setUpstreams tells the parent's gateway of the base URLs that do not point at it.
func setUpstreams(ctx context.Context, parent, child string) error {
	changed, err := gateway.UpstreamsFrom(baseURLFromEnv)
	maps.DeleteFunc(changed, func(p providers.Provider, url string) bool {
		return baseURLFromEnv(gateway.Variable(p)) == "" || strings.HasPrefix(url, parent+"/")
	})
	if err == nil && len(changed) > 0 {
		if _, err = stepapi.Call[struct{}](ctx, child, upstreamsOperation, changed); err != nil {
			err = fmt.Errorf("a base URL in the environment is not that of the run around this one, whose gateway cannot call another: %w", err)
		}
	}
	return err
}

func (l *localGateway) serveUpstreams(w http.ResponseWriter, r *http.Request) {
	key, err := l.gateway.Signer.Check(r)
	if err != nil {
		server.Fail(w, http.StatusUnauthorized, err)
		return
	}
	var changed gateway.Upstreams
	data, err := io.ReadAll(io.LimitReader(r.Body, server.MaxOperatorBody))
	if err = errors.Join(err, schemas.Unmarshal(data, &changed)); err != nil || key.Path == "" {
		server.Fail(w, http.StatusBadRequest, errors.Join(errors.New("only a child takes upstreams of its own"), err))
		return
	}
	all := maps.Clone(l.upstreamsOf(key))
	maps.Copy(all, changed)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.upstreams[key.Path] = all
	fmt.Fprintln(w, "{}")
}
