package reins_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

func codeBlocks(t *testing.T, page, language string) (blocks []string) {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, m[1])
	}
	require.NotEmpty(t, blocks, "%s has no %s", page, language)
	return blocks
}

func TestTheDocsGoCodeComesFromTheExamples(t *testing.T) {
	t.Parallel()
	examples, err := os.ReadFile("example_test.go")
	require.NoError(t, err)
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	for _, page := range []string{"README.md", "docs/agents.md", "docs/operating.md", "docs/alerts.md"} {
		for _, block := range codeBlocks(t, page, "go") {
			assert.True(t, strings.Contains(words(string(examples)), words(block)), "%s has code that no example has:\n%s", page, block)
		}
	}
}

func TestTheDocsPoliciesParse(t *testing.T) {
	t.Parallel()
	for _, block := range codeBlocks(t, "docs/policies.md", "yaml") {
		_, err := schemas.ParsePolicy([]byte(block))
		assert.NoError(t, err)
	}
}
