package web

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

func TestExactChangesOnlyTheSpacing(t *testing.T) {
	const args = `{"to":9007199254740993,"to":1.10e+2,"text":"\u0041\n<"}`
	assert.Equal(t, "{\n  \"to\": 9007199254740993,\n  \"to\": 1.10e+2,\n  \"text\": \"\\u0041\\n<\"\n}", exact([]byte(args)))
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	assert.Len(t, exact([]byte(deep)), len(deep))
}

func TestMoneyIsRoundedButNeverToNothing(t *testing.T) {
	for dollars, want := range map[float64]string{0: "$0.00", 0.000000004: "$0.000000004", 0.054399: "$0.0544", 0.9999: "$1.00", 12345.678: "$12,345.68"} {
		assert.Equal(t, want, money(schemas.USD(dollars)))
	}
}

func TestBarsCoverThePeriodAcrossAChangeOfClocks(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	for _, start := range []time.Time{time.Date(2027, 3, 14, 0, 7, 0, 0, zone), time.Date(2027, 11, 7, 0, 7, 0, 0, zone)} {
		for now := start; now.Sub(start) < 2*day; now = now.Add(31 * time.Minute) {
			for _, p := range periods {
				edges := p.edges(now)
				require.True(t, !now.Before(edges[p.bars-1]) && now.Before(edges[p.bars]), "%s at %s", p.Name, now)
				for i := range p.bars {
					require.True(t, edges[i].Before(edges[i+1]), "%s at %s", p.Name, now)
				}
			}
		}
	}
}
