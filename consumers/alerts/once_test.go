package alerts_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// roles are what the test binary does as another process, until it is killed. Each prints a line at every step.
var roles = map[string]func(target string) error{
	"worker": func(target string) error {
		j, err := reins.Open(context.Background(), target)
		if err != nil {
			return err
		}
		_, err = reins.Run(context.Background(), j, "doomed", reins.Policy{}, func(ctx context.Context) (int, error) {
			return reins.Step(ctx, "wait", 1, func(ctx context.Context, _ int) (int, error) {
				fmt.Println("in flight")
				<-ctx.Done()
				return 0, nil
			}, reins.Read)
		})
		return err
	},
	"subscriber": func(target string) error {
		j, err := reins.Open(context.Background(), target, reins.WithoutGuardConsumer())
		if err != nil {
			return err
		}
		had := 0
		return j.Subscribe(context.Background(), "killed", failures, func(ctx context.Context, a reins.Alert) error {
			fmt.Println(a.ID)
			if had++; had == 3 {
				<-ctx.Done()
			}
			return nil
		})
	},
}

var failures = alerts.Filter{Kinds: []schemas.AlertKind{schemas.AlertFailed}}

// killAfter starts a role, and kills it with SIGKILL once it has printed some lines.
func killAfter(t *testing.T, role, target string, n int) (lines []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testnats.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), "ROLE="+role, "TARGET="+target), t.Output()
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for scanner := bufio.NewScanner(out); len(lines) < n && scanner.Scan(); {
		lines = append(lines, scanner.Text())
	}
	cancel()
	require.Error(t, cmd.Wait())
	require.Len(t, lines, n)
	return lines
}

func TestNoAlertIsLostOrRaisedTwice(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		store := openStore(t, target, journal.Options{})
		j := open(t, target, reins.WithoutGuardConsumer())
		count := 0
		failSome := func() {
			for range 4 {
				count++
				fail(t, j, fmt.Sprint("run-", count), fmt.Sprint("tenant-", count))
			}
		}
		raised := func() []string { return each(stored(t, store, schemas.AlertFailed), id) }

		failSome()
		_, err := j.Runs(t.Context(), reins.Filter{}) // moves the index past their causes
		require.NoError(t, err)
		first, second := startGuard(t, store), startGuard(t, store)
		failSome()
		eventually(t, "two guard consumers have raised all", func() bool { return len(raised()) >= count })

		failSome()
		var readers errgroup.Group
		for range 3 {
			readers.Go(func() error { return alerts.CatchUp(t.Context(), store) })
		}
		require.NoError(t, readers.Wait())
		first.Stop()
		second.Stop()
		before := raised()
		require.Len(t, before, count)

		require.NoError(t, index.Drop(t.Context(), store))
		startGuard(t, store)
		failSome()
		eventually(t, "a third has replayed the journal", func() bool { return len(raised()) >= count })
		assert.Equal(t, before, raised()[4:])
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(raised()))), count)
		runs, err := j.Runs(t.Context(), reins.Filter{Status: []reins.Status{reins.Finished}})
		require.NoError(t, err)
		assert.Len(t, runs, count)
	})
}

func TestIDsSurviveTheLossOfTheStream(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store, j := openStore(t, dir, journal.Options{}), open(t, dir, reins.WithoutGuardConsumer())
	run(t, j, "long", steps(5), endless)
	before := listed(t, j, schemas.AlertHalted, schemas.AlertBudgetNear)
	require.Len(t, before, 2)
	require.NoError(t, store.JS.DeleteStream(t.Context(), alerts.Stream))
	assert.Equal(t, before, listed(t, j, schemas.AlertHalted, schemas.AlertBudgetNear))
}

