package metrics_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/consumers/metrics"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// BenchmarkWatch measures what alerts and metrics add to the guard consumer's fold of a step.
func BenchmarkWatch(b *testing.B) {
	const runs, steps = 10, 50
	ctx, dir := b.Context(), b.TempDir()
	j, err := reins.Open(ctx, dir, reins.WithoutGuardConsumer())
	require.NoError(b, err)
	defer j.Close()
	for i := range runs {
		_, err := reins.Run(ctx, j, fmt.Sprint(i), reins.Policy{Limits: reins.Limits{Steps: 2 * steps}}, func(ctx context.Context) (n int, err error) {
			for ; n < steps && err == nil; n++ {
				_, err = reins.Step(ctx, "save", n, echo)
			}
			return n, err
		})
		require.NoError(b, err)
	}
	store, err := journal.Open(ctx, dir, journal.Options{})
	require.NoError(b, err)
	defer store.Close()
	var messages []journal.Message
	require.NoError(b, store.Read(ctx, journal.Stream, journal.AllTrees, 0, func(m journal.Message) bool {
		messages = append(messages, m)
		return true
	}))
	raiser, err := alerts.NewRaiser(ctx, store, index.AllPartitions())
	require.NoError(b, err)
	counts := metrics.New()
	fold := func(see func(*index.Tree, *schemas.Commit)) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				trees := map[string]*index.Tree{}
				for _, m := range messages {
					if key, _ := journal.ParseTreeSubject(m.Subject); trees[m.Subject] == nil {
						trees[m.Subject] = &index.Tree{Log: journal.NewTreeLog(key), Key: key}
					}
					see(trees[m.Subject], trees[m.Subject].Add(m.Data, m.Seq, false))
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*runs*steps), "ns/step")
		}
	}
	b.Run("fold", fold(func(*index.Tree, *schemas.Commit) {}))
	b.Run("alerts", fold(func(t *index.Tree, c *schemas.Commit) { raiser.See(t, c, true) }))
	b.Run("metrics", fold(func(t *index.Tree, c *schemas.Commit) { counts.Observe(t.State, c) }))
}
