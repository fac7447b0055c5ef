package reins_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/adapters/transcripts"
	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/race"
	"github.com/reins/reins/schemas"
)

// The recordings have no prices or times. These are on the high side: no caching, and slow steps.
const (
	dollarsPerInputToken, dollarsPerOutputToken = 5e-6, 25e-6
	timePerStep                                 = 30 * time.Second
)

func budgetOf(t *transcripts.Transcript, limits reins.Limits) guards.Budget {
	b, conversation := guards.Budget{Limits: limits}, 0
	for _, e := range t.Entries {
		switch e.Kind {
		case transcripts.Model:
			b.Spent.Tokens.InputUncached += schemas.EstimateTokens(conversation)
			b.Spent.Tokens.Output += schemas.EstimateTokens(len(e.Text))
			b.Steps++
		case transcripts.Tool:
			b.Spent.Tokens.Output += schemas.EstimateTokens(len(e.Args))
			b.Steps++
		default:
		}
		conversation += len(e.Text) + len(e.Args)
	}
	b.Spent.Cost = reins.USD(float64(b.Spent.Tokens.Input())*dollarsPerInputToken + float64(b.Spent.Tokens.Output)*dollarsPerOutputToken)
	b.Elapsed = time.Duration(b.Steps) * timePerStep
	return b
}

func TestTheDefaultsFitTheSuccessfulRunsOfEachSourceInBulk(t *testing.T) {
	race.SkipBulk(t)
	t.Parallel()
	files, err := filepath.Glob("../shared/trajectories/*.jsonl.gz")
	if err != nil || len(files) == 0 {
		t.Skip("the folder ../shared/trajectories is absent")
	}
	policy, err := reins.Policy{}.Resolve()
	require.NoError(t, err)
	for _, name := range files {
		file, err := os.Open(name)
		require.NoError(t, err)
		var successful, fit float64
		for run, err := range transcripts.Read(name, file) {
			require.NoError(t, err)
			if *run.Success {
				if successful++; budgetOf(run, policy.Limits).Overrun().Action == guards.Allow {
					fit++
				}
			}
		}
		require.NoError(t, file.Close())
		t.Logf("%s: %v of %v", filepath.Base(name), fit, successful)
		assert.GreaterOrEqual(t, fit/successful, 0.99, name)
	}
}
