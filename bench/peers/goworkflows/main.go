// Command goworkflows measures the start-up of go-workflows on its SQLite backend.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/cschleiden/go-workflows/backend"
	"github.com/cschleiden/go-workflows/backend/monoprocess"
	"github.com/cschleiden/go-workflows/backend/sqlite"
	"github.com/cschleiden/go-workflows/client"
	"github.com/cschleiden/go-workflows/worker"
	"github.com/cschleiden/go-workflows/workflow"

	"github.com/reins/reins/bench/internal/trial"
	"github.com/reins/reins/internal/workload"
)

var db = flag.String("db", "", "SQLite file")

// done holds a channel per run. GetWorkflowResult polls with a backoff of up
// to 1 s, so it is called only once the run's function has returned.
var done sync.Map

func step(_ context.Context, a workload.Arg) (string, error) { return trial.Step(a), nil }

func run(ctx workflow.Context, in trial.Input) (int, error) {
	for i := range in.Steps {
		f := workflow.ExecuteActivity[string](ctx, workflow.DefaultActivityOptions, step, workload.NewArg(in.ID, i))
		if _, err := f.Get(ctx); err != nil {
			return i, err
		}
	}
	if ch, ok := done.LoadAndDelete(in.ID); ok {
		close(ch.(chan struct{}))
	}
	return in.Steps, nil
}

func main() {
	trial.Main(func() trial.System {
		logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
		// monoprocess wakes the worker at once instead of polling every 200 ms.
		b := monoprocess.NewMonoprocessBackend(sqlite.NewSqliteBackend(*db, sqlite.WithBackendOptions(backend.WithLogger(logger))))
		w := worker.New(b, nil)
		trial.Check(errors.Join(w.RegisterWorkflow(run), w.RegisterActivity(step)))
		ctx, stop := context.WithCancel(context.Background())
		trial.Check(w.Start(ctx))
		c := client.New(b)
		return trial.System{
			Run: func(in trial.Input) error {
				ch := make(chan struct{})
				done.Store(in.ID, ch)
				wf, err := c.CreateWorkflowInstance(ctx, client.WorkflowInstanceOptions{InstanceID: in.ID}, run, in)
				if err == nil {
					<-ch
					_, err = client.GetWorkflowResult[int](ctx, c, wf, time.Hour)
				}
				return err
			},
			Close: func() { stop(); trial.Check(errors.Join(w.WaitForCompletion(), b.Close())) },
		}
	})
}
