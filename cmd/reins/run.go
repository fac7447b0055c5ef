package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/adapters/stepapi"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/process"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// runURLVariable tells a command, and a reins run inside it, the URL of its run.
const runURLVariable = "REINS_RUN_URL"

// How long a command has between SIGTERM and SIGKILL. A parent that is halted
// too kills the reins run of its child, so that one must be quicker.
const killAfter, killChildAfter = 3 * time.Second, time.Second

type runFlags struct {
	limits limitFlags
	prices pricesFlag
	stepapi.Description
	id       string
	grace    time.Duration
	replay   string
	runTools bool
}

func (f *runFlags) add(flags *pflag.FlagSet) {
	f.limits.add(flags)
	f.prices.add(flags)
	flags.StringVar(&f.id, "id", "", "the run's `ID`; that of an unfinished run goes on with its budget (default random)")
	flags.StringVar(&f.Agent, "agent", "", "the agent's `NAME`, for filters and reins disable (default the command's)")
	flags.StringVar(&f.Goal, "goal", "", "what the run is asked to do, as `TEXT` (default the command line)")
	flags.Func("label", "a label, as `KEY=VALUE` (repeat for several)", func(text string) error {
		labels := index.Filter{Labels: f.Labels} // read as a filter reads it, so that the same words find the run
		err := labels.Set("label", text)
		f.Labels = labels.Labels
		return err
	})
	flags.DurationVar(&f.grace, "grace", 5*time.Second, "the `TIME` that the command has to exit by itself after a halt")
	flags.StringVar(&f.replay, "replay", "", "answer from the recorded `RUN`, and call no provider")
	flags.BoolVar(&f.runTools, "run-tools", false, "with --replay, hand the command recorded tool calls, which it will run again")
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run any agent under limits, through a gateway on loopback",
		Long: `Run any agent under limits, through a gateway on loopback.

The command's OPENAI_BASE_URL, ANTHROPIC_BASE_URL and GOOGLE_GEMINI_BASE_URL point
at the gateway, which calls what they pointed at before. Its model calls, and the
tool calls in them, are the steps of one run. Inside another reins run it is a
child, on the same budget.

The exit status is the command's, or 3 if the run was halted, or 4 if it is parked.`,
		Example: `  reins run --max-cost 2 -- python agent.py
  reins run --policy policy.yaml -- claude -p "Fix the failing test"
  reins run --replay run-4kq2 -- python agent.py`,
		Args: takesSome,
		RunE: func(cmd *cobra.Command, args []string) error { return a.runAgent(cmd.Context(), f, args) },
	}
	cmd.Flags().SetInterspersed(false)
	f.add(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("replay", "id")
	excludeLimits(cmd, "replay")
	return cmd
}

func (a *app) runAgent(ctx context.Context, f runFlags, args []string) error {
	if f.runTools && f.replay == "" {
		return usagef("--run-tools goes with --replay")
	}
	if _, err := exec.LookPath(args[0]); err != nil {
		return err
	}
	f.Agent = cmp.Or(f.Agent, filepath.Base(args[0]))
	f.Goal = cmp.Or(f.Goal, schemas.Clip(secrets.MaskText(strings.Join(args, " ")), engine.MaxGoal/2))
	switch parent := os.Getenv(runURLVariable); {
	case f.replay != "":
		return a.replayAgent(ctx, f, args)
	case parent == replaying: // its calls are in the recording of the run around it
		exit, err := process.Run(a.command(args, nil), make(chan struct{}), process.Patience{})
		return cmp.Or[error](err, exitStatus(exit.Status))
	case parent != "":
		url, err := a.spawnChild(ctx, f, parent)
		if err != nil {
			return a.notSpawned(err)
		}
		return a.supervise(ctx, url, args, process.Patience{Grace: f.grace, Kill: killChildAfter})
	}
	return a.runRoot(ctx, f, args)
}

