package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/runtoken"
	"github.com/reins/reins/journal"
)

// Pattern is the route of a Gateway, for http.ServeMux.
const Pattern = runtoken.Pattern + "/{provider}/{path...}"

// Gateway is the handler of Pattern. Set its fields before it serves.
type Gateway struct {
	Host   *engine.Host
	Signer *runtoken.Signer
	Prices *prices.Table
	// Upstreams says where a run's calls go. A client has no say in it.
	Upstreams func(journal.RunKey) Upstreams
	// Unattended says that no user will write to the agent, so the time after a final answer is run time too.
	Unattended bool
	// Replay, if set, answers every call, and nothing is sent or journaled.
	Replay *Replay
	// Refused, if set, hears of each request that is turned down for good.
	Refused func(*providers.Problem)
	// KeepAlive is the longest silence toward a client whose answer is held back. It defaults to 5 s.
	KeepAlive time.Duration
}

const defaultKeepAlive = 5 * time.Second

var sharedTransport = newTransport()

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := &outlet{w: w, provider: providers.Provider(r.PathValue("provider")), patience: cmp.Or(g.KeepAlive, defaultKeepAlive)}
	if err := g.serve(out, r); err != nil && r.Context().Err() == nil {
		p := problemOf(err)
		if out.fail(p); p.Status == 0 && g.Refused != nil {
			g.Refused(p)
		}
	}
	if out.close() {
		panic(http.ErrAbortHandler)
	}
}

func (g *Gateway) serve(out *outlet, r *http.Request) error {
	key, err := g.Signer.Check(r)
	if err != nil {
		return &providers.Problem{Code: codeToken, Message: "The token in the base URL is not that of its run.", Status: http.StatusUnauthorized}
	}
	target, err := g.Upstreams(key).resolve(out.provider, "/"+r.PathValue("path"), r.URL.RawQuery)
	if err != nil {
		return err
	}
	x := newRelay(g.Prices, sharedTransport, outbound(r, target), out)
	route, err := x.route(r)
	if err != nil {
		return err
	}
	var root *engine.Remote
	var opening errgroup.Group // beside the reading of the body
	if g.Replay == nil {
		opening.Go(func() (err error) {
			root, err = g.Host.Open(r.Context(), key, "")
			return err
		})
	}
	if route.Billing == providers.Metered {
		err = x.parse(route, g.Replay == nil)
	}
	if err = cmp.Or(opening.Wait(), err); root != nil {
		defer root.Close()
	}
	switch {
	case err != nil:
		return err
	case g.Replay != nil:
		return g.Replay.serve(r.Context(), x)
	}
	if route.Billing == providers.Free {
		return x.forward()
	}
	run, err := identify(r.Context(), root, r.Header)
	if err != nil {
		return err
	}
	t := &liveTurn{relay: x, gateway: g, run: run, subAgent: run != root}
	ctx, cancel := run.Watch(r.Context())
	defer cancel()
	if route.Billing == providers.Poll {
		return t.poll(ctx, route.ID)
	}
	if err = t.prepare(ctx); err == nil {
		err = x.turn(ctx, t)
	}
	if errors.Is(err, context.Canceled) {
		return cmp.Or(context.Cause(ctx), err)
	}
	return err
}
