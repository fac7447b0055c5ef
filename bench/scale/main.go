// Command scale measures Reins on large inputs, through the interfaces that users call.
//
//	go run ./scale long                 step 100,000 of a run against step 100
//	go run ./scale wide                 1,000 children in 8 processes
//	go run ./scale [-steps N] live      the memory of 10,000 live runs
//	go run ./scale fill DIR             store 100,000 runs of 50 steps
//	go run ./scale history DIR REINS    time the binary REINS on that journal
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/workload"
)

func main() {
	log.SetFlags(0)
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Hour)
	flag.Parse()
	err := measure(ctx, flag.Args())
	if cancel(); err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context, args []string) error {
	fresh := map[string]func(context.Context, string, *reins.Journal) error{"long": long, "wide": wide, "live": live}
	switch {
	case len(args) == 1 && fresh[args[0]] != nil:
		dir, err := os.MkdirTemp("", "reins-scale-")
		if err != nil {
			return err
		}
		return errors.Join(withJournal(ctx, dir, fresh[args[0]]), os.RemoveAll(dir))
	case len(args) == 2 && args[0] == "fill":
		return withJournal(ctx, args[1], fill)
	case len(args) == 2 && args[0] == "worker":
		return withJournal(ctx, args[1], worker)
	case len(args) == 3 && args[0] == "history":
		return history(ctx, args[1], args[2])
	}
	return errors.New("usage: scale long | wide | [-steps N] live | fill DIR | history DIR REINS")
}

func withJournal(ctx context.Context, dir string, use func(context.Context, string, *reins.Journal) error) error {
	j, err := reins.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer j.Close()
	return use(ctx, dir, j)
}

var roomy = reins.Policy{Limits: reins.Limits{Steps: reins.Unlimited, TotalChildren: 1000}}

// steps takes n steps with 200 bytes of arguments and 1 KiB of result, and calls after when each has returned.
func steps(ctx context.Context, n int, after func()) error {
	for i := range n {
		_, err := reins.Step(ctx, "step", fmt.Sprintf("%0200d", i), func(context.Context, string) (string, error) { return workload.Noise(1024), nil })
		if err != nil {
			return err
		}
		after()
	}
	return nil
}

func run(ctx context.Context, j *reins.Journal, id string, agent func(context.Context) error, options ...reins.RunOption) error {
	out, err := reins.Run(ctx, j, id, roomy, func(ctx context.Context) (string, error) { return "", agent(ctx) }, options...)
	if err != nil {
		return err
	}
	return out.Err()
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2].Round(time.Microsecond)
}

// memory returns a process's resident memory and its peak, in MB. It needs Linux.
func memory(pid int) (now, peak int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // without it both are zero
	field := func(name string) (kB int) {
		if m := regexp.MustCompile(name + `:\s+(\d+)`).FindSubmatch(status); m != nil {
			kB, _ = strconv.Atoi(string(m[1]))
		}
		return kB * 1024 / 1e6
	}
	return field("VmRSS"), field("VmHWM")
}
