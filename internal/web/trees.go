package web

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reins/reins/internal/report"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// trees keeps the folds of the trees that people are looking at, with their
// payloads, so that a live update reads only what is new.
type trees struct {
	store *journal.Store

	mu    sync.Mutex
	folds map[journal.TreeKey]*fold
}

type fold struct {
	mu sync.Mutex
	*replay.Log[*replay.Tree]
	recording replay.Recording
	explained map[*replay.Run]*report.Explanation // until the next commit

	// These belong to the lock of trees.
	bytes int
	used  time.Time
}

const (
	maxFolds     = 256
	maxFoldBytes = 256 << 20 // of the logs that are kept
	// keepFold also bounds how long the payloads of an erased tree stay in memory.
	keepFold = time.Minute
)

func newTrees(store *journal.Store) *trees {
	return &trees{store: store, folds: map[journal.TreeKey]*fold{}}
}

// read calls use on a tree's log, read to its end or its damage. use must keep no part of it that may change.
func (t *trees) read(ctx context.Context, key journal.TreeKey, use func(*fold) error) error {
	f := t.open(key)
	f.mu.Lock()
	defer f.mu.Unlock()
	added := 0
	err := t.store.Read(ctx, journal.Stream, key.Subject(), f.Seq, func(m journal.Message) bool {
		if c := f.Add(m.Data, m.Seq, true); c != nil {
			f.recording.Keep(f.State, c)
		}
		clear(f.explained)
		added += len(m.Data)
		return true
	})
	t.grow(f, added)
	if err != nil {
		return err
	}
	return use(f)
}

// readRun is read for one run. With no tenant it looks in all. Of a removed
// tree use gets no run, and of a damaged one the run as it was before the damage.
func (t *trees) readRun(ctx context.Context, tenant, id string, use func(*fold, *replay.Run) error) error {
	if id == "" {
		return badRequestf("give the run's id")
	}
	key, err := t.store.Locate(ctx, tenant, id)
	if err != nil {
		return err
	}
	return t.read(ctx, key.TreeKey, func(log *fold) error {
		r := log.State.Run(key.Path)
		if r == nil && log.State.Removed == nil {
			return errors.Join(log.Err, fmt.Errorf("%w: %q", journal.ErrNoRun, id))
		}
		return use(log, r)
	})
}

// explain is report.Why, which folds the tree again, remembered. Its secrets are masked.
func (f *fold) explain(r *replay.Run) (*report.Explanation, error) {
	if f.explained[r] == nil {
		why, err := report.Why(&f.recording, r, report.Options{PayloadSize: briefSize})
		if err != nil {
			return nil, err
		}
		f.explained[r] = why
	}
	return f.explained[r], nil
}

func (t *trees) open(key journal.TreeKey) *fold {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.folds[key]
	if f == nil {
		f = &fold{Log: journal.NewTreeLog(key), explained: map[*replay.Run]*report.Explanation{}}
		f.State.Pieces = map[string]*schemas.Payload{}
		t.folds[key] = f
	}
	f.used = time.Now()
	return f
}

// grow notes that a fold has grown, and lets the least recently used others go to make room.
func (t *trees) grow(grown *fold, bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for grown.bytes += bytes; ; {
		var total int
		var oldest journal.TreeKey
		for key, f := range t.folds {
			if total += f.bytes; f != grown && (t.folds[oldest] == nil || f.used.Before(t.folds[oldest].used)) {
				oldest = key
			}
		}
		if t.folds[oldest] == nil || (total <= maxFoldBytes && len(t.folds) <= maxFolds) {
			return
		}
		delete(t.folds, oldest)
	}
}

func (t *trees) expire(ctx context.Context) {
	for journal.Pause(ctx, keepFold/4) == nil {
		t.mu.Lock()
		for key, f := range t.folds {
			if time.Since(f.used) > keepFold {
				delete(t.folds, key)
			}
		}
		t.mu.Unlock()
	}
}
