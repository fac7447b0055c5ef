//go:build linux

// Command chaos runs agents in real processes on a three-node NATS cluster, on
// loopback, while it kills, freezes and disconnects them all. Then it checks the
// journal against an outside record of what happened. See docs/chaos.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/reins/reins/bench/chaos/check"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if description := os.Getenv(memberVariable); description != "" {
		err = serve(ctx, description)
	} else {
		err = conduct(ctx)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func conduct(ctx context.Context) (err error) {
	var r round
	flag.Uint64Var(&r.seed, "seed", 1, "fixes the work and the choice of faults")
	flag.IntVar(&r.faults, "faults", 1000, "inject at least this many faults")
	flag.IntVar(&r.steps, "steps", 100_000, "run at least this many steps under faults")
	flag.IntVar(&r.trees, "trees", 32, "trees at work at once")
	flag.IntVar(&r.rounds, "size", 6, "rounds in a root run, each of about 100 steps")
	flag.DurationVar(&r.limit, "limit", 30*time.Minute, "give up if the counts are not reached in this time")
	flag.DurationVar(&r.calm, "calm", 4*time.Minute, "a run that has not ended this long after the last fault hangs")
	unfenced := flag.Bool("unfenced", false, "build the workers with fencing taken out, so that the round must fail")
	keep := flag.Bool("keep", false, "keep the logs, stores and record of a round that passes too")
	if flag.Parse(); r.trees < 1 || r.rounds < 1 || flag.NArg() > 0 {
		return errors.New("-trees and -size must be at least 1, and there are no arguments")
	}
	if r.dir, err = os.MkdirTemp("", "reins-chaos-"); err != nil {
		return err
	}
	log.Print("working in ", r.dir)
	if r.server, err = buildServer(ctx); err != nil {
		return err
	}
	if r.member, err = os.Executable(); *unfenced {
		r.member, err = buildUnfenced(ctx, r.dir)
	}
	if err != nil {
		return err
	}
	got, err := r.run(ctx)
	if got != nil {
		if got.print(os.Stdout); len(got.Violations) > 0 {
			err = errors.Join(err, errors.New("the checker found violations"))
		}
	}
	if err != nil || *keep {
		return err
	}
	return os.RemoveAll(r.dir)
}

const examples = 5

func (r *result) print(w io.Writer) {
	list := func(title string, counts map[string]int) {
		total := 0
		for _, n := range counts {
			total += n
		}
		fmt.Fprintf(w, "%d %s\n", total, title)
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(w, "%8d  %s\n", counts[name], name)
		}
	}
	list("faults", r.faults)
	list("runs ended", r.Reasons)
	fmt.Fprintf(w, "%d steps in %d runs of %d trees, in %s\n", r.Steps, r.Runs, r.Trees, r.took.Round(time.Second))
	fmt.Fprintf(w, "%d commits, %d calls, %d acknowledgements, %d runs released, %d doubts resolved, %d approvals answered\n",
		r.Commits, r.Calls, r.Acknowledgements, r.Takeovers, r.Doubts, r.Approvals)
	for _, rule := range check.Rules {
		found := r.Violations[rule]
		if len(found) == 0 {
			fmt.Fprintf(w, "ok    %s\n", rule)
			continue
		}
		fmt.Fprintf(w, "FAIL  %s: %d violations\n", rule, len(found))
		for _, violation := range found[:min(len(found), examples)] {
			fmt.Fprintf(w, "        %s\n", violation)
		}
	}
}
