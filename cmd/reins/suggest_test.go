package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/internal/display"
)

func TestAShellReadsAQuotedWordBack(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	for _, text := range []string{"order-4711@1.Zm9v", "-x", "=x", "~", "a b", "it's", "$HOME;*", `a\b`, "é\n'\\a1", "\u202e", "\U000e0041", "\xff"} {
		word := shellWord(text)
		assert.Equal(t, display.Escape(word), word, "nothing is hidden")
		out, err := exec.CommandContext(t.Context(), "bash", "-c", "printf %s "+word).Output()
		require.NoError(t, err)
		assert.Equal(t, text, string(out))
	}
}
