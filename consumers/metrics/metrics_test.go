package metrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/consumers/metrics"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// server is what reins serve runs, beside a program with a guard consumer of its own.
type server struct {
	*testing.T
	store    *journal.Store
	consumer *guard.Consumer
	handler  http.Handler
}

func serve(t *testing.T, dir string, others ...guard.Observer) server {
	store, err := journal.Open(t.Context(), dir, journal.Options{})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	m := metrics.New()
	consumer, err := guard.Start(store, guard.Options{Observers: append(others, m)})
	require.NoError(t, err)
	t.Cleanup(consumer.Stop)
	return server{t, store, consumer, m.Handler(store, consumer)}
}

func get(h http.Handler) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	return answer
}

func (s server) scrape() string {
	answer := get(s.handler)
	require.Equal(s, http.StatusOK, answer.Code, answer.Body)
	return answer.Body.String()
}

// sum adds up the series that start with a prefix.
func (s server) sum(prefix string) (sum float64) {
	for line := range strings.Lines(s.scrape()) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			require.NoError(s, err)
			sum += value
		}
	}
	return sum
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
		require.Less(t, time.Since(began), testnats.Patience, "waiting until "+what)
	}
}

func open(t *testing.T, dir string, options ...reins.Option) *reins.Journal {
	j, err := reins.Open(t.Context(), dir, options...)
	require.NoError(t, err)
	t.Cleanup(j.Close)
	return j
}

func echo(_ context.Context, n int) (int, error) { return n, nil }

func think(ctx context.Context) (int, error) {
	return reins.Model(ctx, "think", 1, func(ctx context.Context, n int) (int, error) {
		return n, reins.Charge(ctx, "big-model", reins.Usage{Cost: 25 * reins.Cent, Tokens: reins.Tokens{CacheRead: 7, Output: 3}})
	})
}

func run(t *testing.T, j *reins.Journal, id string, policy reins.Policy, agent func(context.Context) (int, error), options ...reins.RunOption) {
	_, err := reins.Run(t.Context(), j, id, policy, agent, options...)
	require.NoError(t, err)
}

func TestMetricsPassTheLinterAndCountEveryPartitionOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, j := serve(t, dir), open(t, dir)
	await(t, "the program's consumer has a share", func() bool {
		n := s.sum("reins_consumer_partitions")
		return n > 0 && n < journal.Partitions
	})
	_, err := alerts.Subscribe(t.Context(), s.store, "pager", alerts.Filter{})
	require.NoError(t, err)
	require.NoError(t, j.As("ann").SetCeiling(t.Context(), "default", reins.Ceiling{Cost: 10 * reins.Dollar}))
	for i := range 20 {
		run(t, j, fmt.Sprint(i), reins.Policy{}, func(ctx context.Context) (int, error) {
			out, err := reins.Child(ctx, "child", think)
			return out.Value, err
		}, reins.Agent("support"))
	}
	run(t, j, "asks", reins.Policy{}, func(ctx context.Context) (int, error) { return reins.Step(ctx, "refund", 1, echo, reins.Irreversible) })
	await(t, "the last run is seen", func() bool { return s.sum(`reins_runs{status="parked"}`) == 1 && s.sum("reins_alerts_total") == 1 })

	text := s.scrape()
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
	for _, line := range []string{
		`reins_runs_started_total{agent="support",level="child",tenant="default"} 20`,
		`reins_runs_finished_total{agent="support",level="root",reason="completed",tenant="default"} 20`,
		`reins_steps_total{kind="model",name="big-model",outcome="ok"} 20`,
		`reins_step_duration_seconds_count{kind="model",name="big-model"} 20`,
		`reins_run_steps_sum{agent="support",tenant="default"} 20`,
		`reins_cost_usd_total{agent="support",estimated="false",tenant="default"} 5`,
		`reins_tokens_total{agent="support",tenant="default",type="cache_read"} 140`,
		`reins_tenant_spent_usd{tenant="default"} 5`, `reins_tenant_ceiling_ratio{tenant="default"} 0.5`,
		`reins_alerts_total{kind="approval_needed"} 1`, `reins_subscriber_lag_alerts{subscriber="pager"} 1`,
		`reins_approvals_waiting 1`, `reins_consumer_lag_messages 0`, `reins_journal_up 1`,
	} {
		assert.Contains(t, text, "\n"+line+"\n")
	}

	j.Close()
	require.NoError(t, index.Drop(t.Context(), s.store))
	run(t, open(t, dir, reins.WithoutGuardConsumer()), "last", reins.Policy{}, think)
	await(t, "the index is built again", func() bool {
		reached, err := index.Witnesses(t.Context(), s.store)
		return err == nil && len(reached) == 22
	})
	assert.EqualValues(t, 21, s.sum("reins_steps_total"))
}

