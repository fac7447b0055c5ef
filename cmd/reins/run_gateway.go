package main

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/adapters/stepapi"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/runtoken"
	"github.com/reins/reins/internal/server"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// oldOpenAIVariable is read by LangChain and LiteLLM, ahead of OPENAI_BASE_URL.
const oldOpenAIVariable = "OPENAI_API_BASE"

func baseURLFromEnv(name string) string {
	if name == gateway.Variable(providers.OpenAI) {
		return cmp.Or(os.Getenv(name), os.Getenv(oldOpenAIVariable))
	}
	return os.Getenv(name)
}

// localGateway serves one command, on loopback, under tokens that end with the process.
type localGateway struct {
	app      *app
	gateway  *gateway.Gateway
	listener *server.Server
	closers  []func()

	mu        sync.Mutex
	upstreams map[string]gateway.Upstreams // by run's path; a child has its parent's unless it set others
	told      map[string]bool
}

func (l *localGateway) close() {
	for _, do := range slices.Backward(l.closers) {
		do()
	}
}

func (a *app) listenLocally(g *gateway.Gateway) (*localGateway, error) {
	listener, err := server.Listen(server.Options{Address: "127.0.0.1:0", Logger: a.logger()})
	if err != nil {
		return nil, err
	}
	upstreams, err := gateway.UpstreamsFrom(baseURLFromEnv)
	if err != nil {
		listener.Close()
		return nil, err
	}
	l := &localGateway{app: a, gateway: g, listener: listener, upstreams: map[string]gateway.Upstreams{"": upstreams}, told: map[string]bool{}}
	l.closers = append(l.closers, listener.Close)
	g.Signer, g.Upstreams = runtoken.NewSigner(), l.upstreamsOf
	return l, nil
}

// serve answers requests until close. What is in flight then is cut off and settled.
func (l *localGateway) serve() {
	ctx, cancel := context.WithCancel(context.Background())
	l.listener.Agent(gateway.Pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requestCtx, cancelRequest := context.WithCancel(r.Context())
		defer cancelRequest()
		defer context.AfterFunc(ctx, cancelRequest)()
		l.gateway.ServeHTTP(w, r.WithContext(requestCtx))
	}))
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := l.listener.Serve(ctx); err != nil {
			l.app.complain(err)
		}
	}()
	l.closers = append(l.closers, func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		<-done
	})
}

// startGateway serves the gateway and the step API on the journal.
func (a *app) startGateway(ctx context.Context, table *prices.Table) (*localGateway, error) {
	l, err := a.listenLocally(&gateway.Gateway{Prices: table, Unattended: !isTerminal(a.stdin)})
	if err != nil {
		return nil, err
	}
	if err := l.openHost(ctx); err != nil {
		l.close()
		return nil, err
	}
	l.listener.Agent(stepapi.Pattern, &stepapi.API{Host: l.gateway.Host, Signer: l.gateway.Signer, URL: l.listener.URL(), Stopping: l.listener.Stopping()})
	l.listener.Agent("POST "+runtoken.Pattern+"/"+upstreamsOperation, http.HandlerFunc(l.serveUpstreams))
	l.serve()
	return l, nil
}

// openHost opens the journal for the gateway, and on a directory runs a guard consumer too.
func (l *localGateway) openHost(ctx context.Context) error {
	store, err := l.app.openStore(ctx, create)
	if err != nil {
		return err
	}
	l.closers = append(l.closers, store.Close)
	if store.Embedded() {
		consumer, err := guard.Start(store, guard.Options{})
		if err != nil {
			return err
		}
		l.closers = append(l.closers, consumer.Stop)
	}
	e, err := engine.New(store)
	if err != nil {
		return err
	}
	e.Prices = l.gateway.Prices
	l.gateway.Host, l.gateway.Refused = e.NewHost(), l.tell
	l.closers = append(l.closers, l.gateway.Host.Close)
	return nil
}

// tell shows a refusal that the command may swallow. A halt is reported at the end.
func (l *localGateway) tell(p *providers.Problem) {
	const most = 20
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(schemas.Reasons, schemas.Reason(p.Code)) && !l.told[p.Message] && len(l.told) < most {
		l.told[p.Message] = true
		l.app.say("a call was refused: %s", p.Message)
	}
}

// createRun returns the URL of the command's run, whose requests for approval are announced from now on.
func (l *localGateway) createRun(ctx context.Context, f runFlags, policy schemas.Policy) (string, error) {
	host := l.gateway.Host
	spec := engine.Spec{ID: cmp.Or(f.id, stepapi.NewID()), Tenant: l.app.tenant, Agent: f.Agent, Goal: f.Goal, Labels: f.Labels, Policy: policy}
	key, created, err := host.Create(ctx, spec)
	if err != nil {
		return "", err
	}
	if !created && f.limits != (limitFlags{}) {
		l.app.say("run %s exists, and keeps its policy; reins resume changes its limits", shellWord(spec.ID))
	}
	run, err := host.Open(ctx, key, "")
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var announcer sync.WaitGroup
	announcer.Go(func() { l.announceApprovals(ctx, run) })
	l.closers = append(l.closers, run.Close, announcer.Wait, cancel)
	return l.listener.URL() + l.gateway.Signer.Path(key), nil
}

func (l *localGateway) announceApprovals(ctx context.Context, run *engine.Remote) {
	for seen := 0; run.Await(ctx, func(r *replay.Run) bool { return len(r.Tree.Asks) > seen }) == nil; {
		var open []operator.ApprovalRequest
		err := run.View(func(r *replay.Run) {
			for ; seen < len(r.Tree.Asks); seen++ {
				if ask := r.Tree.Asks[seen]; ask.Open() {
					open = append(open, operator.RequestOf(ask))
				}
			}
		})
		if err != nil {
			return
		}
		for _, request := range open {
			l.app.say("the call of %q waits for approval: %s. See it with %s, then: %s", request.Name, request.Why,
				l.app.suggest("approvals", request.Tenant, request.Run), l.app.suggest("approve", request.Tenant, request.ID))
		}
	}
}

func (l *localGateway) upstreamsOf(key journal.RunKey) gateway.Upstreams {
	l.mu.Lock()
	defer l.mu.Unlock()
	for run := key.Path; ; run = strings.TrimSuffix(path.Dir(run), ".") {
		if found := l.upstreams[run]; found != nil {
			return found
		}
	}
}
