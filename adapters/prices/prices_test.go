package prices

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

var today = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)

func TestCost(t *testing.T) {
	b6 := schemas.Tokens{InputUncached: 3, CacheWrite: 12_304, Output: 550}
	for name, c := range map[string]struct {
		use     Use
		dollars string
		guessed bool
	}{
		"B6":                      {Use{Model: "claude-sonnet-4-5", Tokens: b6}, "0.054399", false},
		"B6 with one-hour writes": {Use{Model: "claude-sonnet-4-5", Tokens: b6, CacheWrite1h: 12_304}, "0.082083", false},
		"at the threshold":        {Use{Model: "claude-sonnet-4-5", Tokens: schemas.Tokens{InputUncached: 200_000}}, "0.6", false},
		"cache reads count toward long context, which reprices all": {
			Use{Model: "claude-sonnet-4-5", Tokens: schemas.Tokens{InputUncached: 1, CacheRead: 200_000, Output: 1000}}, "0.142506", false,
		},
		"searches":         {Use{Model: "claude-sonnet-4-5", Searches: 3}, "0.03", false},
		"one region":       {Use{Model: "claude-opus-5", Tokens: schemas.Tokens{Output: 1000}, Regional: true}, "0.0275", false},
		"a known tier":     {Use{Model: "gpt-5.6-sol", Tokens: schemas.Tokens{Output: 1000}, Tier: "flex"}, "0.01", false},
		"an unknown tier":  {Use{Model: "gpt-5.6-sol", Tokens: schemas.Tokens{Output: 1000}, Tier: "ultrafast"}, "0.04", true},
		"audio within all": {Use{Model: "gemini-2.5-flash", Tokens: schemas.Tokens{InputUncached: 2000}, AudioInput: 1000}, "0.0013", false},
	} {
		t.Run(name, func(t *testing.T) {
			entry, err := new(Table).Lookup(c.use.Model, "", today)
			require.NoError(t, err)
			cost, exact := entry.Cost(c.use)
			assert.Equal(t, c.dollars, cost.Dollars())
			assert.Equal(t, c.guessed, !exact)
			assert.GreaterOrEqual(t, entry.Worst(c.use), cost)
		})
	}
}

func TestNames(t *testing.T) {
	for name, id := range map[string]string{
		"claude-sonnet-4-5-20250929": "claude-sonnet-4-5", "claude-sonnet-4-20250514": "claude-sonnet-4-0",
		"claude-3-5-haiku-latest": "claude-3-5-haiku-latest", "claude-opus-5-20260801": "claude-opus-5",
		"GPT-4o-2024-08-06": "gpt-4o", "gpt-5-nano-2025-08-07": "gpt-5-nano", "gpt-4o-mini": "gpt-4o-mini",
		"models/gemini-2.5-pro": "gemini-2.5-pro", "gemini-2.0-flash-001": "gemini-2.0-flash", "deepseek-chat": "deepseek-chat",
	} {
		entry, err := new(Table).Lookup(name, "http://127.0.0.1:1", today)
		require.NoError(t, err, name)
		assert.Equal(t, id, entry.Model)
	}
}

func TestOutputLimits(t *testing.T) {
	for name, want := range map[string]schemas.Count{
		"gpt-4": 8192, "gpt-4-0125-preview": 4096, "gpt-4-vision-preview": 4096, "gpt-4.5-preview": 16_384, "gpt-4o-mini": 16_384,
		"gpt-4.1-nano": 32_768, "o1-preview": 32_768, "o3-mini": 100_000, "gpt-5-mini": 128_000, "gpt-5-pro": 272_000, "gpt-5.4-pro": 128_000,
		"gpt-5-chat-latest": 16_384, "gpt-5.2-chat-latest": 16_384, "gpt-6-sol": 128_000, "gpt-4o-transcribe": 0, "claude-opus-5": 0,
		"gemini-2.0-flash": 8192, "gemini-2.5-pro": 65_536, "gemini-2.5-flash-image": 32_768, "gemini-flash-latest": 65_536, "gemini-4-argon": 65_536,
	} {
		entry, err := new(Table).Lookup(name, "", today)
		require.NoError(t, err, name)
		assert.Equal(t, want, entry.MaxOutput, name)
	}
	entry, err := new(Table).Lookup("openai/gpt-5-pro", "https://openrouter.ai/api/v1", today)
	require.NoError(t, err)
	assert.EqualValues(t, 272_000, entry.MaxOutput)
}

func TestB7APrefixIsNoPrice(t *testing.T) {
	for _, name := range []string{"", "claude-sonnet-4-5-turbo", "claude-sonnet-4-55", "claude-opus-4-1-5", "gpt-5-nano-2", "gemini-2.5-pro-max", "gpt-4o-ultra", "whisper-1"} {
		_, err := new(Table).Lookup(name, "", today)
		assert.ErrorAs(t, err, new(*UnknownError), name)
	}
}

