package transcripts

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/internal/race"
	"github.com/reins/reins/schemas"
)

// readShared reads a file or folder of the public logs kept beside the project.
func readShared(t testing.TB, path string, visit func(*Transcript)) {
	t.Helper()
	path = filepath.Join("..", "..", "..", "shared", path)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the public logs are absent: %v", err)
	}
	files, err := Files([]string{path})
	require.NoError(t, err)
	for _, name := range files {
		f, err := os.Open(name)
		require.NoError(t, err)
		for run, err := range Read(name, f) {
			require.NoError(t, err)
			visit(run)
		}
		require.NoError(t, f.Close())
	}
}

type totals struct {
	models, tools, unanswered int
	tokens                    [4]int64 // uncached, cache read, cache write, output
}

func (s *totals) add(run *Transcript) {
	for _, e := range run.Entries {
		switch {
		case e.Kind == Model:
			s.models++
		case e.Kind == Tool && e.Unanswered:
			s.unanswered++
			fallthrough
		case e.Kind == Tool:
			s.tools++
		}
		used := cmp.Or(e.Tokens, &schemas.Tokens{})
		for i, n := range []int64{used.InputUncached, used.CacheRead, used.CacheWrite, used.Output} {
			s.tokens[i] += n
		}
	}
}

func TestPublicTrajectoriesInBulk(t *testing.T) {
	race.SkipBulk(t)
	t.Parallel()
	var sum totals
	var succeeded, incomplete int
	seen := map[string]bool{}
	readShared(t, "trajectories", func(run *Transcript) {
		before := sum.unanswered
		sum.add(run)
		incomplete += min(sum.unanswered-before, 1)
		seen[run.ID] = true
		if *run.Success {
			succeeded++
		}
		assert.NotEmpty(t, run.Goal, run.Place)
	})
	assert.Len(t, seen, 2134)
	assert.Equal(t, []int{1124, 16, 28_019, 26_584}, []int{succeeded, incomplete, sum.models, sum.tools})
}

// The Claude Code figures come from a separate script that kept each message
// id's last usage. The Codex figures are the rollout's own final total.
func TestPublicNativeLogs(t *testing.T) {
	for name, want := range map[string]totals{
		"claude-code/agent-a881341.jsonl":               {3, 2, 0, [4]int64{15, 34_159, 42_176, 3}},
		"claude-code/claude-code-pomodoro-timer.jsonl":  {40, 37, 0, [4]int64{265, 1_295_467, 55_442, 12_700}},
		"claude-code/tool_heavy.jsonl":                  {4, 6, 0, [4]int64{54, 88_231, 17_696, 212}},
		"codex/codex-pomodor-timer.jsonl":               {21, 18, 0, [4]int64{215_755 - 181_760, 181_760, 0, 14_976}},
		"openai-messages/intent_plan_misalignment.json": {models: 11, tools: 8},
		"openai-messages/invalid_invocation.json":       {models: 14, tools: 9},
	} {
		var got totals
		readShared(t, filepath.Join("native-logs", name), got.add)
		assert.Equal(t, want, got, name)
	}
}

func BenchmarkPublicTrajectories(b *testing.B) {
	for b.Loop() {
		readShared(b, "trajectories", func(*Transcript) {})
	}
}
