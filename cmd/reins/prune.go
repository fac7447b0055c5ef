package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/schemas"
)

func (a *app) pruneCommand() *cobra.Command {
	var before time.Time
	var archivePath string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "prune --older-than AGE",
		Short: "Remove whole trees that ended long ago, keeping their summaries",
		Long: `Remove whole trees that ended long ago, keeping their summaries.

A pruned run still counts in costs, and its id cannot run again.`,
		Example: "  reins prune --older-than 90d --archive 2027-q1.jsonl",
		Args:    cobra.NoArgs,
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, _ []string) error {
			return a.prune(ctx, op, before, archivePath, dryRun)
		}),
	}
	cmd.Flags().Func("older-than", "prune trees that ended before this `AGE`, such as 90d, or date", momentInto(&before))
	cmd.Flags().StringVar(&archivePath, "archive", "", "first export them to this new `FILE`")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would be pruned")
	_ = cmd.MarkFlagRequired("older-than") // the flag exists
	return cmd
}

func (a *app) prune(ctx context.Context, op operator.Operator, before time.Time, archivePath string, dryRun bool) error {
	if before.After(time.Now()) {
		return usagef("--older-than names a time in the future, which would prune every tree that has ended")
	}
	roots, err := op.Prunable(ctx, before)
	if err != nil {
		return err
	}
	if dryRun {
		return a.printRemoved("Would prune", roots)
	}
	var archive operator.Archive
	if archivePath != "" && len(roots) > 0 {
		file, err := os.OpenFile(archivePath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		defer file.Close() // Prune has synced it
		archive = file
	}
	roots, err = op.Prune(ctx, roots, archive)
	return errors.Join(err, a.printRemoved("Pruned", roots))
}

func (a *app) printRemoved(verb string, roots []schemas.Summary) error {
	if a.json {
		return printSummaries(a.stdout, roots...)
	}
	_, err := fmt.Fprintf(a.stdout, "%s %s.\n", verb, plural(len(roots), "tree"))
	return err
}
