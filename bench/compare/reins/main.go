// Command reins measures Reins through its public API, on default settings. On a
// directory that includes the guard consumer and the run index.
package main

import (
	"context"
	"flag"
	"strconv"
	"time"

	"github.com/reins/reins"
	"github.com/reins/reins/bench/internal/trial"
	"github.com/reins/reins/internal/workload/agent"
	"github.com/reins/reins/schemas"
)

var target = flag.String("journal", "", "a directory or NATS URLs")

func parent(ctx context.Context, j *reins.Journal, id string, n int) error {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	policy := reins.Policy{Limits: reins.Limits{ConcurrentChildren: schemas.Count(n), TotalChildren: schemas.Count(n)}}
	_, err := reins.Run(ctx, j, id, policy, func(ctx context.Context) ([]reins.Reason, error) {
		return reins.Parallel(ctx, numbers, func(ctx context.Context, i int) (reins.Reason, error) {
			out, err := reins.Child(ctx, strconv.Itoa(i), func(ctx context.Context) (int, error) {
				trial.ChildRunning(i)
				defer trial.ChildCancelled(i)
				return 0, reins.Sleep(ctx, time.Hour)
			})
			return out.Reason, err
		})
	})
	return err
}

func main() {
	trial.Main(func() trial.System {
		ctx := context.Background()
		j, err := reins.Open(ctx, *target)
		trial.Check(err)
		run := func(in trial.Input) error {
			trial.Enter()
			return agent.Run(ctx, j, in.ID, in.Steps, trial.Step)
		}
		return trial.System{
			Run: run, Resume: run, Close: j.Close,
			Parent: func(id string, n int) (func() error, error) {
				go func() { trial.Check(parent(ctx, j, id, n)) }()
				return func() error { return j.As("bench").In(schemas.DefaultTenant).Cancel(ctx, id, "") }, nil
			},
		}
	})
}
