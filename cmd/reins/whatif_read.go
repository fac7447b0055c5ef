package main

import (
	"context"
	"errors"
	"fmt"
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
	table, err := job.flags.prices.load()
	if err != nil {
		return err
	}
	files, err := logFiles(named)
	for i := 0; i < len(files) && ctx.Err() == nil; i++ {
		if err := job.readFile(ctx, files[i], table); matters(err, files[i], named) {
			job.fail(err)
		}
	}
	return err
}

func (job *whatifJob) readFile(ctx context.Context, name string, table *prices.Table) error {
	file, err := job.openFile(name)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := transcripts.Text(file)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if isExport(text) {
		return operator.Recordings(ctx, name, text, func(rec *replay.Recording, err error) {
			job.try(func() (*replay.Recording, error) { return rec, err }, nil)
		})
	}
	now := time.Now()
	for t, err := range transcripts.Read(name, text) {
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, transcripts.ErrNotLog):
			return err
		case err != nil:
			job.fail(err)
			continue
		}
		job.try(func() (*replay.Recording, error) {
			rec, err := replay.Record(importer.Priced(importer.Events(t, schemas.DefaultTenant, now), table))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", t.Place, err)
			}
			return rec, nil
		}, nil)
	}
	return nil
}

// readJournal tries the trees that hold the named or matching runs, and waits for them.
func (job *whatifJob) readJournal(ctx context.Context, op operator.Operator, ids []string) (err error) {
	var runs []schemas.Summary
	if len(ids) == 0 {
		runs, err = index.List(ctx, op.Store, job.flags.filter.in(job.tenant))
		slices.Reverse(runs)
	}
	for _, id := range ids {
		_, r, err := op.Recording(ctx, id)
		if err != nil {
			return err
		}
		runs = append(runs, r.Summary())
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
			var rec replay.Recording
			_, err := op.Store.Load(ctx, trees[i], rec.Keep)
			return &rec, err
		}, wanted[trees[i]])
	}
	return errors.Join(err, job.workers.Wait())
}
