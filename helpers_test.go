package reins_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(playRole(role, os.Args[1], os.Args[2:]))
	}
	os.Exit(testnats.Main(m))
}

// bounded returns a context that keeps a failing test from hanging.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testnats.Patience)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, target string, options ...reins.Option) *reins.Journal {
	t.Helper()
	quiet := reins.WithLogger(slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})))
	j, err := reins.Open(bounded(t), target, append([]reins.Option{quiet}, options...)...)
	require.NoError(t, err)
	t.Cleanup(j.Close)
	return j
}

func limited(l reins.Limits) reins.Policy { return reins.Policy{Limits: l} }

func run[T any](t *testing.T, j *reins.Journal, id string, policy reins.Policy, agent func(context.Context) (T, error), options ...reins.RunOption) reins.Outcome[T] {
	t.Helper()
	out, err := reins.Run(bounded(t), j, id, policy, agent, options...)
	require.NoError(t, err)
	return out
}

// background calls Run in a goroutine, and returns a function that waits for it.
func background[T any](ctx context.Context, j *reins.Journal, id string, policy reins.Policy, agent func(context.Context) (T, error), options ...reins.RunOption) func() (reins.Outcome[T], error) {
	var out reins.Outcome[T]
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		out, err = reins.Run(ctx, j, id, policy, agent, options...)
	}()
	return func() (reins.Outcome[T], error) {
		<-done
		return out, err
	}
}

func wait[T any](t *testing.T, j *reins.Journal, id string) reins.Outcome[T] {
	t.Helper()
	out, err := reins.Wait[T](bounded(t), j, id)
	require.NoError(t, err)
	return out
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(testnats.Patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		require.Less(t, time.Since(began), testnats.Patience, "never came true: %s", what)
	}
}

// serve runs a worker in this process until the test ends, or until stop is called.
func serve(t *testing.T, j *reins.Journal, w *reins.Worker) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := w.Run(ctx, j); err != nil {
			t.Errorf("worker: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

// recorded is a tree as read back from the journal.
type recorded struct {
	*replay.Tree
	events []schemas.Event
}

func load(t *testing.T, j *reins.Journal, id string) recorded {
	t.Helper()
	key, err := j.Store().Locate(bounded(t), "", id)
	require.NoError(t, err)
	var events []schemas.Event
	log, err := j.Store().Load(bounded(t), key.TreeKey, func(_ *replay.Tree, c *schemas.Commit) { events = append(events, c.Events...) })
	require.NoError(t, err)
	return recorded{log.State, events}
}

func eventsOf[E schemas.Event](r recorded) (found []E) {
	for _, e := range r.events {
		if e, ok := e.(E); ok {
			found = append(found, e)
		}
	}
	return found
}

// admittedAfterHalt counts the intents that stand after a tree's first halt.
func (r recorded) admittedAfterHalt() (n int) {
	halted := false
	for _, e := range r.events {
		switch e.(type) {
		case *schemas.RunHalted:
			halted = true
		case *schemas.StepIntent, *schemas.RunStarted:
			if halted {
				n++
			}
		}
	}
	return n
}

func storedBytes(t *testing.T, j *reins.Journal) int {
	t.Helper()
	stream, err := j.Store().JS.Stream(bounded(t), journal.Stream)
	require.NoError(t, err)
	return int(stream.CachedInfo().State.Bytes)
}

// prose returns text of about size bytes that no other seed gives.
func prose(seed, size int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	text := make([]byte, size)
	for i := range text {
		text[i] = "abcdefghijklmnopqrstuvwxyz     "[random.IntN(31)]
	}
	return string(text)
}

// work is a step that gives no loop guard cause to speak, and uses what it is told to.
func work(ctx context.Context, n int, used reins.Usage, options ...reins.StepOption) error {
	_, err := reins.Step(ctx, "work", prose(n, 30), func(ctx context.Context, _ string) (string, error) {
		return prose(-n-1, 80), reins.Charge(ctx, "scripted", used)
	}, append([]reins.StepOption{reins.Read}, options...)...)
	return err
}

// forever takes steps, each held at what it will use, until it is stopped.
func forever(used reins.Usage) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		for n := 0; ; n++ {
			if err := work(ctx, n, used, reins.Estimate(used)); err != nil {
				return fmt.Sprintf("%d done", n), err
			}
		}
	}
}

func cents(n int) reins.Usage { return reins.Usage{Cost: reins.Money(n) * reins.Cent} }

// counting returns a tool that counts its calls, and answers with its argument.
func counting[T any](calls *atomic.Int32) func(context.Context, T) (T, error) {
	return func(_ context.Context, in T) (T, error) {
		calls.Add(1)
		return in, nil
	}
}

// blocking returns a tool that says when it has started, and runs until its context ends.
func blocking(started chan<- struct{}) func(context.Context, string) (string, error) {
	return func(ctx context.Context, _ string) (string, error) {
		started <- struct{}{}
		<-ctx.Done()
		return "", ctx.Err()
	}
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
