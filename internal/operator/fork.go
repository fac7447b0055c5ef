package operator

import (
	"context"
	"errors"
	"fmt"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Forking says where a fork begins, and how it differs from the original.
type Forking struct {
	// At is the number of the last step to copy, or 0 for none.
	At int
	// Result, if set, is JSON that replaces the outcome of that step.
	Result []byte
	// ID is the fork's id. By default it is the root's, with -fork-1 or the next free number.
	ID string
	// Policy, if set, replaces the original's.
	Policy *schemas.Policy
	// Limits replace the policy's, where they are set.
	Limits schemas.Limits
}

// maxForks bounds the search for a free id.
const maxForks = 1000

// Fork starts a new tree from the answers that a run's tree had at one of that run's steps, and returns its id.
func (o Operator) Fork(ctx context.Context, id string, how Forking) (string, error) {
	rec, r, err := o.Recording(ctx, id)
	if err != nil {
		return "", err
	}
	fork, err := how.plan(r.Tree)
	if err == nil && fork.ID == "" {
		fork.ID, err = o.freeForkID(ctx, r.Tree)
	}
	if err == nil {
		err = o.installFork(ctx, rec, r, fork)
	}
	if err != nil {
		return "", fmt.Errorf("fork run %q: %w", id, err)
	}
	return fork.ID, nil
}

func (how Forking) plan(original *replay.Tree) (replay.Fork, error) {
	fork := replay.Fork{ID: how.ID, Step: how.At}
	var err error
	if how.Result != nil {
		if fork.Result, err = checkResult(how.Result); err != nil {
			return fork, err
		}
	}
	policy := *original.Policy
	if policy.Limits = original.Root.Limits.With(how.Limits); how.Policy != nil {
		policy = *how.Policy
		policy.Limits = how.Limits.Or(policy.Limits)
	}
	fork.Policy, err = policy.Resolve()
	return fork, err
}

func (o Operator) freeForkID(ctx context.Context, original *replay.Tree) (string, error) {
	for n := 1; n <= maxForks; n++ {
		id := fmt.Sprintf("%s-fork-%d", original.ID, n)
		if seq, err := o.Store.LastSeq(ctx, journal.Stream, journal.KeyOf(original.Tenant, id).Subject()); err != nil || seq == 0 {
			return id, err
		}
	}
	return "", fmt.Errorf("it has %d forks already: give this one an id", maxForks)
}

func (o Operator) installFork(ctx context.Context, rec *replay.Recording, r *replay.Run, fork replay.Fork) error {
	if err := engine.CheckText("the fork's id", fork.ID, engine.MaxID, true); err != nil {
		return err
	}
	key, now := journal.KeyOf(r.Tree.Tenant, fork.ID), o.Store.Now()
	builder, err := journal.NewBuilder(key.Subject())
	if err != nil {
		return err
	}
	fork.By = o.By()
	if err := rec.Fork(r, fork, func(e schemas.Event) error { return builder.Add(now, e) }); err != nil {
		return err
	}
	added, err := o.Store.Install(ctx, builder)
	if errors.Is(err, journal.ErrExists) || (err == nil && !added) {
		return fmt.Errorf("the id %q is taken", fork.ID)
	}
	if err != nil {
		return err
	}
	return o.onRoot(ctx, key, o.offer)
}
