package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
)

func (a *app) exportCommand() *cobra.Command {
	var filter filterFlags
	cmd := &cobra.Command{
		Use:   "export [RUN...]",
		Short: "Write events as JSON Lines, which reins import restores",
		Long: `Write events as JSON Lines, which reins import restores.

With ids or a filter it writes the whole trees that hold those runs. With neither
it writes everything: also ledgers, ceilings, switches and tools' limits.
Payloads are whole and not masked, so keep the output as you keep the journal.`,
		Example: "  reins export order-4711 > order-4711.jsonl\n  reins export | gzip > backup.jsonl.gz",
		Args: func(_ *cobra.Command, ids []string) error {
			if len(ids) > 0 && filter.used {
				return errors.New("give the ids of runs or a filter, not both")
			}
			return nil
		},
	}
	filter.add(cmd.Flags())
	cmd.RunE = a.operate(existing, func(ctx context.Context, op operator.Operator, ids []string) error {
		subjects, err := a.selectLogs(ctx, op, ids, filter)
		if err != nil {
			return err
		}
		return a.export(ctx, op, subjects)
	})
	return cmd
}

func (a *app) export(ctx context.Context, op operator.Operator, subjects []string) error {
	out := bufio.NewWriterSize(a.stdout, 1<<16)
	var lines io.Writer = out
	if isTerminal(a.stdout) {
		lines = escapedLines{out}
	}
	var damage error // one damaged log must not keep the others out of a backup
	for _, subject := range subjects {
		if _, err := op.Export(ctx, lines, subject); errors.As(err, new(*replay.DamageError)) {
			damage = errors.Join(damage, err)
		} else if err != nil {
			return err
		}
	}
	return errors.Join(out.Flush(), damage)
}

// selectLogs returns the subjects of the trees that ids or a filter name, or else of every log.
func (a *app) selectLogs(ctx context.Context, op operator.Operator, ids []string, filter filterFlags) (subjects []string, err error) {
	switch {
	case len(ids) > 0:
		for _, id := range ids {
			subject, err := op.Subject(ctx, id)
			if err != nil {
				return nil, err
			}
			subjects = append(subjects, subject)
		}
	case filter.used || a.tenant != "":
		runs, err := index.List(ctx, op.Store, filter.in(a.tenant))
		if err != nil {
			return nil, err
		}
		for _, run := range runs {
			subjects = append(subjects, journal.KeyOf(run.Tenant, run.Root).Subject())
		}
	default:
		return op.Store.Subjects(ctx, ">")
	}
	slices.Sort(subjects)
	return slices.Compact(subjects), nil
}

// escapedLines is given whole lines of JSON, and makes them safe for a terminal.
type escapedLines struct{ io.Writer }

func (w escapedLines) Write(line []byte) (int, error) {
	_, err := fmt.Fprintln(w.Writer, display.Escape(strings.TrimSuffix(string(line), "\n")))
	return len(line), err
}
