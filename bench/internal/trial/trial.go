// Package trial is the main function of each system's program in the comparison.
// The worker and the client live in one process, so one clock times everything.
// A program takes one measurement, and prints it as a line of JSON.
package trial

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/reins/reins/internal/workload"
)

var (
	mode        = flag.String("mode", "steps", "steps, first, crash, resume or cancel")
	runs        = flag.Int("runs", 10, "steps: runs in all")
	steps       = flag.Int("steps", 50, "steps: steps in each run; crash, resume: die inside the step with this index")
	concurrency = flag.Int("concurrency", 1, "steps: runs at once")
	children    = flag.Int("children", 100, "cancel: child runs")
	launched    = flag.Int64("launched", 0, "first, resume: Unix time of the launch, in nanoseconds")
)

// Input is the input of a run.
type Input struct {
	ID    string
	Steps int
}

// System is one system under test.
type System struct {
	// Run starts a run and waits until it has durably completed.
	Run func(Input) error
	// Resume carries on with a run after a crash. It is nil if the system does that by itself.
	Resume func(Input) error
	// Parent starts a run with n children, and returns the call that cancels it.
	Parent func(id string, n int) (cancel func() error, err error)
	// Close shuts down cleanly.
	Close func()
}

var (
	meter              workload.Meter
	entered            = sync.OnceValue(time.Now)
	running, cancelled sync.Map // when each child was, by its number
)

// Enter marks where a replay begins: the top of a run's function or, for a
// system that reads its log before it calls that, the start of the reading.
func Enter() { entered() }

// Step is the body of every step.
func Step(arg workload.Arg) string {
	if (*mode == "crash" || *mode == "resume") && arg.Index == *steps {
		if *mode == "resume" && meter.Calls() > 1 {
			log.Fatalf("%d steps ran again, where only the interrupted one should", meter.Calls())
		}
		report(map[string]float64{"launch_ms": sinceLaunch(), "replay_ms": workload.Milliseconds(time.Since(entered()))})
		os.Exit(0) // the crash: no shutdown, and a step in flight
	}
	return meter.Step(arg)
}

// ChildRunning is called when child i is about to block.
func ChildRunning(i int) { running.LoadOrStore(i, time.Now()) }

// ChildCancelled is called when child i sees the cancel.
func ChildCancelled(i int) { cancelled.LoadOrStore(i, time.Now()) }

// Main parses the flags, opens the system and takes the measurement.
func Main(open func() System) {
	flag.Parse()
	s, id, endless := open(), strconv.FormatInt(time.Now().UnixNano(), 36), Input{"endless", math.MaxInt32}
	switch *mode {
	case "steps":
		load := workload.Load{Runs: *runs, Steps: *steps, Concurrency: *concurrency}
		figures, err := meter.Measure(context.Background(), load, id, func(_ context.Context, id string) error { return s.Run(Input{id, *steps}) })
		Check(err)
		report(figures)
	case "first":
		Check(s.Run(Input{id, 1}))
		report(map[string]float64{"launch_ms": sinceLaunch()})
	case "crash":
		log.Fatal("the run ended before the crash: ", s.Run(endless))
	case "resume":
		if s.Resume != nil {
			log.Fatal("the run ended before the crash: ", s.Resume(endless))
		}
		select {} // Step exits
	case "cancel":
		report(map[string]float64{"cancel_ms": workload.Milliseconds(cancel(s, id))})
	default:
		Check(fmt.Errorf("unknown mode %q", *mode))
	}
	s.Close()
}

func sinceLaunch() float64 { return workload.Milliseconds(time.Since(time.Unix(0, *launched))) }

func cancel(s System, id string) time.Duration {
	stop, err := s.Parent(id, *children)
	Check(err)
	awaitChildren(&running)
	time.Sleep(2 * time.Second) // the children's own writes settle
	began := time.Now()
	Check(stop())
	took := awaitChildren(&cancelled).Sub(began)
	time.Sleep(time.Second) // no unfinished work is left to the next measurement
	return took
}

// awaitChildren waits until every child is in times, and returns the latest.
func awaitChildren(times *sync.Map) (last time.Time) {
	for i := range *children {
		at, ok := times.Load(i)
		for ; !ok; at, ok = times.Load(i) {
			time.Sleep(5 * time.Millisecond)
		}
		if t := at.(time.Time); t.After(last) {
			last = t
		}
	}
	return last
}

func report[T any](figures T) { Check(json.NewEncoder(os.Stdout).Encode(figures)) }

// Check exits on an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
