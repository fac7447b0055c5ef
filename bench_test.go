package reins_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/workload"
)

// These are for profiling. The comparison with peers is in bench/.

func benchSteps(n int) func(context.Context) (int, error) {
	type args struct {
		Index int
		Pad   string
	}
	pad := workload.Noise(180)
	return func(ctx context.Context) (int, error) {
		for i := range n {
			if _, err := reins.Step(ctx, "step", args{i, pad}, func(context.Context, args) (string, error) { return workload.Noise(1024), nil }); err != nil {
				return i, err
			}
		}
		return n, nil
	}
}

func openBench(b *testing.B) *reins.Journal {
	j, err := reins.Open(b.Context(), b.TempDir())
	require.NoError(b, err)
	b.Cleanup(j.Close)
	b.ReportAllocs()
	return j
}

// BenchmarkStep times one step among runs of 50.
func BenchmarkStep(b *testing.B) {
	for _, atOnce := range []int{1, 64, 512} {
		b.Run(fmt.Sprint(atOnce, " runs"), func(b *testing.B) {
			j := openBench(b)
			var runs errgroup.Group
			runs.SetLimit(atOnce)
			b.ResetTimer()
			for done := 0; done < b.N; done += 50 {
				runs.Go(func() error {
					out, err := reins.Run(b.Context(), j, strconv.Itoa(done), reins.Policy{}, benchSteps(min(50, b.N-done)))
					return errors.Join(err, out.Err())
				})
			}
			require.NoError(b, runs.Wait())
			b.StopTimer()
		})
	}
}

// BenchmarkResume times the replay of 10,000 steps.
func BenchmarkResume(b *testing.B) {
	j, steps := openBench(b), benchSteps(10_000)
	once := func() {
		ctx, interrupt := context.WithCancel(b.Context())
		_, err := reins.Run(ctx, j, "r", limited(reins.Limits{Steps: reins.Unlimited}), func(ctx context.Context) (int, error) {
			defer interrupt()
			return steps(ctx)
		})
		require.ErrorIs(b, err, context.Canceled)
	}
	once()
	for b.Loop() {
		once()
	}
}
