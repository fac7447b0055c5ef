package reinstest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/reins/reins"
	"github.com/reins/reins/adapters/transcripts"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Replay makes a regression test of a file that reins export wrote. It runs the
// agent against each root run in it, calling no tool or model, and fails the
// test with the first divergence of each.
func Replay[T any](t testing.TB, export string, agent func(context.Context) (T, error)) {
	t.Helper()
	j := restore(t, export)
	runs, err := j.Runs(t.Context(), reins.Filter{Roots: true})
	if err == nil && len(runs) == 0 {
		err = errors.New("it holds no run")
	}
	for _, run := range runs {
		err = errors.Join(err, reins.Replay(t.Context(), j, run.ID, agent, reins.Tenant(run.Tenant)))
	}
	if err != nil {
		t.Errorf("%s: %v", export, err)
	}
}

// ReplayWorker is Replay for the runs that were submitted or delegated to a
// worker's agents, which are given their recorded inputs.
func ReplayWorker(t testing.TB, export string, w *reins.Worker) {
	t.Helper()
	checked, err := w.Replay(t.Context(), restore(t, export), reins.Filter{})
	if err == nil && checked == 0 {
		err = errors.New("it holds no run that was submitted to one of the worker's agents")
	}
	if err != nil {
		t.Errorf("%s: %v", export, err)
	}
}

// restore returns a journal that holds an export. It has no guard consumer, which would end the runs that are overdue.
func restore(t testing.TB, export string) *reins.Journal {
	t.Helper()
	dir, logger := t.TempDir(), slog.New(slog.NewTextHandler(t.Output(), nil))
	if err := restoreInto(t.Context(), dir, export, logger); err != nil {
		t.Fatal(err)
	}
	j, err := reins.Open(t.Context(), dir, reins.WithoutPort(), reins.WithoutGuardConsumer(), reins.WithLogger(logger))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(j.Close)
	return j
}

func restoreInto(ctx context.Context, dir, export string, logger *slog.Logger) error {
	file, err := os.Open(export)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := transcripts.Text(file)
	if err != nil {
		return fmt.Errorf("%s: %w", export, err)
	}
	store, err := journal.Open(ctx, dir, journal.Options{NoListen: true, Logger: logger})
	if err != nil {
		return err
	}
	defer store.Close()
	var rejected error
	err = operator.Operator{Store: store}.Restore(ctx, export, text, func(_ schemas.Place, _ bool, err error) { rejected = errors.Join(rejected, err) })
	return errors.Join(rejected, err)
}
