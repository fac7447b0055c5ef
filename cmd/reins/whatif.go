package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

type whatifFlags struct {
	limits       limitFlags
	filter       filterFlags
	prices       pricesFlag
	guards       []schemas.Guard
	suggest, ids bool
}

func (a *app) whatifCommand() *cobra.Command {
	var flags whatifFlags
	cmd := &cobra.Command{
		Use:   "whatif [FILE|DIR... | RUN...]",
		Short: "Try a policy on recorded runs",
		Long: `Try a policy on recorded runs, through the guards that run live.

It reports who would have been halted, where and why, and what that would have
saved. Nothing is written. Files and folders need no journal: it reads what
reins import reads, and - is standard input. With ids, a filter or neither, it
reads the journal. Without --policy it tries the default one.`,
		Example: `  reins whatif ~/.claude/projects
  reins whatif --json --guards repetition,progress runs.jsonl.gz
  reins whatif --since 7d --max-cost 2
  reins whatif --agent support --suggest > policy.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && flags.filter.used {
				return errors.New("a filter selects runs of the journal: give that, or files or ids, not both")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.whatif(cmd, args, &flags) },
	}
	flags.limits.add(cmd.Flags())
	flags.filter.add(cmd.Flags())
	flags.prices.add(cmd.Flags())
	cmd.Flags().Func("guards", "try only these `GUARDS`, with commas: budget, repetition, progress, judge, approval, fan_out",
		func(text string) error { return schemas.AddCodes(&flags.guards, "guard", text, replay.TrialGuards) })
	cmd.Flags().BoolVar(&flags.suggest, "suggest", false, "print a policy whose limits fit the runs that completed")
	cmd.Flags().BoolVar(&flags.ids, "ids", false, "take the arguments for ids of runs, even if files have those names")
	return cmd
}

func (a *app) whatif(cmd *cobra.Command, args []string, flags *whatifFlags) error {
	base, err := flags.limits.policy(schemas.Policy{})
	if err != nil {
		return err
	}
	job := &whatifJob{app: a, flags: flags}
	if job.policy, err = base.Resolve(); err != nil {
		return err
	}
	job.workers.SetLimit(runtime.GOMAXPROCS(0))
	if !flags.ids && slices.ContainsFunc(args, isFile) {
		err = job.readFiles(cmd.Context(), args)
	} else if flags.prices != "" {
		err = usagef("--prices goes with files, and no argument names one: the journal's runs keep their recorded costs")
	} else if err = a.operate(existing, job.readJournal)(cmd, args); err != nil && len(args) > 0 && !flags.ids {
		err = fmt.Errorf("there is no file or folder %q, and as for the journal: %w", args[0], err)
	}
	if err = errors.Join(err, job.workers.Wait(), context.Cause(cmd.Context())); err != nil {
		return err
	}
	return job.report(base)
}

func isFile(name string) bool {
	_, err := os.Stat(name)
	return err == nil || name == stdinName
}

// whatifJob tries trees on all cores, and keeps their results in the order in which they were read.
type whatifJob struct {
	*app
	flags   *whatifFlags
	policy  schemas.Policy // resolved
	workers errgroup.Group
	results []*triedTree
}

type triedTree struct {
	trials []replay.Trial // of the runs that were asked for, each parent before its children
	needs  replay.Needs
	err    error
}

// try adds the tree that load returns. If wanted is not nil, only those runs and their descendants are reported.
func (job *whatifJob) try(load func() (*replay.Recording, error), wanted map[string]bool) {
	result := &triedTree{}
	job.results = append(job.results, result)
	job.workers.Go(func() error {
		rec, err := load()
		if err == nil {
			result.trials, err = rec.WhatIf(job.policy, job.flags.guards)
		}
		if err == nil && job.flags.suggest {
			result.needs, err = rec.Needs()
		}
		if result.err = err; wanted != nil {
			result.trials = slices.DeleteFunc(result.trials, func(t replay.Trial) bool {
				wanted[t.ID] = wanted[t.ID] || wanted[t.Parent]
				return !wanted[t.ID]
			})
		}
		return nil
	})
}

func (job *whatifJob) fail(err error) { job.results = append(job.results, &triedTree{err: err}) }

func (job *whatifJob) report(base schemas.Policy) (err error) {
	var trials []replay.Trial
	var needs replay.Needs
	var failed bool
	for _, result := range job.results {
		if trials, needs = append(trials, result.trials...), needs.Plus(result.needs); result.err != nil {
			failed = true
			job.complain(result.err)
		}
	}
	switch {
	case len(trials) == 0 && failed:
	case len(trials) == 0:
		return errors.New("there are no runs to try the policy on")
	case job.flags.suggest:
		err = job.printSuggestion(base, needs, trials)
	default:
		err = job.printTrials(base, trials)
	}
	if err == nil && failed {
		return exitStatus(exitError)
	}
	return err
}
