package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Damage is the first fault in one log.
type Damage struct {
	Log     string `json:"log"`
	Run     string `json:"run,omitzero"`
	Seq     uint64 `json:"seq"` // in the stream
	Problem string `json:"problem"`
}

// Verification is what Verify found.
type Verification struct {
	Logs    int      `json:"logs"`
	Commits int      `json:"commits"`
	Damage  []Damage `json:"damage"`
}

const verifiers = 4

// Verify replays the logs at the given subjects, or if there are none every log, or
// every tree of the Operator's tenant. It checks each commit's index and checksum,
// and that no log ends before the point at which the run index saw it.
func (o Operator) Verify(ctx context.Context, subjects []string) (Verification, error) {
	witnesses, err := index.Witnesses(ctx, o.Store)
	if err == nil && len(subjects) == 0 {
		subjects, err = o.Store.Subjects(ctx, ">")
		subjects = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(subjects, maps.Keys(witnesses)))))
		subjects = slices.DeleteFunc(subjects, o.outsideTenant)
	}
	if err != nil {
		return Verification{}, err
	}
	v := Verification{Logs: len(subjects)}
	var mu sync.Mutex
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(verifiers)
	for _, subject := range subjects {
		tasks.Go(func() error {
			commits, damage, err := o.verify(ctx, subject, witnesses[subject])
			mu.Lock()
			defer mu.Unlock()
			if v.Commits += commits; damage != nil {
				v.Damage = append(v.Damage, *damage)
			}
			return err
		})
	}
	err = tasks.Wait()
	slices.SortFunc(v.Damage, func(a, b Damage) int { return cmp.Compare(a.Seq, b.Seq) })
	return v, err
}

func (o Operator) outsideTenant(subject string) bool {
	key, isTree := journal.ParseTreeSubject(subject)
	return o.Tenant != "" && (!isTree || key.Tenant != journal.Token(o.Tenant))
}

func (o Operator) verify(ctx context.Context, subject string, reached uint64) (commits int, _ *Damage, _ error) {
	log, err := journal.NewLog(subject)
	if err != nil {
		return 0, &Damage{Log: subject, Problem: err.Error()}, nil
	}
	err = journal.Fold(ctx, o.Store, subject, log, false, func(*schemas.Commit) { commits++ })
	damage := &Damage{Log: subject}
	if tree, ok := log.State.(*replay.Tree); ok {
		damage.Run = tree.ID
	}
	switch found, damaged := errors.AsType[*replay.DamageError](log.Err); {
	case damaged:
		damage.Seq, damage.Problem = found.Seq, found.Err.Error()
	case err == nil && log.Seq < reached:
		damage.Seq, damage.Problem = reached, fmt.Sprintf("commit %d, and any after it, are missing", log.Chain.Index+1)
	default:
		damage = nil
	}
	return commits, damage, err
}
