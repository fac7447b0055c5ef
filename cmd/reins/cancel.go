package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

func (a *app) cancelCommand() *cobra.Command {
	var filter filterFlags
	var note string
	var all, dryRun bool
	cmd := &cobra.Command{
		Use:   "cancel [RUN...]",
		Short: "Stop runs and their descendants, by id or by filter",
		Example: `  reins cancel order-4711 --note "wrong customer"
  reins cancel --agent refunds --since 1h --dry-run`,
		Args: func(_ *cobra.Command, ids []string) error {
			if (len(ids) > 0) == (filter.used || all || (a.tenant != "" && len(ids) == 0)) || (dryRun && len(ids) > 0) {
				return errors.New("give the ids of runs, or else a filter or --all; --dry-run goes with a filter")
			}
			return nil
		},
	}
	filter.add(cmd.Flags())
	cmd.Flags().StringVar(&note, "note", "", "why, for the journal")
	cmd.Flags().BoolVar(&all, "all", false, "cancel every run that has not ended")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list the runs that the filter selects")
	cmd.RunE = a.operate(existing, func(ctx context.Context, op operator.Operator, ids []string) (err error) {
		if len(ids) == 0 {
			return a.cancelMatches(ctx, op, filter.in(a.tenant), note, dryRun)
		}
		for _, id := range ids {
			cancelErr := op.Cancel(ctx, id, note)
			if cancelErr == nil {
				cancelErr = a.acted(ctx, op, id, "Cancelled.")
			}
			err = errors.Join(err, cancelErr)
		}
		return err
	})
	return cmd
}

const cancellers = 32

func (a *app) cancelMatches(ctx context.Context, op operator.Operator, filter index.Filter, note string, dryRun bool) error {
	runs, err := index.List(ctx, op.Store, filter)
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(s schemas.Summary) bool { return s.Status == schemas.Finished || s.Imported })
	var mu sync.Mutex
	var tasks errgroup.Group
	tasks.SetLimit(cancellers)
	for i := 0; i < len(runs) && !dryRun; i++ {
		tasks.Go(func() error {
			op := op
			op.Tenant = runs[i].Tenant
			cancelErr := op.Cancel(ctx, runs[i].ID, note)
			if cancelErr == nil || errors.Is(cancelErr, operator.ErrEnded) {
				runs[i], cancelErr = op.Summary(ctx, runs[i].ID)
			}
			mu.Lock()
			defer mu.Unlock()
			err = errors.Join(err, cancelErr) // one failure must not spare the other runs
			return nil
		})
	}
	switch _ = tasks.Wait(); {
	case a.json:
		return errors.Join(err, printSummaries(a.stdout, runs...))
	case len(runs) == 0:
		fmt.Fprintln(a.stderr, "No unfinished runs match.")
		return nil
	}
	return errors.Join(err, a.printRuns(runs))
}
