package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reins/reins"
)

func long(ctx context.Context, _ string, j *reins.Journal) error {
	const n, around = 100_000, 100
	var took []time.Duration
	last := time.Now()
	err := run(ctx, j, "long", func(ctx context.Context) error {
		return steps(ctx, n+around, func() { took, last = append(took, time.Since(last)), time.Now() })
	})
	if err != nil {
		return err
	}
	early, late := median(took[:2*around]), median(took[n-around:])
	fmt.Printf("the median of 200 steps: around step 100 %s, around step 100,000 %s (%.2f times)\n", early, late, float64(late)/float64(early))
	return nil
}

var liveSteps = flag.Int("steps", 20, "live: steps that each run has taken")

func live(ctx context.Context, _ string, j *reins.Journal) error {
	const runs = 10_000
	stepsEach := *liveSteps
	var waiting sync.WaitGroup
	var all errgroup.Group
	release, starting := make(chan struct{}), make(chan struct{}, 512)
	waiting.Add(runs)
	for i := range runs {
		starting <- struct{}{}
		started := sync.OnceFunc(func() { <-starting; waiting.Done() })
		all.Go(func() error {
			defer started()
			return run(ctx, j, strconv.Itoa(i), func(ctx context.Context) error {
				if err := steps(ctx, stepsEach, func() {}); err != nil {
					return err
				}
				_, err := reins.Model(ctx, "think", "", func(context.Context, string) (string, error) {
					started()
					<-release
					return "", nil
				})
				return err
			})
		})
	}
	waiting.Wait()
	time.Sleep(10 * time.Second) // for the guard consumer to hold them all too
	now, peak := memory(os.Getpid())
	fmt.Printf("%d live runs, each in a model call after %d steps: %d MB resident, at most %d MB, server included\n", runs, stepsEach, now, peak)
	close(release)
	return all.Wait()
}

// report is what a child of the wide tree returns.
type report struct {
	Worker int
	Ended  time.Time
}

func worker(ctx context.Context, _ string, j *reins.Journal) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() { // its parent closes its input when it is done, or dies
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	w := &reins.Worker{}
	reins.Register(w, "child", func(ctx context.Context, n int) (report, error) {
		if err := steps(ctx, n, func() {}); err != nil {
			return report{}, err
		}
		return reins.Value(ctx, "report", func() report { return report{os.Getpid(), time.Now()} })
	})
	fmt.Println("ready")
	return w.Run(ctx, j)
}

func startWorker(ctx context.Context, dir string) (stop func(), err error) {
	cmd := exec.CommandContext(ctx, os.Args[0], "worker", dir)
	cmd.Stderr = os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	_, err = bufio.NewReader(stdout).ReadString('\n')
	return func() { _ = errors.Join(stdin.Close(), cmd.Wait()) }, err // it has printed any complaint
}

func wide(ctx context.Context, dir string, j *reins.Journal) error {
	const children, workers, stepsEach = 1000, 8, 5
	for range workers {
		stop, err := startWorker(ctx, dir)
		if err != nil {
			return err
		}
		defer stop()
	}
	began := time.Now()
	var reports []report
	err := run(ctx, j, "wide", func(ctx context.Context) (err error) {
		reports, err = reins.Parallel(ctx, make([]int, children), func(ctx context.Context, _ int) (report, error) {
			child, err := reins.Delegate[report](ctx, "child", "child", stepsEach)
			return child.Value, errors.Join(err, child.Err())
		})
		return err
	})
	if err != nil {
		return err
	}
	slices.SortFunc(reports, func(a, b report) int { return a.Ended.Compare(b.Ended) })
	shares, last, gap := map[int]int{}, began, time.Duration(0)
	for _, r := range reports {
		shares[r.Worker]++
		gap, last = max(gap, r.Ended.Sub(last)), r.Ended
	}
	fmt.Printf("%d children of %d steps in %s; the longest wait for a child to end %s; children per worker %v\n",
		children, stepsEach, time.Since(began).Round(time.Millisecond), gap.Round(time.Millisecond), slices.Sorted(maps.Values(shares)))
	return nil
}
