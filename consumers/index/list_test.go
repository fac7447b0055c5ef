package index_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/race"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Runs reach the index roughly, but not quite, in the order of their starts, as imports and long runs do.
func TestAShortListIsTheHeadOfTheWholeOneInBulk(t *testing.T) {
	race.SkipBulk(t)
	t.Parallel()
	ctx := t.Context()
	store, err := journal.Open(ctx, t.TempDir(), journal.Options{NoListen: true})
	require.NoError(t, err)
	defer store.Close()
	random, epoch := rand.New(rand.NewPCG(1, 1)), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const odd = "<\"é\n\u2028"
	for i := range 120 {
		started := epoch.Add(time.Duration(i) * time.Minute)
		if random.IntN(10) == 0 {
			started = epoch.Add(time.Duration(random.IntN(200)) * time.Minute)
		}
		id, tenant := strconv.Itoa(i), []string{"a", "b"}[i%2]
		b, err := journal.NewBuilder(journal.KeyOf(tenant, id).Subject())
		require.NoError(t, err)
		require.NoError(t, b.Add(started, &schemas.RunStarted{ID: id, Tenant: tenant, Policy: &schemas.Policy{}}))
		for child := range 30 {
			name := strconv.Itoa(child)
			require.NoError(t, b.Add(started, &schemas.RunStarted{On: schemas.On{Run: name}, Step: name, Agent: name, Labels: map[string]string{odd: odd + name}}))
		}
		_, err = store.Install(ctx, b)
		require.NoError(t, err)
		if i%4 == 0 { // the last few are left for each reader to fold
			_, err = index.List(ctx, store, index.Filter{Limit: 1})
			require.NoError(t, err)
		}
	}
	for _, filter := range []index.Filter{
		{Limit: 1}, {Limit: 100}, {Limit: 400}, {Limit: 40, Tenant: "b"}, {Limit: 30, Agent: "7"}, {Limit: 500, Roots: true},
		{Labels: map[string]string{odd: odd + "3"}}, {Status: []schemas.Status{schemas.Parked, schemas.Pending}, Reason: []schemas.Reason{""}},
		{Since: epoch.Add(115 * time.Minute)}, {Limit: 5, Until: epoch.Add(10 * time.Minute)},
	} {
		got, err := index.List(ctx, store, filter)
		require.NoError(t, err)
		want, err := index.List(ctx, store, index.Filter{})
		require.NoError(t, err)
		require.Len(t, want, 120*31)
		if want = slices.DeleteFunc(want, func(s schemas.Summary) bool { return !filter.Match(&s) }); filter.Limit > 0 {
			want = want[:min(len(want), filter.Limit)]
		}
		assert.NotEmpty(t, want)
		assert.Equal(t, want, got, "%+v", filter)
	}
}