func TestARestoredJournalRaisesNothing(t *testing.T) {
	t.Parallel()
	from, to := t.TempDir(), t.TempDir()
	source := operator.Operator{Store: openStore(t, from, journal.Options{})}
	fail(t, open(t, from), "old", "default")
	var export bytes.Buffer
	_, err := source.Export(t.Context(), &export, journal.KeyOf("default", "old").Subject())
	require.NoError(t, err)
	err = operator.Operator{Store: openStore(t, to, journal.Options{})}.Restore(t.Context(), "export", &export, func(schemas.Place, bool, error) {})
	require.NoError(t, err)
	j := open(t, to)
	_, err = j.As("ann").Summary(t.Context(), "old")
	require.NoError(t, err)
	assert.Empty(t, listed(t, j))
}

func TestAStormOutlivesItsPrograms(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for program := range 3 {
		j := open(t, dir)
		for i := range 10 {
			fail(t, j, fmt.Sprint(program, "-", i), "default")
		}
		j.Close()
	}
	all := listed(t, open(t, dir, reins.WithoutGuardConsumer()), schemas.AlertFailed)
	assert.Equal(t, 30, causes(all))
	assert.Less(t, len(all), 9)
}

func TestAGuardConsumerRaisesAGroupWhenItIsDue(t *testing.T) {
	t.Parallel()
	dir, clock := t.TempDir(), noon()
	j, store := open(t, dir, reins.WithClock(clock)), openStore(t, dir, journal.Options{Clock: clock})
	for i := range 8 {
		fail(t, j, fmt.Sprint(i), "default")
	}
	eventually(t, "the first go out", func() bool { return len(stored(t, store)) == 5 })
	clock.Advance(time.Minute)
	eventually(t, "the rest go out", func() bool { return len(stored(t, store)) == 6 })
	assert.Equal(t, []string{"5", "6", "7"}, stored(t, store)[0].Runs)
}

func TestMoreAlertsThanOneBatchHolds(t *testing.T) {
	t.Parallel()
	j := open(t, t.TempDir(), reins.WithoutGuardConsumer())
	var job sync.WaitGroup
	for i := range 80 { // each has an alert, a storm and a baseline
		job.Go(func() { fail(t, j, "run", fmt.Sprint("tenant-", i)) })
	}
	job.Wait()
	assert.Len(t, listed(t, j, schemas.AlertFailed), 80)
}

func TestAKilledWorkerIsAnOrphan(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	killAfter(t, "worker", dir, 1)
	j := open(t, dir)
	eventually(t, "the orphan is found", func() bool { return len(listed(t, j)) > 0 })
	assert.Equal(t, reins.Completed, run(t, j, "doomed", reins.Policy{}, func(ctx context.Context) (int, error) {
		return reins.Step(ctx, "wait", 1, echo, reins.Read)
	}))
	assert.Equal(t, []string{`Run "doomed" lost its worker, and waits for another.`}, each(listed(t, j), message))
}

func TestARunThatKeepsLosingItsWorker(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for range 3 {
		killAfter(t, "worker", dir, 1)
	}
	j := open(t, dir)
	eventually(t, "the run is parked", func() bool { return len(listed(t, j, schemas.AlertCrashLoop)) == 1 })
	assert.Len(t, listed(t, j, schemas.AlertOrphaned), 3)
}

func TestWorkersSayOnceThatNoGuardIsAlive(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store := openStore(t, dir, journal.Options{})
	j := open(t, dir, reins.WithoutGuardConsumer())
	open(t, dir, reins.WithoutGuardConsumer())
	said := func() int { return len(stored(t, store, schemas.AlertNoGuard)) }
	eventually(t, "it is said", func() bool { return said() > 0 })
	require.NoError(t, journal.Pause(t.Context(), time.Second)) // the other worker notices too

	consumer := startGuard(t, store)
	fail(t, j, "run", "default")
	eventually(t, "the guard consumer works", func() bool { return len(stored(t, store, schemas.AlertFailed)) == 1 })
	assert.Equal(t, 1, said())
	require.NoError(t, journal.Pause(t.Context(), time.Second)) // the workers hear it
	consumer.Stop()
	eventually(t, "it is said again", func() bool { return said() == 2 })
}
