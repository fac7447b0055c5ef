package transcripts

import (
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/schemas"
)

// maxCount is far above any real count, and keeps sums from overflowing.
const maxCount = 1e10

// A count is a number of tokens.
type count int64

func (c *count) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var t text
	if err := t.UnmarshalJSONFrom(dec); err != nil || t == "" {
		return err
	}
	n, err := strconv.ParseFloat(string(t), 64)
	if *c = count(n); err != nil || n < 0 || n > maxCount || n != float64(*c) {
		return fmt.Errorf("%s is not a count of tokens", quote(string(t)))
	}
	return nil
}

// counts has the fields of every provider's usage; a log fills one set.
type counts struct {
	Input      count `json:"input_tokens"`
	Output     count `json:"output_tokens"`
	Prompt     count `json:"prompt_tokens"`
	Completion count `json:"completion_tokens"`

	// Anthropic counts these beside the input.
	CacheRead  count `json:"cache_read_input_tokens"`
	CacheWrite count `json:"cache_creation_input_tokens"`

	// OpenAI counts these within it.
	Cached        count        `json:"cached_input_tokens"`
	CacheWritten  count        `json:"cache_write_input_tokens"`
	InputDetails  cacheDetails `json:"input_tokens_details"`
	PromptDetails cacheDetails `json:"prompt_tokens_details"`
}

type cacheDetails struct {
	Read  count `json:"cached_tokens"`
	Write count `json:"cache_write_tokens"`
}

func (c counts) tokens() schemas.Tokens {
	read := max(c.Cached, c.InputDetails.Read, c.PromptDetails.Read)
	write := max(c.CacheWritten, c.InputDetails.Write, c.PromptDetails.Write)
	uncached := max(c.Input, c.Prompt) - read - write
	if c.Prompt > 0 { // a proxy that gives both forms counts the cache within prompt_tokens
		uncached = c.Prompt - max(read, c.CacheRead) - max(write, c.CacheWrite)
	}
	return schemas.Tokens{
		InputUncached: int64(max(uncached, 0)),
		CacheRead:     int64(max(read, c.CacheRead)),
		CacheWrite:    int64(max(write, c.CacheWrite)),
		Output:        int64(max(c.Output, c.Completion)),
	}
}

// usage is what one model call used.
type usage struct {
	counts
	// Iterations, from Anthropic, include passes that the counts leave out.
	Iterations list[counts] `json:"iterations"`
}

// tokens returns nil if the log gives no usage, or only zeros in its place.
func (u *usage) tokens() *schemas.Tokens {
	if u == nil {
		return nil
	}
	var sum schemas.Tokens
	for _, pass := range u.Iterations {
		sum = combine(sum, pass.tokens(), func(a, b int64) int64 { return a + b })
	}
	if sum = larger(sum, u.counts.tokens()); sum.Total() == 0 {
		return nil
	}
	return &sum
}

func larger(a, b schemas.Tokens) schemas.Tokens {
	return combine(a, b, func(a, b int64) int64 { return max(a, b) })
}

func combine(a, b schemas.Tokens, f func(a, b int64) int64) schemas.Tokens {
	return schemas.Tokens{
		InputUncached: f(a.InputUncached, b.InputUncached),
		CacheRead:     f(a.CacheRead, b.CacheRead),
		CacheWrite:    f(a.CacheWrite, b.CacheWrite),
		Output:        f(a.Output, b.Output),
	}
}
