package reins_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

// versions runs one run under changing code, and keeps the calls that were really made.
type versions struct {
	t *testing.T
	j *reins.Journal

	mu   sync.Mutex
	made []string
}

func newVersions(t *testing.T) *versions {
	t.Parallel()
	j, _ := reinstest.Open(t)
	return &versions{t: t, j: j}
}

// call makes "name:argument". Names that start with "read" are reads.
func (v *versions) call(ctx context.Context, call string) (string, error) {
	name, arg, _ := strings.Cut(call, ":")
	effect := reins.Write
	if strings.HasPrefix(name, "read") {
		effect = reins.Read
	}
	return reins.Step(ctx, name, map[string]string{"at": arg}, func(context.Context, map[string]string) (string, error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.made = append(v.made, call)
		return call, nil
	}, effect)
}

func (v *versions) code(calls ...string) func(context.Context) ([]string, error) {
	return func(ctx context.Context) (results []string, _ error) {
		for _, call := range calls {
			result, err := v.call(ctx, call)
			if err != nil {
				return nil, err
			}
			results = append(results, result)
		}
		return results, nil
	}
}

// interrupt runs the agent to its end, and stops its process there.
func (v *versions) interrupt(agent func(context.Context) ([]string, error)) {
	ctx, cancel := context.WithCancel(bounded(v.t))
	_, err := reins.Run(ctx, v.j, "r", reins.Policy{}, func(ctx context.Context) ([]string, error) {
		defer cancel()
		return agent(ctx)
	})
	require.ErrorIs(v.t, err, context.Canceled)
}

func (v *versions) run(agent func(context.Context) ([]string, error)) reins.Outcome[[]string] {
	return run(v.t, v.j, "r", reins.Policy{}, agent)
}

func (v *versions) accept() {
	require.NoError(v.t, v.j.As("test").Resume(bounded(v.t), "r", reins.Resumption{AcceptDivergence: true}))
}

func TestC4AnArgumentThatHoldsTheTimeParksTheRunOnce(t *testing.T) {
	v := newVersions(t)
	v.interrupt(v.code("read:1", "refund:09:00"))
	for minute := range 3 {
		out := v.run(v.code("read:1", fmt.Sprint("refund:09:1", minute), "mail:1"))
		assert.Equal(t, []any{reins.Parked, reins.Diverged}, []any{out.Status, out.Reason})
		assert.Equal(t, `The code no longer matches the recorded step 2 ("refund"): at was "09:00" and is now "09:10".`, out.Message)
	}
	assert.Len(t, eventsOf[*schemas.RunParked](load(t, v.j, "r")), 1)
	assert.Equal(t, []string{"read:1", "refund:09:00"}, v.made)

	v.accept()
	out := v.run(v.code("read:1", "refund:09:30", "mail:1"))
	assert.Equal(t, []string{"read:1", "refund:09:00", "mail:1"}, out.Value, "the time moves on after the operator has accepted, too")
	assert.Equal(t, out.Value, v.made)
}

func TestC4ChangedCodeParksTheRunUntilItIsPutBack(t *testing.T) {
	for name, changed := range map[string][]string{
		"another call":  {"read:1", "mail:1"},
		"a call before": {"read-more:1", "read:1", "refund:1"},
		"a call fewer":  {"read:1"},
	} {
		t.Run(name, func(t *testing.T) {
			v := newVersions(t)
			v.interrupt(v.code("read:1", "refund:1"))
			assert.Equal(t, reins.Diverged, v.run(v.code(changed...)).Reason)
			assert.Equal(t, reins.Diverged, v.run(v.code(changed...)).Reason)
			assert.Len(t, eventsOf[*schemas.RunParked](load(t, v.j, "r")), 1)
			assert.Equal(t, reins.Completed, v.run(v.code("read:1", "refund:1", "mail:1")).Reason)
			assert.Equal(t, []string{"read:1", "refund:1", "mail:1"}, v.made)
		})
	}
}

func TestAnAcceptedDivergenceRepeatsNoEffect(t *testing.T) {
	v := newVersions(t)
	v.interrupt(v.code("read:1", "refund:a", "mail:a"))
	deployed := []string{"read-stock:1", "read:2", "mail:a", "refund:b"}
	require.Equal(t, reins.Diverged, v.run(v.code(deployed...)).Reason)
	v.accept()

	out := v.run(v.code(deployed...))
	assert.Equal(t, reins.Diverged, out.Reason, "a write with other arguments may be the same act, so it needs its own word")
	assert.Contains(t, out.Message, `at was "a" and is now "b"`)
	v.accept()
	v.interrupt(v.code(deployed...))
	assert.Equal(t, []string{"read-stock:1", "read:2", "mail:a", "refund:a"}, v.run(v.code(deployed...)).Value)
	assert.Equal(t, []string{"read:1", "refund:a", "mail:a", "read-stock:1", "read:2"}, v.made)
}

func TestAWriteThatMovesToAnotherLaneIsNotRepeated(t *testing.T) {
	v := newVersions(t)
	v.interrupt(func(ctx context.Context) ([]string, error) { return reins.Parallel(ctx, []string{"refund:a"}, v.call) })
	out := v.run(func(ctx context.Context) ([]string, error) {
		return reins.Parallel(ctx, []string{"", "refund:a"}, func(ctx context.Context, call string) (string, error) {
			if call == "" {
				return "", nil
			}
			return v.call(ctx, call)
		})
	})
	assert.Equal(t, reins.Diverged, out.Reason)
	assert.Equal(t, []string{"refund:a"}, v.made)
}

func TestAChildsDivergenceParksItsParent(t *testing.T) {
	v := newVersions(t)
	first, cancel := context.WithCancel(bounded(t))
	parent := func(calls ...string) func(context.Context) ([]string, error) {
		return func(ctx context.Context) ([]string, error) {
			child, err := reins.Child(ctx, "child", func(ctx context.Context) ([]string, error) {
				defer cancel()
				return v.code(calls...)(ctx)
			})
			return child.Value, err
		}
	}
	_, err := reins.Run(first, v.j, "r", reins.Policy{}, parent("refund:a"))
	require.ErrorIs(t, err, context.Canceled)
	for range 2 {
		assert.Equal(t, reins.Diverged, v.run(parent("mail:a", "refund:a")).Reason)
	}
	assert.Len(t, eventsOf[*schemas.RunParked](load(t, v.j, "r")), 2)
	v.accept()
	assert.Equal(t, []string{"mail:a", "refund:a"}, v.run(parent("mail:a", "refund:a")).Value)
	assert.Equal(t, []string{"refund:a", "mail:a"}, v.made)
}

func TestAnAgentThatIgnoresAParkGetsNoFurther(t *testing.T) {
	v := newVersions(t)
	out := v.run(func(ctx context.Context) ([]string, error) {
		_, ignored := reins.Step(ctx, "wire", 1, func(context.Context, int) (int, error) { return 0, nil }, reins.Irreversible)
		_, err := v.call(ctx, "mail:sent")
		assert.True(t, slices.ContainsFunc([]error{ignored, err}, func(err error) bool { return errors.As(err, new(*reins.StopError)) }))
		return nil, nil
	})
	assert.Equal(t, reins.NeedsApproval, out.Reason)
	assert.Empty(t, v.made)
}
