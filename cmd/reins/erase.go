package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

func (a *app) eraseCommand() *cobra.Command {
	var filter filterFlags
	var yes bool
	cmd := &cobra.Command{
		Use:   "erase [RUN...]",
		Short: "Destroy the payloads of trees, by id, tenant or label, keeping their costs",
		Long: `Destroy the payloads of trees, by id, tenant or label, keeping their costs.

Arguments, results, goals, labels and messages are overwritten on disk. Ids, tool
names and costs stay, and the ids cannot run again. It cannot be undone, so a
filter without --yes only lists what it selects, and a child's id needs --yes too.`,
		Example: "  reins erase order-4711\n  reins erase --label customer=4711 --yes",
		Args: func(_ *cobra.Command, ids []string) error {
			if !a.idsOrFilter(ids, filter.used) {
				return errors.New("give the ids of runs, or else a filter such as --tenant or --label")
			}
			return nil
		},
	}
	filter.add(cmd.Flags())
	cmd.Flags().BoolVar(&yes, "yes", false, "erase what the filter selects, or the whole tree of a child")
	cmd.RunE = a.operate(existing, func(ctx context.Context, op operator.Operator, ids []string) (err error) {
		var runs []schemas.Summary
		if len(ids) > 0 {
			runs, err = namedToErase(ctx, op, ids, yes)
		} else if runs, err = index.List(ctx, op.Store, filter.in(a.tenant)); err == nil && !yes && len(runs) > 0 {
			err = errors.Join(a.printRuns(runs, noRunsMatch), fmt.Errorf("nothing was erased: add --yes to erase the trees of these %s", plural(len(runs), "run")))
		}
		if err != nil {
			return err
		}
		roots, err := op.Erase(ctx, runs)
		return errors.Join(err, a.printRemoved("Erased", roots))
	})
	return cmd
}

func namedToErase(ctx context.Context, op operator.Operator, ids []string, yes bool) (runs []schemas.Summary, _ error) {
	for _, id := range ids {
		run, err := op.Summary(ctx, id)
		if err != nil {
			return nil, err
		}
		if id != run.Root && !yes {
			return nil, fmt.Errorf("nothing was erased: %q is a child, so add --yes to erase the whole tree of %q", id, run.Root)
		}
		runs = append(runs, run)
	}
	return runs, nil
}
