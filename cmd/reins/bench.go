package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/workload"
	"github.com/reins/reins/internal/workload/agent"
)

const (
	// benchTenant keeps the runs from drawing on a real tenant's ceiling.
	benchTenant         = "reins-bench"
	maxBenchSteps       = 100_000_000
	maxBenchConcurrency = 100_000
)

func (a *app) benchCommand() *cobra.Command {
	var load workload.Load
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure steps a second, and their latency, on a journal or cluster",
		Long: `Measure steps a second, and their latency, on a journal or cluster.

Each step has 200 bytes of arguments and a result of 1 KiB, and passes the
default guards. The runs stay in the journal, under the tenant ` + benchTenant + `
unless --tenant names another; reins erase removes them.`,
		Example: "  reins bench --journal ./scratch\n  reins bench --journal context:prod --runs 512 --concurrency 512 --json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.bench(cmd.Context(), load) },
	}
	cmd.Flags().IntVar(&load.Runs, "runs", 128, "runs in all")
	cmd.Flags().IntVar(&load.Steps, "steps", 50, "steps in each run")
	cmd.Flags().IntVar(&load.Concurrency, "concurrency", 64, "runs at once")
	return cmd
}

func (a *app) bench(ctx context.Context, load workload.Load) error {
	switch {
	case min(load.Runs, load.Steps, load.Concurrency) < 1:
		return usagef("--runs, --steps and --concurrency must each be at least 1")
	case load.Runs > maxBenchSteps/load.Steps:
		return usagef("--runs times --steps must be at most %d", maxBenchSteps)
	case load.Concurrency > maxBenchConcurrency:
		return usagef("--concurrency must be at most %d", maxBenchConcurrency)
	}
	load.Concurrency = min(load.Concurrency, load.Runs)
	target, err := a.target()
	if err != nil {
		return err
	}
	j, err := a.openLibrary(ctx, target)
	if err != nil {
		return err
	}
	defer j.Close()
	var meter workload.Meter
	figures, err := meter.Measure(ctx, load, "bench-"+strings.ToLower(rand.Text()[:8]), func(ctx context.Context, id string) error {
		return agent.Run(ctx, j, id, load.Steps, meter.Step, reins.Tenant(cmp.Or(a.tenant, benchTenant)), reins.Agent("bench"))
	})
	if err != nil {
		return err
	}
	return printAnswer(a, figures, "%s of %s, %d at once: %.0f steps a second. A step took %.2f ms at the median, and %.2f ms at the 99th percentile.",
		plural(load.Runs, "run"), plural(load.Steps, "step"), load.Concurrency, figures.StepsPerS, figures.P50, figures.P99)
}