func TestPriceFollowsAddressAndDate(t *testing.T) {
	table := new(Table)
	entry, err := table.Lookup("openai/gpt-4o", "https://openrouter.ai/api/v1", today)
	require.NoError(t, err)
	assert.Equal(t, "openrouter", entry.Provider)

	now, err := table.Lookup("gemini-3.8-flash", "", today)
	require.NoError(t, err)
	later, err := table.Lookup("gemini-3.8-flash", "", today.AddDate(1, 0, 0))
	require.NoError(t, err)
	assert.Greater(t, *later.Output, *now.Output)
}

func TestEveryBuiltInPriceIsValid(t *testing.T) {
	count := 0
	for _, p := range builtin().Providers {
		builtin().providersFor("https://" + p.ID)
		for _, m := range p.models() {
			count++
			for _, period := range m.Periods {
				require.NoError(t, period.validate(), m.ID)
			}
			for _, pattern := range m.Patterns {
				_, err := regexp.Compile(pattern)
				require.NoError(t, err, m.ID)
			}
		}
	}
	assert.Greater(t, count, 1500)
}

func load(t *testing.T, text string) (*Table, error) {
	path := filepath.Join(t.TempDir(), "prices.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path)
}

func TestOwnPrices(t *testing.T) {
	table, err := load(t, "\uFEFF# ours\r\nGPT-4o: {Input: $1, output: 2}\r\n\r\n\"llama*\": {input: 0, output: 0}\r\n\"*\": {input: 9, output: 9}\r\n"+
		"qwen3:8b:\r\n  input: 1\r\n  output: 1\r\n  long_context: {above: 10, input: 5, output: 5}\r\n")
	require.NoError(t, err)
	for model, dollars := range map[string]string{"gpt-4o-2024-08-06": "3", "llama3.3:70b": "0", "other": "18", "gpt-4o-mini": "0.75", "qwen3:8b": "10"} {
		cost, err := table.Cost(model, schemas.Tokens{InputUncached: 1e6, Output: 1e6}, today)
		require.NoError(t, err)
		assert.Equal(t, dollars, cost.Dollars(), model)
	}
}

func TestBadOwnPrices(t *testing.T) {
	for text, want := range map[string]string{
		"m: {input: 1}":                                      "needs both input and output",
		"m: {input: 1, outptu: 2}":                           `line 1: "m": unknown key "outptu"`,
		"m: {input: -1, output: 2}":                          "not an amount of money",
		"m: {input: unlimited, output: 2}":                   "must be between",
		"m: {input: 1, output: }":                            "no value",
		"m: {input: 1, output: 1}\nM: {input: 2, output: 2}": "listed twice",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestWhatIsKeptOfLookUpsIsBounded(t *testing.T) {
	table, err := load(t, `"*": {input: 1, output: 1}`)
	require.NoError(t, err)
	_, err = table.Lookup(strings.Repeat("m", 1<<20), "", today)
	require.ErrorAs(t, err, new(*UnknownError))

	table.kept.Store(maxKept - 2)
	for _, model := range []string{"gpt-4o", "o3", "local"} {
		_, err := table.Lookup(model, "", today)
		require.NoError(t, err)
	}
	var kept []query
	for q := range table.found.Range {
		kept = append(kept, q.(query))
	}
	assert.Equal(t, []query{{name: "local"}}, kept)
}

// FuzzPrices checks that a list which is accepted gives every use a cost within bounds.
func FuzzPrices(f *testing.F) {
	f.Add("m: {input: 1, output: 2, cache_write: 3, searches: 9, service_tiers: {priority: 2}, long_context: {above: 10, input: 5, output: 5}}", "m-20250101", uint32(11))
	f.Add(`{"gpt*": {"input": 0, "output": "$1e3", "max_output": 5}}`, "gpt-9", uint32(1e9))
	f.Fuzz(func(t *testing.T, list, model string, count uint32) {
		table, err := parse([]byte(list))
		if err != nil {
			return
		}
		entry, err := table.Lookup(model, "", today)
		if err != nil {
			return
		}
		n := int64(count)
		use := Use{Tokens: schemas.Tokens{InputUncached: n, CacheWrite: n, Output: n}, Searches: n, Tier: "priority"}
		cost, _ := entry.Cost(use)
		require.True(t, cost >= 0 && cost <= maxCost, cost)
		require.GreaterOrEqual(t, entry.Worst(use)+1, cost, "but for rounding")
		require.GreaterOrEqual(t, entry.MaxOutput, schemas.Count(0))
	})
}
