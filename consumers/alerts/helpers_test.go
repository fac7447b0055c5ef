package alerts_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

func TestMain(m *testing.M) {
	if role := roles[os.Getenv("ROLE")]; role != nil {
		fmt.Fprintln(os.Stderr, role(os.Getenv("TARGET")))
		os.Exit(1)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(testnats.Main(m))
}

func open(t *testing.T, target string, options ...reins.Option) *reins.Journal {
	t.Helper()
	j, err := reins.Open(t.Context(), target, options...)
	require.NoError(t, err)
	t.Cleanup(j.Close)
	return j
}

func openStore(t *testing.T, target string, o journal.Options) *journal.Store {
	t.Helper()
	store, err := journal.Open(t.Context(), target, o)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

func startGuard(t *testing.T, store *journal.Store) *guard.Consumer {
	t.Helper()
	consumer, err := guard.Start(store, guard.Options{})
	require.NoError(t, err)
	t.Cleanup(consumer.Stop)
	return consumer
}

func echo(_ context.Context, n int) (int, error) { return n, nil }

func endless(ctx context.Context) (int, error) {
	for n := 0; ; n++ {
		if _, err := reins.Step(ctx, "count", n, echo, reins.Idempotent); err != nil {
			return 0, err
		}
	}
}

func run(t *testing.T, j *reins.Journal, id string, policy reins.Policy, agent func(context.Context) (int, error), options ...reins.RunOption) reins.Reason {
	t.Helper()
	out, err := reins.Run(t.Context(), j, id, policy, agent, options...)
	require.NoError(t, err)
	return out.Reason
}

// fail runs an agent that raises one alert, of the kind failed.
func fail(t *testing.T, j *reins.Journal, id, tenant string) {
	t.Helper()
	run(t, j, id, reins.Policy{}, func(context.Context) (int, error) { return 0, os.ErrInvalid }, reins.Tenant(tenant))
}

func steps(n schemas.Count) reins.Policy { return reins.Policy{Limits: reins.Limits{Steps: n}} }

func listed(t *testing.T, j *reins.Journal, kinds ...schemas.AlertKind) []schemas.Alert {
	t.Helper()
	all, err := j.Alerts(t.Context(), reins.AlertFilter{Kinds: kinds})
	require.NoError(t, err)
	return all
}

// stored raises nothing itself.
func stored(t *testing.T, store *journal.Store, kinds ...schemas.AlertKind) []schemas.Alert {
	t.Helper()
	all, err := alerts.Recent(t.Context(), store, alerts.Filter{Kinds: kinds}, 0)
	require.NoError(t, err)
	return all
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
		require.Less(t, time.Since(began), testnats.Patience, "waiting until "+what)
	}
}

func each[T any](all []schemas.Alert, part func(schemas.Alert) T) (parts []T) {
	for _, a := range all {
		parts = append(parts, part(a))
	}
	return parts
}

func id(a schemas.Alert) string      { return a.ID }
func message(a schemas.Alert) string { return a.Message }

func causes(all []schemas.Alert) (n int) {
	for _, a := range all {
		n += a.Count
	}
	return n
}
