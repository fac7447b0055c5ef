package engine

import (
	"errors"
	"slices"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// writtenSinceFork returns the writes of the trees that this one descends from,
// as they stand now: a person may have let one go on after it was forked. For a
// tree that is gone or damaged, the list in the fork's first event has to do.
func (s *session) writtenSinceFork(req replay.Request) (all []schemas.Written, err error) {
	if req.Kind != schemas.KindTool || req.Effect == schemas.Read {
		return nil, nil
	}
	var original string
	if err := s.view(func(r *replay.Run) { original = r.Tree.Root.Start.ForkOf }); err != nil {
		return nil, err
	}
	store, seen := s.engine.Store, []string{""}
	for err == nil && !slices.Contains(seen, original) {
		var key journal.RunKey
		seen = append(seen, original)
		if key, err = store.Locate(store.Context(), s.tenant, original); err != nil {
			break
		}
		err = store.WithTree(store.Context(), key.TreeKey, func(w *journal.TreeWriter) error {
			return w.View(func(t *replay.Tree) {
				if t.Root != nil {
					all, original = append(all, t.Writes()...), t.Root.Start.ForkOf
				}
			})
		})
	}
	if errors.Is(err, journal.ErrNoRun) || errors.As(err, new(*replay.DamageError)) {
		return all, nil
	}
	return all, s.fail(err)
}
