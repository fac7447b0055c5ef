package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// How much of each payload show reads for a table, and gives as JSON.
const previewSize, jsonPayloadSize = 512, 64 << 10

type showFlags struct {
	follow, reveal bool
	step, at       int
	single, past   bool // step, or at, was given
}

func (a *app) showCommand() *cobra.Command {
	var flags showFlags
	cmd := &cobra.Command{
		Use:   "show RUN",
		Short: "Show a run: its tree, each step, and its totals against its limits",
		Example: `  reins show order-4711
  reins show order-4711 --step 3
  reins show order-4711 --at 3
  reins show order-4711/research --follow`,
		Args: takes(1),
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) error {
			return a.show(ctx, op, args[0], flags)
		}),
	}
	cmd.Flags().BoolVarP(&flags.follow, "follow", "f", false, "then print each new step, until the run has finished")
	cmd.Flags().IntVar(&flags.step, "step", 0, "print step `N` alone, with its whole arguments and result")
	cmd.Flags().BoolVar(&flags.reveal, "reveal", false, "do not mask what looks like a secret")
	cmd.Flags().IntVar(&flags.at, "at", 0, "show the run as it stood when step `N` was answered; 0 is its start")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		flags.single, flags.past = cmd.Flags().Changed("step"), cmd.Flags().Changed("at")
	}
	cmd.MarkFlagsMutuallyExclusive("follow", "step", "at")
	return cmd
}

func (a *app) show(ctx context.Context, op operator.Operator, id string, flags showFlags) error {
	key, err := op.Store.Locate(ctx, op.Tenant, id)
	if err != nil {
		return err
	}
	var rec replay.Recording
	log, damage := op.Store.Load(ctx, key.TreeKey, rec.Keep)
	if damage != nil && !errors.As(damage, new(*replay.DamageError)) {
		return damage
	}
	options := report.Options{Fleet: op.Store.Fleet(), Now: op.Store.Now(), PayloadSize: previewSize, Reveal: flags.reveal}
	if a.json {
		options.PayloadSize = jsonPayloadSize
	}
	if log.State.Removed != nil {
		return a.showRemoved(log.State, id, flags, options)
	}
	r := log.State.Run(key.Path)
	if r == nil {
		return errors.Join(damage, fmt.Errorf("%w: %q", journal.ErrNoRun, id))
	}
	if flags.single {
		return errors.Join(a.showStep(r, flags.step, options), damage)
	}
	if flags.past {
		return errors.Join(a.showAt(&rec, r, flags.at, options), damage)
	}
	run, err := report.Of(r, options)
	if err == nil {
		err = a.printReport(run)
	}
	if err = errors.Join(err, damage); err != nil || !flags.follow || r.Finish != nil {
		return err
	}
	return a.follow(ctx, op.Store, key, log, options)
}

func (a *app) showRemoved(tree *replay.Tree, id string, flags showFlags, options report.Options) error {
	summary, err := operator.RemovedSummary(tree, id)
	if err == nil && (flags.single || flags.past) {
		err = engine.ErrRemoved
	}
	if err != nil {
		return fmt.Errorf("read run %q: %w", id, err)
	}
	return a.printReport(&report.Run{Summary: options.Summary(summary)})
}

func (a *app) showAt(rec *replay.Recording, r *replay.Run, number int, options report.Options) error {
	run, err := report.At(rec, r, number, options)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(a.stdout, run)
	}
	fmt.Fprintf(a.stdout, "As it stood at step %d of %d, at %s:\n\n", number, r.Calls, localTime(run.AsOf))
	return printRun(a.stdout, run, "")
}

func (a *app) showStep(r *replay.Run, number int, options report.Options) error {
	s, err := r.Numbered(number)
	if err != nil {
		return err
	}
	options.PayloadSize = schemas.MaxPayload
	step, err := report.OfStep(s, options)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(a.stdout, step)
	}
	return printStep(a.stdout, step)
}

// follow prints what happens in a run and below it, until the run has finished.
func (a *app) follow(ctx context.Context, store *journal.Store, key journal.RunKey, log *replay.Log[*replay.Tree], options report.Options) error {
	top := log.State.Run(key.Path)
	var err error
	q := journal.Query{Stream: journal.Stream, Filters: []string{key.Subject()}, After: log.Seq}
	followErr := store.Follow(ctx, q, func(m journal.Message) bool {
		c := log.Add(m.Data, m.Seq, true)
		if err = log.Err; err != nil || log.State.Removed != nil {
			return false
		}
		for _, e := range c.Events {
			if e, ok := e.(schemas.RunEvent); ok && err == nil {
				if r := log.State.Run(e.RunPath()); slices.Contains(slices.Collect(r.Lineage()), top) {
					err = a.printNews(r, e, options)
				}
			}
		}
		return err == nil && top.Finish == nil
	})
	if ctx.Err() != nil {
		return nil // the user has seen enough
	}
	return errors.Join(followErr, err)
}

// printNews prints the step or the run that an event has changed.
func (a *app) printNews(r *replay.Run, e schemas.RunEvent, options report.Options) error {
	key := replay.StepKey(e)
	switch e.(type) {
	case *schemas.RunStarted, *schemas.RunParked, *schemas.RunHalted, *schemas.RunResumed, *schemas.RunFinished:
		summary := options.Summary(r.Summary())
		if a.json {
			return printJSON(a.stdout, summary)
		}
		return printHeadline(a.stdout, summary, "")
	}
	if r.Step(key) == nil {
		return nil
	}
	step, err := report.OfStep(r.Step(key), options)
	if step.Total = r.Spent; err != nil {
		return err
	}
	if a.json {
		return printJSON(a.stdout, struct {
			Run string `json:"run"`
			report.Step
		}{r.ID(), step})
	}
	t := newTable(a.stdout)
	t.row(append([]string{r.ID()}, stepCells(step)...)...)
	return t.flush()
}
