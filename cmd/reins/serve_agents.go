package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"runtime/debug"

	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/adapters/stepapi"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/runtoken"
	"github.com/reins/reins/journal"
)

// serveAgents mounts the gateway and the step API.
func serveAgents(ctx context.Context, s service) error {
	table, tableErr := s.flags.prices.load()
	upstreams, upstreamsErr := gateway.UpstreamsFrom(os.Getenv)
	signer, err := runtoken.Shared(ctx, s.store)
	if err = errors.Join(tableErr, upstreamsErr, err); err != nil {
		return err
	}
	e, err := engine.New(s.store)
	if err != nil {
		return err
	}
	boundGarbage()
	e.Prices = table
	host := e.NewHost()
	s.tasks.Go(func() error {
		<-ctx.Done()
		host.Close()
		return nil
	})
	steps := &stepapi.API{Host: host, Signer: signer, URL: s.URL(), Stopping: s.Stopping()}
	s.Agent(gateway.Pattern, &gateway.Gateway{Host: host, Signer: signer, Prices: table, Upstreams: func(journal.RunKey) gateway.Upstreams { return upstreams }})
	s.Agent(stepapi.Pattern, steps)
	s.Operator(stepapi.MintPattern, http.HandlerFunc(steps.Mint))
	s.Public(stepapi.OpenAPIPattern, http.HandlerFunc(stepapi.ServeOpenAPI))
	return nil
}

// ballast is never touched, so it takes no memory. It keeps collections rare while the heap is small.
var ballast []byte

// boundGarbage lets garbage grow to 32 MiB and a quarter of the heap. By default
// it may equal the heap, which would double what many open streams cost.
func boundGarbage() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" && ballast == nil {
		ballast = make([]byte, 128<<20)
		debug.SetGCPercent(25)
	}
}
