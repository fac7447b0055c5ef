package main

import (
	"context"
	"io"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/consumers/metrics"
	"github.com/reins/reins/consumers/traces"
	"github.com/reins/reins/schemas"
)

// logFlags say what is logged, and how.
type logFlags struct {
	level  slog.Level
	format string
}

func (f *logFlags) add(flags *pflag.FlagSet) {
	flags.Func("log-level", "log from this `LEVEL` up: debug, info, warn or error (default info)", func(text string) error {
		name, err := schemas.ParseCode("level", text, []string{"debug", "info", "warn", "error"})
		if err != nil {
			return err
		}
		return f.level.UnmarshalText([]byte(name))
	})
	flags.Func("log-format", "log in this `FORMAT`: text or json (default text)", func(text string) (err error) {
		f.format, err = schemas.ParseCode("format", text, []string{"text", "json"})
		return err
	})
}

func (f *logFlags) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.level}
	if f.format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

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
