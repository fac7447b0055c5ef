// Package prices turns a model's usage into money.
//
// Its table is generated from the figures in the npm package
// @pydantic/genai-prices (MIT, see LICENSE.genai-prices), and users can add to
// it. A model that it does not know has no price: it is never free, and never
// takes the price of a model whose name is a prefix of its own.
package prices

//go:generate node generate.mjs 0.1.13

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/reins/reins/schemas"
)

// Rates are in dollars per million tokens, and fees per thousand. A rate that is
// not set is that of plain input or output; see Filled.
type Rates struct {
	Input        *schemas.Money `json:"input"`
	Output       *schemas.Money `json:"output"`
	CacheRead    *schemas.Money `json:"cache_read,omitzero"`
	CacheWrite   *schemas.Money `json:"cache_write,omitzero"`
	CacheWrite1h *schemas.Money `json:"cache_write_1h,omitzero"`
	AudioInput   *schemas.Money `json:"audio_input,omitzero"`
	AudioOutput  *schemas.Money `json:"audio_output,omitzero"`
	ImageOutput  *schemas.Money `json:"image_output,omitzero"`
	Searches     *schemas.Money `json:"searches,omitzero"`
	FileSearches *schemas.Money `json:"file_searches,omitzero"`
	Requests     *schemas.Money `json:"requests,omitzero"`
}

// LongContext reprices a whole request whose input, cache included, is above a number of tokens.
type LongContext struct {
	Above schemas.Count `json:"above"`
	Rates
}

// Price is what one model costs.
type Price struct {
	Rates
	LongContext []LongContext `json:"long_context,omitempty"`
	// ServiceTiers multiply the token rates of a request served in a tier such as priority.
	ServiceTiers map[string]float64 `json:"service_tiers,omitempty"`
	// MaxOutput is the most tokens that the model writes in one answer, if known.
	MaxOutput schemas.Count `json:"max_output,omitzero"`
}

// Use is what one model did for one request.
type Use struct {
	Model  string
	Tokens schemas.Tokens
	// Parts of Tokens that have rates of their own.
	CacheWrite1h, AudioInput, AudioOutput, ImageOutput int64

	Searches, FileSearches int64
	Tier                   string // the service tier or speed, if not the standard one
	Regional               bool   // inference was kept in one region
}

// Figures from Anthropic's price list, which the table lacks.
const (
	regionalFactor = 1.1
	hourFactor     = 2 // of the input rate, for a cache write that lasts an hour
)

// Guesses, for what is billed and has no known rate. A cost that uses one is not exact.
const (
	guessedTierFactor = 2
	guessedSearchFee  = 35 * schemas.Dollar // the dearest in the table
)

// Filled returns the rates with every token rate set. Input and Output must be set.
func (r Rates) Filled() Rates {
	if r.CacheWrite != nil && r.CacheWrite1h == nil {
		r.CacheWrite1h = new(max(hourFactor**r.Input, *r.CacheWrite))
	}
	r.CacheRead, r.CacheWrite, r.CacheWrite1h = cmp.Or(r.CacheRead, r.Input), cmp.Or(r.CacheWrite, r.Input), cmp.Or(r.CacheWrite1h, r.Input)
	r.AudioInput, r.AudioOutput, r.ImageOutput = cmp.Or(r.AudioInput, r.Input), cmp.Or(r.AudioOutput, r.Output), cmp.Or(r.ImageOutput, r.Output)
	return r
}

func (p Price) ratesAt(input int64) Rates {
	rates, above := p.Rates, schemas.Count(0)
	for _, long := range p.LongContext {
		if schemas.Count(input) > long.Above && long.Above >= above {
			rates, above = long.Rates, long.Above
		}
	}
	rates.Searches, rates.FileSearches = cmp.Or(rates.Searches, p.Searches), cmp.Or(rates.FileSearches, p.FileSearches)
	rates.Requests = cmp.Or(rates.Requests, p.Requests, new(schemas.Money))
	return rates.Filled()
}

