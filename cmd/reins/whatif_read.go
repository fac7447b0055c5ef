package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/reins/reins/adapters/importer"
	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/adapters/transcripts"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func (job *whatifJob) readFiles(ctx context.Context, named []string) error {
	if job.tenant != "" {
		return usagef("--tenant selects runs of the journal: give that, or files, not both")
	}
	table, err := job.flags.prices.load()
	if err != nil {
		return err
	}
	files, err := logFiles(named)
	if err != nil {
		return err
	}
	now := time.Now()
	logReader{
		stdin: job.stdin, progress: io.Discard, fail: job.fail,
		export: func(name string, text io.Reader) error {
			return operator.Recordings(ctx, name, text, func(rec *replay.Recording, err error) {
				job.try(func() (*replay.Recording, error) { return rec, err }, nil)
			})
		},
		transcript: func(t *transcripts.Transcript) {
			job.try(func() (*replay.Recording, error) { return record(t, table, now) }, nil)
		},
	}.read(ctx, files)
	return nil
}

func record(t *transcripts.Transcript, table *prices.Table, now time.Time) (*replay.Recording, error) {
	rec, err := replay.Record(importer.Priced(importer.Events(t, schemas.DefaultTenant, now), table))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Place, err)
	}
	return rec, nil
}

// readJournal tries the trees that hold the named or matching runs, and waits for them.
func (job *whatifJob) readJournal(ctx context.Context, op operator.Operator, ids []string) (err error) {
	var runs []schemas.Summary
	if len(ids) == 0 {
		runs, err = index.List(ctx, op.Store, job.flags.filter.in(job.tenant))
		slices.Reverse(runs)
	}
	loaded := map[journal.TreeKey]*replay.Recording{}
	for _, id := range ids {
		rec, r, err := op.Recording(ctx, id)
		if err != nil {
			return err
		}
		runs, loaded[journal.KeyOf(r.Tree.Tenant, r.Tree.ID)] = append(runs, r.Summary()), rec
	}
	var trees []journal.TreeKey
	wanted := map[journal.TreeKey]map[string]bool{}
	for _, run := range runs {
		key := journal.KeyOf(run.Tenant, run.Root)
		if wanted[key] == nil {
			trees, wanted[key] = append(trees, key), map[string]bool{}
		}
		wanted[key][run.ID] = true
	}
	for i := 0; i < len(trees) && ctx.Err() == nil; i++ {
		job.try(func() (*replay.Recording, error) {
			if rec := loaded[trees[i]]; rec != nil {
				return rec, nil
			}
			var rec replay.Recording
			_, err := op.Store.Load(ctx, trees[i], rec.Keep)
			return &rec, err
		}, wanted[trees[i]])
	}
	return errors.Join(err, job.workers.Wait())
}
