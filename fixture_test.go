package reins_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

var writeFixture = flag.Bool("write-fixture", false, "store a journal of the present format in testdata, if there is none")

// A fixture is a journal's directory, with what its runs then amounted to in
// this file. Once its format has been released, it is never written again.
const fixtureRuns = "runs.txt"

func describeRuns(t *testing.T, j *reins.Journal) (text []byte) {
	for _, s := range allRuns(t, j) {
		text = fmt.Appendln(text, s.Tenant, s.ID, s.Status, s.Reason, s.Steps, s.Refusals, s.Tokens, s.Cost, s.Held, s.Removed)
	}
	return text
}

func storeFixture(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir, reins.WithClock(reinstest.NewClock(reinstest.Start)))
	populate(t, j)
	require.NoError(t, os.WriteFile(filepath.Join(dir, fixtureRuns), describeRuns(t, j), 0o600))
	j.Close()
	require.NoError(t, errors.Join(os.Remove(filepath.Join(dir, "secret")), os.MkdirAll("testdata", 0o755)))
	file, err := os.OpenFile(fmt.Sprintf("testdata/journal-v%d.zip", schemas.FormatVersion), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	require.NoError(t, err)
	archive := zip.NewWriter(file)
	require.NoError(t, errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close()))
}

func TestAJournalOfEveryFormatOpensWhole(t *testing.T) {
	t.Parallel()
	if *writeFixture {
		storeFixture(t)
	}
	for version := 1; version <= schemas.FormatVersion; version++ {
		data, err := os.ReadFile(fmt.Sprintf("testdata/journal-v%d.zip", version))
		require.NoError(t, err, "a new format needs a fixture: run this test with -write-fixture")
		archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
		require.NoError(t, err)
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, archive))
		want, err := os.ReadFile(filepath.Join(dir, fixtureRuns))
		require.NoError(t, err)

		j := open(t, dir, reins.WithClock(reinstest.NewClock(reinstest.Start)), reins.WithoutGuardConsumer())
		found, err := console(j).Verify(bounded(t), nil)
		require.NoError(t, err)
		assert.Empty(t, found.Damage)
		assert.Equal(t, string(want), string(describeRuns(t, j)))
		require.NoError(t, index.Drop(bounded(t), j.Store()))
		assert.Equal(t, string(want), string(describeRuns(t, j)), "today's fold agrees with the one that stored it")

		// A halted run replays every kind of position, and carries on.
		require.NoError(t, j.As("test").In("acme").Resume(bounded(t), "r", reins.Resumption{Limits: reins.Limits{Steps: 6}}))
		s := script{3, &world{effects: map[string]int{}, keys: map[string]bool{}}, new(atomic.Bool)}
		out, err := s.drive(bounded(t), j, j, "acme")
		require.NoError(t, err)
		assert.Equal(t, []any{reins.Completed, map[string]int{"one too many": 1}}, []any{out.Reason, s.world.effects})
	}
}
