// Package operator holds what people do to runs and to the fleet, for the Go
// API and the CLI alike. Every change is journaled with the name of who made it.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Operator acts on a journal in one person's name.
type Operator struct {
	Store *journal.Store
	// Name is recorded with each action. It defaults to the user that the process runs as.
	Name string
	// Tenant, if set, is the only one whose runs are meant.
	Tenant string
}

const maxNote = 4 << 10

func checkNote(note string) error { return engine.CheckText("the note", note, maxNote, false) }

// checkResult returns a result that a person has typed, compacted.
func checkResult(typed []byte) (jsontext.Value, error) {
	result := jsontext.Value(slices.Clone(typed))
	if err := result.Compact(); err != nil {
		return nil, fmt.Errorf(`the result must be JSON, such as {"id":7} or "text" in its quotes: %w`, err)
	}
	return result, engine.CheckSize(result)
}

// By returns the name that actions are journaled under.
func (o Operator) By() string {
	if o.Name != "" {
		return schemas.Clip(o.Name, engine.MaxName)
	}
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return cmp.Or(os.Getenv("USER"), "unknown")
}

// target is a run that has been found, and its tree's Writer.
type target struct {
	*journal.TreeWriter
	key journal.RunKey
}

// run returns the target's run in t, or why it cannot be acted on.
func (tg target) run(t *replay.Tree) (*replay.Run, error) {
	if t.Removed != nil {
		return nil, engine.ErrRemoved
	}
	if r := t.Run(tg.key.Path); r != nil {
		return r, nil
	}
	return nil, journal.ErrNoRun
}

func (tg target) view(read func(*replay.Run) error) (err error) {
	viewErr := tg.View(func(t *replay.Tree) {
		var r *replay.Run
		if r, err = tg.run(t); err == nil {
			err = read(r)
		}
	})
	return errors.Join(viewErr, err)
}

// commit stores the events that decide adds, given the run as it stands. It may call decide again after a conflict.
func (tg target) commit(decide func(*journal.TreeTx, *replay.Run) error) error {
	return tg.Commit(func(tx *journal.TreeTx) error {
		r, err := tg.run(tx.State)
		if err != nil {
			return err
		}
		return decide(tx, r)
	})
}

// onRoot calls do on the root of a tree.
func (o Operator) onRoot(ctx context.Context, key journal.TreeKey, do func(target) error) error {
	return o.Store.WithTree(ctx, key, func(w *journal.TreeWriter) error { return do(target{w, journal.RunKey{TreeKey: key}}) })
}

// onRun finds a run and calls do. It names the verb and the run in any error.
func (o Operator) onRun(ctx context.Context, verb, id string, do func(target) error) error {
	key, err := o.Store.Locate(ctx, o.Tenant, id)
	if err != nil {
		return err
	}
	err = o.Store.WithTree(ctx, key.TreeKey, func(w *journal.TreeWriter) error { return do(target{w, key}) })
	if err != nil {
		return fmt.Errorf("%s run %q: %w", verb, id, err)
	}
	return nil
}

// offer tells workers of the runs that an action has made claimable, sooner than the guard consumer would.
func (o Operator) offer(tg target) error {
	return tg.View(func(t *replay.Tree) {
		for _, r := range t.Runs {
			if r.Claimable(o.Store.Fleet()) {
				o.Store.Offer(journal.RunKey{TreeKey: tg.key.TreeKey, Path: r.Path}, r.Start.Agent, r.Start.Version)
			}
		}
	})
}

// Summary returns a run at a glance, read from its log.
func (o Operator) Summary(ctx context.Context, id string) (s schemas.Summary, err error) {
	err = o.onRun(ctx, "read", id, func(tg target) (err error) {
		s, err = tg.summary(id)
		return err
	})
	return s, err
}

func (tg target) summary(id string) (s schemas.Summary, err error) {
	viewErr := tg.View(func(t *replay.Tree) {
		var r *replay.Run
		if t.Removed != nil {
			s, err = RemovedSummary(t, id)
		} else if r, err = tg.run(t); err == nil {
			s = r.Summary()
		}
	})
	return s, errors.Join(viewErr, err)
}

// Subject returns the subject of the log that holds a run. It reads that log
// only for a child's id, which nothing else can vouch for. Damage is no error here.
func (o Operator) Subject(ctx context.Context, id string) (string, error) {
	key, err := o.Store.Locate(ctx, o.Tenant, id)
	if err != nil {
		return "", err
	}
	if key.Path != "" {
		err = o.Store.WithTree(ctx, key.TreeKey, func(w *journal.TreeWriter) error {
			_, err := target{w, key}.summary(id)
			return err
		})
	}
	if errors.Is(err, journal.ErrNoRun) {
		return "", fmt.Errorf("%w: %q", err, id)
	}
	return key.Subject(), nil
}

// Recording reads the whole tree that holds a run, and returns it with that run.
func (o Operator) Recording(ctx context.Context, id string) (*replay.Recording, *replay.Run, error) {
	key, err := o.Store.Locate(ctx, o.Tenant, id)
	if err != nil {
		return nil, nil, err
	}
	rec := &replay.Recording{}
	log, err := o.Store.Load(ctx, key.TreeKey, rec.Keep)
	if err != nil {
		return nil, nil, err
	}
	r, err := target{key: key}.run(log.State)
	if err != nil {
		return nil, nil, fmt.Errorf("read run %q: %w", id, err)
	}
	return rec, r, nil
}
