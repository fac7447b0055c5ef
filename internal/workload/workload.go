// Package workload is the work that reins bench and the comparison with peers
// both measure: runs of steps with 200-byte arguments and 1 KiB results. It
// imports nothing of Reins, so that a peer's program does not link it.
package workload

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Arg is the argument of a step.
type Arg struct {
	Run   string
	Index int
	Pad   string
}

// padding is the same in every process, or a resumed run would not match its log.
var padding = noise(156, rand.New(rand.NewPCG(1, 1)).Uint64)

// NewArg returns the argument of a run's step.
func NewArg(run string, index int) Arg { return Arg{run, index, padding} }

// noise is random, so that a store which compresses gains only the overhead of base64.
func noise(size int, random func() uint64) string {
	data := make([]byte, 0, 1024)
	for len(data) < size*3/4 {
		data = binary.LittleEndian.AppendUint64(data, random())
	}
	return base64.StdEncoding.EncodeToString(data[:size*3/4])
}

// Noise returns size bytes of text that is new each time.
func Noise(size int) string { return noise(size, rand.Uint64) }

// Meter is the body of every step, and times them. The zero Meter is ready for use.
type Meter struct {
	mu    sync.Mutex
	last  map[string]time.Time // when each run's latest step began
	gaps  []time.Duration
	calls int
}

// Step returns a step's result.
func (m *Meter) Step(arg Arg) string {
	result, now := noise(1024, rand.Uint64), time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last == nil {
		m.last = map[string]time.Time{}
	}
	if before, ok := m.last[arg.Run]; ok {
		m.gaps = append(m.gaps, now.Sub(before))
	}
	m.last[arg.Run], m.calls = now, m.calls+1
	return result
}

// Calls returns how many times Step has been called.
func (m *Meter) Calls() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.calls
}

// Load is an amount of work.
type Load struct {
	Runs        int `json:"runs"`
	Steps       int `json:"steps"` // in each run
	Concurrency int `json:"concurrency"`
}

// Figures are the measurements of a Load. The rate includes starting and ending
// runs. A latency is from the start of one step to the start of the run's next,
// or for runs of one step that of the whole run.
type Figures struct {
	Load
	StepsPerS float64 `json:"steps_per_s"`
	P50       float64 `json:"p50_ms"`
	P99       float64 `json:"p99_ms"`
}

// Measure calls run, which must return once a run has durably completed, with
// ids that begin with prefix. It is called once on a Meter.
func (m *Meter) Measure(ctx context.Context, load Load, prefix string, run func(ctx context.Context, id string) error) (Figures, error) {
	tasks, taskCtx := errgroup.WithContext(ctx)
	tasks.SetLimit(load.Concurrency)
	began, whole := time.Now(), make([]time.Duration, load.Runs)
	for i := 0; i < load.Runs && taskCtx.Err() == nil; i++ {
		tasks.Go(func() error {
			defer func(began time.Time) { whole[i] = time.Since(began) }(time.Now())
			return run(taskCtx, fmt.Sprintf("%s-%d", prefix, i+1))
		})
	}
	if err := cmp.Or(tasks.Wait(), context.Cause(ctx)); err != nil {
		return Figures{}, err
	}
	took, total := time.Since(began), load.Runs*load.Steps
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.calls < total {
		return Figures{}, fmt.Errorf("only %d of %d steps ran", m.calls, total)
	}
	latencies := m.gaps
	if len(latencies) == 0 {
		latencies = whole
	}
	slices.Sort(latencies)
	rate := math.Round(10*float64(total)/took.Seconds()) / 10
	return Figures{load, rate, Milliseconds(latencies[len(latencies)/2]), Milliseconds(latencies[len(latencies)*99/100])}, nil
}

// Milliseconds returns d to the microsecond.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