func TestLabelsAreBoundedAndStayText(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, j := serve(t, dir), open(t, dir, reins.WithoutGuardConsumer())
	run(t, j, "many", reins.Policy{Limits: reins.Limits{Steps: 1000}}, func(ctx context.Context) (n int, err error) {
		_, err = reins.Step(ctx, "a\"}\u202e sk-abcdefghijklmnopqrstuvwx", 1, echo, reins.Idempotent)
		for ; n < 249 && err == nil; n++ {
			_, err = reins.Step(ctx, fmt.Sprint("tool-", n), n, echo, reins.Idempotent)
		}
		return n, err
	})
	await(t, "all are counted", func() bool { return s.sum("reins_steps_total") == 250 })
	assert.EqualValues(t, 50, s.sum(`reins_steps_total{kind="tool",name="(others)"`))
	assert.EqualValues(t, 1, s.sum(`reins_steps_total{kind="tool",name="a\"}\\u202e [secret]"`))
}

// slow lets a test make the consumer fall behind.
type slow struct{ until context.Context }

func (s slow) Observe(*replay.Tree, *schemas.Commit) {
	select {
	case <-s.until.Done():
	case <-time.After(200 * time.Millisecond):
	}
}

func TestLagShowsAConsumerThatIsBehind(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	behind, catchUp := context.WithCancel(t.Context())
	defer catchUp()
	s, j := serve(t, dir, slow{behind}), open(t, dir, reins.WithoutGuardConsumer())
	count := 0
	await(t, "it lags", func() bool {
		count++
		run(t, j, fmt.Sprint(count), reins.Policy{}, think)
		return s.sum("reins_consumer_lag_messages") > 0
	})
	catchUp()
	await(t, "it has caught up", func() bool { return s.sum("reins_consumer_lag_messages") == 0 })
}

func TestHealthFollowsTheJournal(t *testing.T) {
	t.Parallel()
	cluster, err := testnats.Start(t.TempDir(), 1, testnats.Fsync)
	require.NoError(t, err)
	defer cluster.Stop()
	s := serve(t, cluster.URL(""))
	ready := metrics.Ready(s.store, s.consumer)
	await(t, "it is ready", func() bool { return get(ready).Code == http.StatusOK })
	cluster.Stop()
	assert.Equal(t, http.StatusServiceUnavailable, get(ready).Code)
	assert.Equal(t, http.StatusOK, get(metrics.Live()).Code)
	assert.Contains(t, s.scrape(), "\nreins_journal_up 0\n")
}

func TestAForksCopiedStepsAreNotCountedAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, j := serve(t, dir), open(t, dir, reins.WithoutGuardConsumer())
	run(t, j, "r", reins.Policy{}, think)
	id, err := j.As("ann").Fork(t.Context(), "r", reins.Forking{At: 1})
	require.NoError(t, err)
	run(t, j, id, reins.Policy{}, think)
	await(t, "both runs are counted", func() bool { return s.sum("reins_runs_finished_total") == 2 })
	assert.Equal(t, []float64{1, 0.25}, []float64{s.sum("reins_steps_total"), s.sum("reins_cost_usd_total")})
}
