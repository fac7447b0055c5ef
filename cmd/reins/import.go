package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/adapters/importer"
	"github.com/reins/reins/adapters/transcripts"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

func (a *app) importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE|DIR...",
		Short: "Journal recorded runs, or restore an export",
		Long: `Journal recorded runs, or restore an export.

It reads message lists in OpenAI's or Anthropic's form, Claude Code transcripts,
Codex rollouts and the output of reins export, gzipped or not; - is standard input.
Importing twice adds nothing. An imported run is never halted, and is not spend.
An export keeps its own tenants, whatever --tenant says.`,
		Example: "  reins import runs.jsonl.gz\n  reins import ~/.claude/projects --tenant me",
		Args:    takesSome,
		RunE:    a.operate(create, a.importFiles),
	}
}

// importTally counts runs, or for an export logs.
type importTally struct {
	Added   int `json:"added"`
	Present int `json:"already_present"`
	Errors  int `json:"errors"`
}

type importJob struct {
	*app
	op      operator.Operator
	bar     *progressbar.ProgressBar
	writers *errgroup.Group

	mu    sync.Mutex
	tally importTally
}

const importWriters = 4

func (a *app) importFiles(ctx context.Context, op operator.Operator, named []string) error {
	files, err := logFiles(named)
	if err != nil {
		return err
	}
	size := totalSize(files)
	if slices.Contains(named, "-") {
		size = -1
	}
	job := &importJob{app: a, op: op, bar: progressbar.NewOptions64(max(size, -1),
		progressbar.OptionSetWriter(a.stderr), progressbar.OptionSetVisibility(isTerminal(a.stderr)),
		progressbar.OptionSetDescription("importing"), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())}
	var writeCtx context.Context
	job.writers, writeCtx = errgroup.WithContext(ctx)
	job.writers.SetLimit(importWriters)
	for i := 0; i < len(files) && writeCtx.Err() == nil; i++ {
		if err := job.importFile(writeCtx, files[i]); matters(err, files[i], named) {
			job.count(false, err)
		}
	}
	err = errors.Join(job.writers.Wait(), job.bar.Finish(), context.Cause(ctx))
	if err == nil && job.tally.Added > 0 {
		_, err = index.List(ctx, op.Store, index.Filter{Limit: 1}) // brings the index up to date
	}
	return errors.Join(err, job.report())
}

func totalSize(files []string) (size int64) {
	for _, name := range files {
		if info, err := os.Stat(name); err == nil { // else opening it says why
			size += info.Size()
		}
	}
	return max(size, 1)
}

func (job *importJob) importFile(ctx context.Context, name string) error {
	file, err := job.openFile(name)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := transcripts.Text(io.TeeReader(file, progress{job.bar}))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if isExport(text) {
		return job.op.Restore(ctx, name, text, func(_ schemas.Place, added bool, err error) { job.count(added, err) })
	}
	for t, err := range transcripts.Read(name, text) {
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, transcripts.ErrNotLog):
			return err
		case err != nil:
			job.count(false, err)
			continue
		}
		job.writers.Go(func() error {
			added, err := importer.Import(ctx, job.op.Store, job.tenant, t)
			if errors.Is(err, journal.ErrFull) || errors.Is(err, journal.ErrUnavailable) || ctx.Err() != nil {
				return err // the next run would fare no better
			}
			job.count(added, err)
			return nil
		})
	}
	return nil
}

// progress moves a bar. A file that grows while it is read must not fail for that.
type progress struct{ bar *progressbar.ProgressBar }

func (p progress) Write(data []byte) (int, error) {
	_ = p.bar.Add(len(data))
	return len(data), nil
}

func (job *importJob) count(added bool, err error) {
	job.mu.Lock()
	defer job.mu.Unlock()
	switch {
	case err != nil:
		job.tally.Errors++
		_ = job.bar.Clear() // only cosmetic
		job.complain(err)
	case added:
		job.tally.Added++
	default:
		job.tally.Present++
	}
}

func (job *importJob) report() (err error) {
	t := job.tally
	if job.json {
		err = printJSON(job.stdout, t)
	} else {
		_, err = fmt.Fprintf(job.stdout, "Imported %d; %d already present; %s.\n", t.Added, t.Present, plural(t.Errors, "error"))
	}
	switch {
	case err == nil && t == importTally{}:
		return errors.New("no recorded runs were found there")
	case err == nil && t.Errors > 0:
		return exitStatus(exitError)
	}
	return err
}
