package main

import (
	"context"
	"errors"
	"slices"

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
			if !a.idsOrFilter(ids, filter.used || all) || (dryRun && len(ids) > 0) {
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

func (a *app) cancelMatches(ctx context.Context, op operator.Operator, filter index.Filter, note string, dryRun bool) error {
	runs, err := index.List(ctx, op.Store, filter)
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(s schemas.Summary) bool { return s.Status == schemas.Finished || s.Imported })
	if !dryRun {
		err = cancelAll(ctx, op, runs, note)
	}
	return errors.Join(err, a.printRuns(runs, "No unfinished runs match."))
}

// cancellers is how many runs are cancelled at once.
const cancellers = 32

// cancelAll cancels the runs, and brings their summaries up to date. One failure does not spare the others.
func cancelAll(ctx context.Context, op operator.Operator, runs []schemas.Summary, note string) error {
	errs := make([]error, len(runs))
	var tasks errgroup.Group
	tasks.SetLimit(cancellers)
	for i, run := range runs {
		tasks.Go(func() error {
			op := op
			op.Tenant = run.Tenant
			if errs[i] = op.Cancel(ctx, run.ID, note); errs[i] == nil || errors.Is(errs[i], operator.ErrEnded) {
				if run, errs[i] = op.Summary(ctx, run.ID); errs[i] == nil {
					runs[i] = run
				}
			}
			return nil
		})
	}
	return errors.Join(tasks.Wait(), errors.Join(errs...))
}
