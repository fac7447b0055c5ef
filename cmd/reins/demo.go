package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/demo"
	"github.com/reins/reins/internal/display"
)

func (a *app) demoCommand() *cobra.Command {
	var limits limitFlags
	cmd := &cobra.Command{
		Use:       "demo [" + strings.Join(demo.Names(), "|") + "]",
		Short:     "Watch scripted agents being journaled and stopped; needs no key and no network",
		Example:   "  reins demo\n  reins demo wandering --max-steps 6 --json\n  reins demo --serve",
		ValidArgs: demo.Names(),
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE:      func(cmd *cobra.Command, names []string) error { return a.demo(cmd.Context(), names, limits) },
	}
	limits.add(cmd.Flags())
	a.addDemoServer(cmd)
	cmd.AddCommand(&cobra.Command{
		Use: "crash-worker RUN BANK", Hidden: true, Args: takes(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			j, err := a.openLibrary(cmd.Context(), os.Getenv("REINS_JOURNAL"))
			if err != nil {
				return err
			}
			defer j.Close()
			return demo.DoomedWorker(cmd.Context(), j, args[0], a.tenant, args[1], a.stdout)
		},
	})
	return cmd
}

// demoTarget is the usual journal. Where there is no default, it is a new temporary directory.
func (a *app) demoTarget() (target string, err error) {
	if target, err = a.target(); errors.Is(err, errContainer) {
		a.journal, err = os.MkdirTemp("", "reins-demo-")
		target = a.journal
	}
	return target, err
}

func (a *app) demo(ctx context.Context, names []string, limits limitFlags) error {
	target, err := a.demoTarget()
	if err != nil {
		return err
	}
	j, err := a.openLibrary(ctx, target)
	if err != nil {
		return err
	}
	defer j.Close()
	stage := demo.Stage{Journal: j, Tenant: a.tenant, Out: a.stdout, Worker: a.crashWorker(target)}
	if a.json {
		stage.Out = io.Discard
	}
	var first string
	for _, d := range demo.All {
		if len(names) > 0 && !slices.Contains(names, d.Name) {
			continue
		}
		stage.ID = "demo-" + d.Name + "-" + strings.ToLower(rand.Text()[:6])
		if stage.Policy, err = limits.policy(d.Policy); err != nil {
			return err
		}
		fmt.Fprintf(stage.Out, "== %s: %s\n", d.Name, d.About)
		summary, err := d.Run(ctx, stage)
		if err == nil {
			err = a.printDemoResult(summary)
		}
		if err != nil {
			return err
		}
		first = cmp.Or(first, stage.ID)
	}
	if !a.json {
		a.printNextSteps(first)
	}
	return nil
}

// crashWorker returns how the crash demo starts a second process of this program.
func (a *app) crashWorker(target string) demo.Command {
	program, err := os.Executable()
	if err != nil {
		program = os.Args[0]
	}
	return demo.Command{
		Args: []string{program, "demo", "crash-worker", "--tenant=" + a.tenant, "--creds=" + a.creds, "--tlsca=" + a.tlsCA, "--tlscert=" + a.tlsCert, "--tlskey=" + a.tlsKey},
		Env:  append(os.Environ(), "REINS_JOURNAL="+target), // a URL may hold a password, which arguments would show
	}
}

func (a *app) printDemoResult(s reins.Summary) error {
	if a.json {
		return printSummaries(a.stdout, s)
	}
	defer fmt.Fprintln(a.stdout)
	return printHeadline(a.stdout, display.Summary(s), "")
}

func (a *app) printNextSteps(id string) {
	fmt.Fprintf(a.stdout, "All of that is in the journal. Try next:\n  %s\n  %s\n  %s\n",
		commandLine("runs", a.scope(a.tenant)...), a.suggest("show", a.tenant, id), a.suggest("export", a.tenant, id))
}
