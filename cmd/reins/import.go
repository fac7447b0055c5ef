package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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
An export keeps its own tenants, so it is refused with --tenant.`,
		Example: "  reins import runs.jsonl.gz\n  reins import ~/.claude/projects --tenant me",
		Args:    takesSome,
		RunE: func(cmd *cobra.Command, named []string) error {
			files, err := logFiles(named) // first, so that a slip in a name starts no journal
			if err != nil {
				return err
			}
			return a.operate(create, func(ctx context.Context, op operator.Operator, _ []string) error {
				return a.importFiles(ctx, op, files)
			})(cmd, nil)
		},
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
	op  operator.Operator
	bar *progressbar.ProgressBar

	mu    sync.Mutex
	tally importTally
}

const importWriters = 4

func (a *app) importFiles(ctx context.Context, op operator.Operator, files []logFile) error {
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(importWriters)
	job := &importJob{app: a, op: op, bar: a.progressBar(totalSize(files))}
	logReader{
		stdin: a.stdin, progress: progress{job.bar},
		export:     func(name string, text io.Reader) error { return job.restore(writing, name, text) },
		transcript: func(t *transcripts.Transcript) { writers.Go(func() error { return job.add(writing, t) }) },
		fail:       func(err error) { job.count(false, err) },
	}.read(writing, files)
	err := errors.Join(cmp.Or(writers.Wait(), context.Cause(ctx)), job.bar.Finish())
	if err == nil && job.tally.Added > 0 {
		_, err = index.List(ctx, op.Store, index.Filter{Limit: 1}) // brings the index up to date
	}
	return job.report(err)
}

func (a *app) progressBar(size int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(a.stderr), progressbar.OptionSetVisibility(isTerminal(a.stderr)),
		progressbar.OptionSetDescription("importing"), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

// totalSize returns -1 if the size cannot be known.
func totalSize(files []logFile) (size int64) {
	for _, file := range files {
		if file.name == stdinName {
			return -1
		}
		if info, err := os.Stat(file.name); err == nil { // else opening it says why
			size += info.Size()
		}
	}
	return max(size, 1)
}

func (job *importJob) restore(ctx context.Context, name string, text io.Reader) error {
	if job.tenant != "" {
		return fmt.Errorf("%s: an export keeps its own tenants: leave out --tenant", name)
	}
	return job.op.Restore(ctx, name, text, func(_ schemas.Place, added bool, err error) { job.count(added, err) })
}

// add imports one run. It returns an error only if the next run would fare no better.
func (job *importJob) add(ctx context.Context, t *transcripts.Transcript) error {
	added, err := importer.Import(ctx, job.op.Store, job.tenant, t)
	if errors.Is(err, journal.ErrFull) || errors.Is(err, journal.ErrUnavailable) || (err != nil && ctx.Err() != nil) {
		return err
	}
	job.count(added, err)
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

// report prints the tally, and returns the command's error. stopped is what ended the import early, or nil.
func (job *importJob) report(stopped error) error {
	t := job.tally
	err := errors.Join(stopped, printAnswer(job.app, t, "Imported %d; %d already present; %s.", t.Added, t.Present, plural(t.Errors, "error")))
	switch {
	case err != nil:
		return err
	case t == importTally{}:
		return errors.New("no recorded runs were found there")
	case t.Errors > 0:
		return exitStatus(exitError)
	}
	return nil
}
