package main

import (
	"context"

	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/consumers/metrics"
	"github.com/reins/reins/consumers/traces"
)

// runGuard runs the guard consumer, with metrics and traces on its delivery.
func runGuard(ctx context.Context, s service) error {
	judge, err := s.flags.judge.model(s.flags.prices)
	if err != nil {
		return err
	}
	counts := metrics.New()
	options := guard.Options{Judge: judge, Observers: []guard.Observer{counts}}
	closeTraces := func() {}
	if wanted, err := traces.Wanted(); err != nil {
		return err
	} else if wanted {
		exporter, err := traces.Start(ctx, s.store)
		if err != nil {
			return err
		}
		options.Observers, closeTraces = append(options.Observers, exporter), exporter.Close
	}
	consumer, err := guard.Start(s.store, options)
	if err != nil {
		closeTraces()
		return err
	}
	s.Operator("GET /metrics", counts.Handler(s.store, consumer))
	s.Public("GET /healthz", metrics.Live())
	s.Public("GET /readyz", metrics.Ready(s.store, consumer))
	s.tasks.Go(func() error {
		<-ctx.Done()
		consumer.Stop()
		closeTraces()
		return nil
	})
	return nil
}
