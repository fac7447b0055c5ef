// Command restate measures Restate.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/ingress"
	"github.com/restatedev/sdk-go/server"

	"github.com/reins/reins/bench/internal/trial"
	"github.com/reins/reins/internal/workload"
)

var (
	ingressURL = flag.String("ingress", "", "ingress URL")
	adminURL   = flag.String("admin", "", "admin URL")
	listen     = flag.String("listen", "", "address of this service")
)

func run(ctx restate.WorkflowContext, in trial.Input) (int, error) {
	trial.Enter()
	for i := range in.Steps {
		_, err := restate.Run(ctx, func(restate.RunContext) (string, error) {
			return trial.Step(workload.NewArg(in.ID, i)), nil
		})
		if err != nil {
			return i, err
		}
	}
	return in.Steps, nil
}

func parent(ctx restate.Context, n int) (int, error) {
	var futures []restate.ResponseFuture[int]
	for i := range n {
		futures = append(futures, restate.Service[int](ctx, "Tree", "child").RequestFuture(i))
	}
	for _, f := range futures {
		if _, err := f.Response(); err != nil {
			return 0, err
		}
	}
	return n, nil
}

func child(ctx restate.Context, i int) (int, error) {
	trial.ChildRunning(i)
	if err := restate.Sleep(ctx, time.Hour); err != nil {
		trial.ChildCancelled(i)
		return 0, err
	}
	return 0, nil
}

func admin(method, path, body string) error {
	req, err := http.NewRequest(method, *adminURL+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if msg, _ := io.ReadAll(resp.Body); resp.StatusCode >= 300 {
		return fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, msg)
	}
	return nil
}

func main() {
	trial.Main(func() trial.System {
		logs := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})
		handler, err := server.NewRestate().WithLogger(logs, true).
			Bind(restate.NewWorkflow("Run").Handler("run", restate.NewWorkflowHandler(run))).
			Bind(restate.NewService("Tree").
				Handler("parent", restate.NewServiceHandler(parent)).
				Handler("child", restate.NewServiceHandler(child))).
			Handler()
		trial.Check(err)
		if *listen == "" { // it would mean every interface
			log.Fatal("give -listen, -ingress and -admin")
		}
		l, err := net.Listen("tcp", *listen)
		trial.Check(err)
		srv := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
		srv.Protocols.SetUnencryptedHTTP2(true)
		go func() { _ = srv.Serve(l) }() // until Close
		trial.Check(admin(http.MethodPost, "/deployments", fmt.Sprintf(`{"uri":"http://%s"}`, *listen)))

		ctx := context.Background()
		c := ingress.NewClient(*ingressURL)
		return trial.System{
			Run: func(in trial.Input) error {
				_, err := ingress.Workflow[trial.Input, int](c, "Run", in.ID, "run").Request(ctx, in)
				return err
			},
			Parent: func(_ string, n int) (func() error, error) {
				sent, err := ingress.ServiceSend[int](c, "Tree", "parent").Send(ctx, n)
				return func() error { return admin(http.MethodPatch, "/invocations/"+sent.Id()+"/cancel", "") }, err
			},
			Close: func() { trial.Check(srv.Close()) },
		}
	})
}
