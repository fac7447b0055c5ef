// Command reins inspects and operates a Reins journal.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/display"
)

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

// Exit statuses.
const (
	exitError  = 1
	exitUsage  = 2
	exitHalted = 3 // reins run halted its command
	exitParked = 4 // reins run left its run parked
)

// usageError is a mistake in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus ends the command with a status, when all has been said.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	parsed := false // any error before then is bad usage
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := checkFlags(cmd)
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	a.complain(err)
	if !parsed || errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitError
}

func (a *app) complain(err error) {
	prefix := "reins: "
	for line := range strings.Lines(strings.TrimSpace(err.Error())) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(a.stderr, prefix+display.Line(line))
		}
		prefix = "  "
	}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "reins",
		Short: "A run journal for LLM agents: bounded, crash-safe and legible afterwards",
		Example: `  reins demo
  reins runs --status parked
  reins show order-4711`,
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	a.addFlags(root.PersistentFlags())
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Start", a.demoCommand(), a.runCommand(), a.serveCommand(), a.tokensCommand())
	group("Look", a.runsCommand(), a.showCommand(), a.approvalsCommand(), a.alertsCommand(), a.statsCommand(), a.pricesCommand())
	group("Debug", a.whyCommand(), a.diffCommand(), a.forkCommand(), a.whatifCommand())
	group("Act on a run", a.cancelCommand(), a.resumeCommand(), a.decideCommand(true), a.decideCommand(false), a.resolveCommand(), a.acknowledgeCommand())
	group("Act on the fleet", a.tenantsCommand(), a.switchCommand(true), a.switchCommand(false), a.fleetCommand())
	group("Keep the journal", a.importCommand(), a.exportCommand(), a.verifyCommand(), a.pruneCommand(), a.eraseCommand(), a.benchCommand())
	root.AddCommand(a.versionCommand())
	addBuiltins(root)
	return root
}
