// Command dbos measures DBOS Transact on PostgreSQL.
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/reins/reins/bench/internal/trial"
	"github.com/reins/reins/internal/workload"
)

var db = flag.String("db", "", "a postgres:// URL")

func run(ctx dbos.Context, in trial.Input) (int, error) {
	trial.Enter()
	for i := range in.Steps {
		_, err := dbos.RunAsStep(ctx, func(context.Context) (string, error) {
			return trial.Step(workload.NewArg(in.ID, i)), nil
		})
		if err != nil {
			return i, err
		}
	}
	return in.Steps, nil
}

func parent(ctx dbos.Context, n int) (int, error) {
	var handles []dbos.WorkflowHandle[int]
	for i := range n {
		h, err := dbos.RunWorkflow(ctx, child, i)
		if err != nil {
			return 0, err
		}
		handles = append(handles, h)
	}
	for _, h := range handles {
		if _, err := h.GetResult(); err != nil {
			return 0, err
		}
	}
	return n, nil
}

// child loops over 100 ms steps where other peers' children sleep: DBOS shows
// CancelWorkflow to a run only when its next step begins.
func child(ctx dbos.Context, i int) (int, error) {
	trial.ChildRunning(i)
	for {
		_, err := dbos.RunAsStep(ctx, func(context.Context) (int, error) {
			time.Sleep(100 * time.Millisecond)
			return 0, nil
		})
		if err != nil {
			trial.ChildCancelled(i)
			return 0, err
		}
	}
}

func main() {
	trial.Main(func() trial.System {
		ctx, err := dbos.NewContext(context.Background(), dbos.Config{
			AppName:            "peers",
			ApplicationVersion: "1", // the default hashes the binary at each launch
			DatabaseURL:        *db,
			Logger:             slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		})
		trial.Check(err)
		dbos.RegisterWorkflow(ctx, run)
		dbos.RegisterWorkflow(ctx, parent)
		dbos.RegisterWorkflow(ctx, child)
		trial.Check(dbos.Launch(ctx))
		return trial.System{
			Run: func(in trial.Input) error {
				h, err := dbos.RunWorkflow(ctx, run, in, dbos.WithWorkflowID(in.ID))
				if err == nil {
					_, err = h.GetResult()
				}
				return err
			},
			Parent: func(id string, n int) (func() error, error) {
				_, err := dbos.RunWorkflow(ctx, parent, n, dbos.WithWorkflowID(id))
				return func() error { return dbos.CancelWorkflow(ctx, id, dbos.WithCancelChildren()) }, err
			},
			Close: func() { trial.Check(dbos.Shutdown(ctx, 5*time.Second)) },
		}
	})
}
