package schemas

import (
	"errors"
	"fmt"
)

// Tokens counts a model's tokens. The four parts do not overlap.
type Tokens struct {
	InputUncached int64 `json:"input_uncached,omitzero"`
	CacheRead     int64 `json:"cache_read,omitzero"`
	CacheWrite    int64 `json:"cache_write,omitzero"`
	Output        int64 `json:"output,omitzero"`
}

// Input counts all input, whether or not it came from a cache.
func (t Tokens) Input() int64 { return t.InputUncached + t.CacheRead + t.CacheWrite }

// Total counts input and output.
func (t Tokens) Total() int64 { return t.Input() + t.Output }

// EstimateTokens guesses the tokens in a text of the given size in bytes.
func EstimateTokens(size int) int64 { return int64(size+3) / 4 }

// Usage is what a step used, or is expected to use.
type Usage struct {
	Tokens Tokens `json:"tokens,omitzero"`
	Cost   Money  `json:"cost_usd,omitzero"`
}

// One step's usage is bounded so that no sum of steps overflows.
const (
	maxStepTokens = 10_000_000_000
	maxStepCost   = 1_000_000 * Dollar
)

// Validate refuses usage that no real step can have.
func (u Usage) Validate() error {
	if u.Cost < 0 || u.Cost > maxStepCost {
		return fmt.Errorf("cost is %s: it must be between $0 and %s", u.Cost, maxStepCost)
	}
	t := u.Tokens
	if min(t.InputUncached, t.CacheRead, t.CacheWrite, t.Output) < 0 {
		return errors.New("a token count is negative")
	}
	if max(t.InputUncached, t.CacheRead, t.CacheWrite, t.Output) > maxStepTokens {
		return fmt.Errorf("a token count is above %d", int64(maxStepTokens))
	}
	return nil
}

// Plus returns the sum of two usages.
func (u Usage) Plus(v Usage) Usage { return u.plusTimes(v, 1) }

// Minus returns u without v.
func (u Usage) Minus(v Usage) Usage { return u.plusTimes(v, -1) }

func (u Usage) plusTimes(v Usage, sign int64) Usage {
	u.Tokens.InputUncached += sign * v.Tokens.InputUncached
	u.Tokens.CacheRead += sign * v.Tokens.CacheRead
	u.Tokens.CacheWrite += sign * v.Tokens.CacheWrite
	u.Tokens.Output += sign * v.Tokens.Output
	u.Cost += Money(sign) * v.Cost
	return u
}

// Spend returns the usage in the units that a tenant's ceiling counts.
func (u Usage) Spend() Spend { return Spend{Cost: u.Cost, Tokens: Count(u.Tokens.Total())} }

// Spend is an amount of what a tenant's daily ceiling counts.
type Spend struct {
	Cost   Money `json:"cost_usd,omitzero"`
	Tokens Count `json:"tokens,omitzero"`
	Runs   Count `json:"runs,omitzero"`
}

// Plus returns the sum of two amounts.
func (s Spend) Plus(t Spend) Spend {
	return Spend{s.Cost + t.Cost, s.Tokens + t.Tokens, s.Runs + t.Runs}
}

// Minus returns s without t.
func (s Spend) Minus(t Spend) Spend {
	return Spend{s.Cost - t.Cost, s.Tokens - t.Tokens, s.Runs - t.Runs}
}

// Max returns the larger amount in each dimension.
func (s Spend) Max(t Spend) Spend {
	return Spend{max(s.Cost, t.Cost), max(s.Tokens, t.Tokens), max(s.Runs, t.Runs)}
}

// Covers reports whether s is at least t in every dimension.
func (s Spend) Covers(t Spend) bool { return s.Max(t) == s }