func (a *app) runRoot(ctx context.Context, f runFlags, args []string) error {
	table, tableErr := f.prices.load()
	policy, err := f.limits.policy(schemas.Policy{})
	if err = errors.Join(tableErr, err); err != nil {
		return err
	}
	local, err := a.startGateway(ctx, table)
	if err != nil {
		return err
	}
	defer local.close()
	url, err := local.createRun(ctx, f, policy)
	if err != nil {
		return err
	}
	return a.supervise(ctx, url, args, process.Patience{Grace: f.grace, Kill: killAfter})
}

func (a *app) command(args, env []string) process.Command {
	return process.Command{Args: args, Env: env, Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr}
}

// environment returns this process's variables, with clients pointed at a run.
func environment(runURL string) []string {
	set := gateway.Environment(runURL)
	if os.Getenv(oldOpenAIVariable) != "" {
		set[oldOpenAIVariable] = set["OPENAI_BASE_URL"]
	}
	set[runURLVariable] = runURL
	if cmp.Or(os.Getenv("HTTP_PROXY"), os.Getenv("http_proxy"), os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"), os.Getenv("HTTPS_PROXY"), os.Getenv("https_proxy")) != "" {
		// Keys must not go to a proxy in the clear.
		direct := strings.TrimPrefix(cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY"))+",127.0.0.1", ",")
		maps.Copy(set, map[string]string{"no_proxy": direct, "NO_PROXY": direct})
	}
	env := os.Environ()
	for name, value := range set {
		env = append(env, name+"="+value)
	}
	return env
}

// supervise runs the command as the run at url.
func (a *app) supervise(ctx context.Context, url string, args []string, patience process.Patience) error {
	run, err := stepapi.Call[stepapi.Run](ctx, url, "start", stepapi.StartRequest{})
	switch {
	case err != nil:
		return err
	case run.Reason == schemas.Completed || run.Reason == schemas.Failed:
		return fmt.Errorf("run %q has already ended (%s): give another --id", run.ID, run.Reason)
	case run.Stopped:
		return a.reportRun(run, 0, true)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // signals are the command's
	defer cancel()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		watchRun(ctx, url)
	}()
	exit, err := process.Run(a.command(args, environment(url)), stopped, patience)
	end := ending(exit, err)
	run, endErr := peek(ctx, url)
	halted := run.Stopped
	// A command that has given up on an approval leaves the run parked, for a later reins run --id.
	if endErr == nil && (run.Approvals == 0 || exit.Interrupted) {
		run, endErr = stepapi.Call[stepapi.Run](ctx, url, "end", end)
	}
	if err = errors.Join(err, endErr); err != nil {
		return err
	}
	return a.reportRun(run, exit.Status, halted || run.Reason != end.Reason)
}

// ending returns the outcome that a command's exit gives its run. err is why it could not be run, or nil.
func ending(exit process.Exit, err error) stepapi.EndRequest {
	end := stepapi.EndRequest{Reason: schemas.Failed, Output: fmt.Appendf(nil, `{"exit_status":%d}`, exit.Status)}
	switch {
	case err != nil:
		end.Message = "The command could not be run: " + err.Error()
	case exit.Status == 0:
		end.Reason = schemas.Completed
	case exit.Interrupted:
		end.Reason, end.Message = schemas.Cancelled, "The command was interrupted."
	default:
		end.Message = fmt.Sprintf("The command exited with status %d.", exit.Status)
	}
	return end
}

// peek returns the run at url as it stands.
func peek(ctx context.Context, url string) (stepapi.Run, error) {
	return stepapi.Call[stepapi.Run](ctx, url, "watch", stepapi.WatchRequest{Wait: new(time.Duration)})
}

// watchRun returns once the run has stopped, or its gateway has stayed away.
func watchRun(ctx context.Context, url string) {
	const pause, tries = 500 * time.Millisecond, 120
	for failures := 0; failures < tries; {
		run, err := stepapi.Call[stepapi.Run](ctx, url, "watch", stepapi.WatchRequest{})
		if failures++; err == nil {
			failures = 0
		}
		if run.Stopped || (err != nil && journal.Pause(ctx, pause) != nil) {
			return
		}
	}
}
