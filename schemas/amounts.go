package schemas

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Unlimited lifts a limit of any type. No other value does: zero means "the default".
const Unlimited = math.MaxInt64

const unlimitedName = "unlimited"

// Money is an amount of US dollars, counted in nano-dollars. In JSON it is an
// exact decimal number of dollars.
type Money int64

// Units of money.
const (
	Cent   Money = 10_000_000
	Dollar Money = 100 * Cent
)

const (
	maxDollars = 9e9 // just inside an int64 of nano-dollars
	notMoney   = Money(math.MinInt64)
)

// USD converts dollars to Money, to the nearest nano-dollar. NaN, infinities
// and amounts too large to count give a value that every validation refuses.
func USD(dollars float64) Money {
	if !(math.Abs(dollars) <= maxDollars) {
		return notMoney
	}
	return Money(math.Round(dollars * float64(Dollar)))
}

var decimal = regexp.MustCompile(`^(\d*)\.?(\d{0,9})0*$`)

// ParseMoney reads dollars, such as "0.10" or "$2", or "unlimited".
func ParseMoney(text string) (Money, error) {
	if isUnlimited(text) {
		return Unlimited, nil
	}
	digits := strings.TrimPrefix(strings.TrimSpace(text), "$")
	dollars, err := strconv.ParseFloat(digits, 64)
	if m := decimal.FindStringSubmatch(digits); err == nil && m != nil { // exact, where a float is not
		if nanos, err := strconv.ParseInt(m[1]+m[2]+strings.Repeat("0", 9-len(m[2])), 10, 64); err == nil {
			return Money(nanos), nil
		}
	}
	if err != nil || USD(dollars) < 0 {
		return 0, fmt.Errorf("%q is not an amount of money: write dollars, such as 0.10, or unlimited", text)
	}
	return USD(dollars), nil
}

// Dollars returns the exact decimal number of dollars, with no sign of currency.
func (m Money) Dollars() string {
	if m < 0 && m != notMoney {
		return "-" + (-m).Dollars()
	}
	fraction := strconv.FormatInt(int64(Dollar+m%Dollar), 10)[1:]
	return strings.TrimSuffix(strconv.FormatInt(int64(m/Dollar), 10)+"."+strings.TrimRight(fraction, "0"), ".")
}

// Float returns the amount in dollars, for statistics.
func (m Money) Float() float64 { return float64(m) / float64(Dollar) }

// String formats the amount for people: "$0.0024", "$2.00".
func (m Money) String() string {
	switch m {
	case Unlimited:
		return unlimitedName
	case notMoney:
		return "NaN or out of range"
	}
	whole, fraction, _ := strings.Cut(m.Dollars(), ".")
	return "$" + whole + "." + fraction + "00"[min(len(fraction), 2):]
}

// MarshalJSON writes dollars, or "unlimited".
func (m Money) MarshalJSON() ([]byte, error) {
	if m == Unlimited {
		return []byte(strconv.Quote(unlimitedName)), nil
	}
	return []byte(m.Dollars()), nil
}

// UnmarshalJSON reads what ParseMoney reads, quoted or not.
func (m *Money) UnmarshalJSON(data []byte) (err error) {
	if string(data) == "0" { // as most are
		*m = 0
		return nil
	}
	*m, err = ParseMoney(strings.Trim(string(data), `"`))
	return err
}

// Count is a limit on steps, tokens, runs or children.
type Count int64

var grouped = regexp.MustCompile(`^\d{1,3}([,_]\d{3})+$`)

// ParseCount reads a whole number, such as "25" or "200,000", or "unlimited".
func ParseCount(text string) (Count, error) {
	if isUnlimited(text) {
		return Unlimited, nil
	}
	digits := strings.TrimSpace(text)
	if grouped.MatchString(digits) {
		digits = strings.NewReplacer(",", "", "_", "").Replace(digits)
	}
	n, err := strconv.ParseUint(digits, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%q is not a count: write a whole number, or unlimited", text)
	}
	return Count(n), nil
}

func (c Count) String() string {
	if c == Unlimited {
		return unlimitedName
	}
	return strconv.FormatInt(int64(c), 10)
}

// MarshalJSON writes a number, or "unlimited".
func (c Count) MarshalJSON() ([]byte, error) {
	if c == Unlimited {
		return []byte(strconv.Quote(unlimitedName)), nil
	}
	return []byte(c.String()), nil
}

// UnmarshalJSON reads what ParseCount reads, quoted or not.
func (c *Count) UnmarshalJSON(data []byte) (err error) {
	*c, err = ParseCount(strings.Trim(string(data), `"`))
	return err
}

// ParseDuration reads a length of time, such as "120s", "1h30m" or "3d", or "unlimited".
func ParseDuration(text string) (time.Duration, error) {
	if isUnlimited(text) {
		return Unlimited, nil
	}
	plain, scale := strings.ToLower(strings.ReplaceAll(text, " ", "")), time.Duration(1)
	if days, ok := strings.CutSuffix(plain, "d"); ok && !strings.ContainsAny(days, "hms") {
		plain, scale = days+"h", 24
	}
	d, err := time.ParseDuration(plain)
	if err != nil || d < 0 || d > Unlimited/scale {
		return 0, fmt.Errorf("%q is not a length of time: write it with a unit, such as 120s, 15m, 2h or 3d, or unlimited", text)
	}
	return d * scale, nil
}

// FormatDuration is the inverse of ParseDuration.
func FormatDuration(d time.Duration) string {
	if d == Unlimited {
		return unlimitedName
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func isUnlimited(text string) bool { return strings.EqualFold(strings.TrimSpace(text), unlimitedName) }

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
