package reins_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/reinstest"
)

// A user must be able to name every type that the API hands out or takes in.
func TestEveryTypeOfTheAPIHasANameInThisPackage(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	aliased := map[string]bool{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, m := range regexp.MustCompile(`(?m)^(?:type |\t)[A-Z]\w* += (\w+\.\w+)$`).FindAllSubmatch(source, -1) {
			aliased[string(m[1])] = true
		}
	}
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(of reflect.Type) {
		if seen[of] {
			return
		}
		seen[of] = true
		if strings.HasPrefix(of.PkgPath(), reflect.TypeFor[reins.Journal]().PkgPath()+"/") {
			assert.True(t, aliased[of.String()], "%s has no alias", of)
		}
		switch of.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(of.Elem())
		case reflect.Struct:
			for field := range of.Fields() {
				if field.IsExported() {
					visit(field.Type)
				}
			}
		case reflect.Func:
			for _, part := range slices.Concat(slices.Collect(of.Ins()), slices.Collect(of.Outs())) {
				visit(part)
			}
		default:
		}
	}
	for _, handle := range []any{&reins.Journal{}, reins.Operator{}, &reins.Worker{}, &reins.ToolLimit{}} {
		for method := range reflect.TypeOf(handle).Methods() {
			if method.Name != "Store" { // for tests only
				visit(method.Type)
			}
		}
	}
	visit(reflect.TypeOf(func(reins.Outcome[int], reins.GuardRequest, reins.Notice, reins.JudgeAnswer, reins.StopError, reins.Refusal, reins.StepError, reins.DivergenceError) {
	}))
	assert.True(t, seen[reflect.TypeFor[reins.Gate]()], "the walk reaches the depths of a policy")
}

func TestAGuardNeedsANameOfItsOwn(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	idle := func(context.Context) (string, error) { return "", nil }
	for name, want := range map[reins.GuardName]string{"": "a guard's name is empty", "Switch": "built-in guard"} {
		guard := reins.WithGuard(name, func(context.Context, reins.GuardRequest) reins.Verdict { return reins.Refuse("No.") })
		_, err := reins.Run(bounded(t), j, "root", reins.Policy{}, idle, guard)
		assert.ErrorContains(t, err, want)

		out := run(t, j, "parent"+string(name), reins.Policy{}, func(ctx context.Context) (string, error) {
			_, err := reins.Child(ctx, "child", idle, guard)
			return "", err
		})
		assert.Contains(t, out.Message, want)

		var w reins.Worker
		reins.Register(&w, "agent", func(context.Context, int) (int, error) { return 0, nil }, guard)
		assert.ErrorContains(t, w.Run(bounded(t), j), want)
	}
}

func TestAStepsOptionsCannotWeakenItByASlip(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	var calls atomic.Int32
	for i, c := range []struct {
		options []reins.StepOption
		want    string
	}{
		{[]reins.StepOption{reins.Irreversible, reins.Read}, "needs a person's approval"},
		{[]reins.StepOption{reins.Irreversible, reins.Effect("")}, "needs a person's approval"},
		{[]reins.StepOption{reins.Effect("final"), reins.Read}, `unknown effect "final"`},
		{[]reins.StepOption{reins.Timeout(30)}, "give it a unit"},
	} {
		out := run(t, j, strconv.Itoa(i), reins.Policy{}, func(ctx context.Context) (int, error) {
			return reins.Step(ctx, "pay", 1, counting[int](&calls), c.options...)
		})
		assert.Contains(t, out.Message, c.want)
	}
	assert.Zero(t, calls.Load())
}

func TestARunThatNeedsAPersonIsAcknowledgedOnce(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	run(t, j, "r", reins.Policy{}, func(ctx context.Context) (string, error) {
		return "", reins.Abort(ctx, []byte(`{"reason":"locked out","attempted":[],"needs_human":"unlock it"}`))
	})
	require.NoError(t, j.As("ann").Acknowledge(bounded(t), "r", "unlocked"))
	assert.ErrorIs(t, j.As("bob").Acknowledge(bounded(t), "r", ""), reins.ErrAnswered)
	assert.Equal(t, "ann", wait[string](t, j, "r").AcknowledgedBy)
}

func TestAToolLimitCountsARunWithTheLongestID(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	limit, err := reins.NewToolLimit(j, reins.ToolLimitConfig{Name: "refunds", PerRun: reins.ToolCap{Calls: 1}})
	require.NoError(t, err)
	out := run(t, j, strings.Repeat("é", 256), reins.Policy{}, func(ctx context.Context) (int, error) {
		return reins.Step(ctx, "refund", 1, func(ctx context.Context, n int) (int, error) {
			header := http.Header{}
			reins.SetHeaders(ctx, header)
			return n, limit.Take(ctx, reins.ToolUse{Run: header.Get(reins.RunHeader), Key: header.Get(reins.IdempotencyKeyHeader)})
		})
	}, reins.Tenant(strings.Repeat("é", 128)))
	assert.NoError(t, out.Err())
}
