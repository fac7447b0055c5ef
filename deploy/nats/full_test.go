package nats_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/testnats"
)

// filler is an agent whose every step is a write with large arguments.
type filler struct {
	texts []string
	calls map[int]int // by step
}

func newFiller(steps int) *filler {
	f := &filler{calls: map[int]int{}}
	for range steps {
		noise := make([]byte, 24<<10)
		rand.Read(noise)
		f.texts = append(f.texts, base64.StdEncoding.EncodeToString(noise))
	}
	return f
}

func (f *filler) run(t *testing.T, j *reins.Journal) (reins.Outcome[int], error) {
	policy := reins.Policy{Repetition: reins.Repetition{Mode: reins.ModeOff}, Progress: reins.Progress{Mode: reins.ModeOff}}
	return reins.Run(patient(t), j, "filler", policy, func(ctx context.Context) (int, error) {
		for i, text := range f.texts {
			_, err := reins.Step(ctx, "write", text, func(context.Context, string) (int, error) {
				f.calls[i]++
				return i, nil
			}, reins.ReadBack(func(context.Context, string) (int, bool, error) { return i, f.calls[i] > 0, nil }))
			if err != nil {
				return i, err
			}
		}
		return len(f.texts), nil
	})
}

// requireRecorded checks that the run was stopped midway, and that every call has its intent.
func (f *filler) requireRecorded(t *testing.T, j *reins.Journal) {
	t.Helper()
	require.NotEmpty(t, f.calls)
	require.Less(t, len(f.calls), len(f.texts))
	run, err := j.As("ann").Summary(patient(t), "filler")
	require.NoError(t, err)
	require.GreaterOrEqual(t, run.Steps, int64(len(f.calls)))
}

// requireFinishes checks that with room the run goes on, and repeats nothing.
func (f *filler) requireFinishes(t *testing.T, j *reins.Journal) {
	t.Helper()
	out, err := f.run(t, j)
	require.NoError(t, err)
	require.NoError(t, out.Err())
	for i := range f.texts {
		assert.Equal(t, 1, f.calls[i], "calls of step %d", i)
	}
}

func TestAFullStore(t *testing.T) {
	t.Parallel()
	dir, f := t.TempDir(), newFiller(50)
	j := open(t, dir, reins.WithMaxStore(1<<20))
	_, err := f.run(t, j)
	require.ErrorIs(t, err, reins.ErrFull)
	j.Close()

	j = open(t, dir, reins.WithMaxStore(1<<20))
	f.requireRecorded(t, j)
	j.Close()
	f.requireFinishes(t, open(t, dir))
}

func TestAFullStoreOnThreeReplicas(t *testing.T) {
	t.Parallel()
	cluster, f := startCluster(t, testnats.Fsync, "{max_file: 1MB}"), newFiller(50)
	j, err := reins.Open(patient(t), cluster.URL("app"), reins.WithLogger(quiet))
	require.NoError(t, err)
	defer j.Close()
	_, err = f.run(t, j)
	require.ErrorIs(t, err, reins.ErrFull)
	f.requireRecorded(t, j)
}