const maxCost = 1_000_000 * schemas.Dollar // the most that a step can be charged

// Cost prices a use, to the nearest nano-dollar. exact is false if a rate had to be guessed.
func (p Price) Cost(u Use) (cost schemas.Money, exact bool) {
	r, t := p.ratesAt(u.Tokens.Input()), u.Tokens
	of := func(count int64, rate *schemas.Money) float64 { return float64(count) * float64(*rate) }
	hour, heard := min(u.CacheWrite1h, t.CacheWrite), min(u.AudioInput, t.InputUncached)
	spoken := min(u.AudioOutput, t.Output)
	drawn := min(u.ImageOutput, t.Output-spoken)
	tokens := of(t.InputUncached-heard, r.Input) + of(heard, r.AudioInput) +
		of(t.CacheRead, r.CacheRead) + of(t.CacheWrite-hour, r.CacheWrite) + of(hour, r.CacheWrite1h) +
		of(t.Output-spoken-drawn, r.Output) + of(spoken, r.AudioOutput) + of(drawn, r.ImageOutput)
	factor, exact := p.factor(u)
	fees := of(1, r.Requests)
	for _, fee := range [...]struct {
		count int64
		rate  *schemas.Money
	}{{u.Searches, r.Searches}, {u.FileSearches, r.FileSearches}} {
		if fee.count > 0 && (fee.rate != nil || tokens > 0) {
			fees, exact = fees+of(fee.count, cmp.Or(fee.rate, new(guessedSearchFee))), exact && fee.rate != nil
		}
	}
	return schemas.Money(min(math.Round(tokens*factor/1e6+fees/1e3), float64(maxCost))), exact
}

func (p Price) factor(u Use) (factor float64, exact bool) {
	factor, exact = p.ServiceTiers[u.Tier]
	switch {
	case exact:
	case u.Tier == "":
		factor, exact = 1, true
	case u.Tier == "flex" || u.Tier == "batch":
		factor = 1
	default:
		factor = guessedTierFactor
	}
	if u.Regional {
		factor *= regionalFactor
	}
	return factor, exact
}

// Worst returns the most that a use can cost, whichever way its input meets the
// cache. It may last an hour there only if u.CacheWrite1h is above zero.
func (p Price) Worst(u Use) schemas.Money {
	input, output := u.Tokens.Input(), u.Tokens.Output
	plain, written := u, u
	plain.Tokens, written.Tokens = schemas.Tokens{InputUncached: input, Output: output}, schemas.Tokens{CacheWrite: input, Output: output}
	if u.CacheWrite1h > 0 {
		written.CacheWrite1h = input
	}
	a, _ := p.Cost(plain)
	b, _ := p.Cost(written)
	return max(a, b)
}

const maxRate = 100_000 * schemas.Dollar

func (r Rates) validate() error {
	if r.Input == nil || r.Output == nil {
		return errors.New("it needs both input and output, in dollars per million tokens; write 0 for a free model")
	}
	for _, rate := range []*schemas.Money{
		r.Input, r.Output, r.CacheRead, r.CacheWrite, r.CacheWrite1h, r.AudioInput, r.AudioOutput, r.ImageOutput, r.Searches, r.FileSearches, r.Requests,
	} {
		if rate != nil && (*rate < 0 || *rate > maxRate) {
			return fmt.Errorf("a rate is %s, and must be between $0 and %s", *rate, maxRate)
		}
	}
	return nil
}

func (p Price) validate() error {
	for _, long := range p.LongContext {
		if long.Above <= 0 {
			return errors.New("long_context needs above, a number of input tokens")
		}
		if err := long.validate(); err != nil {
			return fmt.Errorf("long_context: %w", err)
		}
	}
	for tier, factor := range p.ServiceTiers {
		if !(factor >= 0 && factor <= 1000) || tier != strings.ToLower(tier) {
			return fmt.Errorf("the service tier %q needs a name in lower case and a factor between 0 and 1000", tier)
		}
	}
	return p.Rates.validate()
}
