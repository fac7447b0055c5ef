package schemas

import (
	"cmp"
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

// ParseMoney reads dollars, such as "0.10" or "$2", or "unlimited".
func ParseMoney(text string) (Money, error) {
	if isUnlimited(text) {
		return Unlimited, nil
	}
	digits := strings.TrimPrefix(strings.TrimSpace(text), "$")
	if m, ok := exactMoney(digits); ok {
		return m, nil
	}
	dollars, err := strconv.ParseFloat(digits, 64)
	if err != nil || dollars < 0 || USD(dollars) == notMoney {
		return 0, fmt.Errorf("%q is not an amount of money: write dollars, such as 0.10, or unlimited", text)
	}
	return USD(dollars), nil
}

// exactMoney reads a plain decimal number of dollars, which a float would round.
// A replay calls it for each cost in the log.
func exactMoney(digits string) (m Money, ok bool) {
	const zeros = "000000000"
	whole, fraction, _ := strings.Cut(digits, ".")
	significant := strings.TrimRight(fraction, "0")
	if len(whole)+len(fraction) == 0 || len(significant) > len(zeros) {
		return 0, false
	}
	nanos, err := strconv.ParseUint(whole+significant+zeros[len(significant):], 10, 63)
	return Money(nanos), err == nil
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

// Without its space "1 30m" would be 130 minutes, and "6M" may well mean months.
var ambiguousDuration = regexp.MustCompile(`[\d.]\s+[\d.]|^[\d.\s]+M$`)

// ParseDuration reads a length of time, such as "120s", "1h30m" or "1d12h", or "unlimited".
func ParseDuration(text string) (time.Duration, error) {
	if isUnlimited(text) {
		return Unlimited, nil
	}
	if ambiguousDuration.MatchString(strings.TrimSpace(text)) {
		return 0, fmt.Errorf("%q is ambiguous: give each number a unit, with m for minutes and d for days", text)
	}
	days, rest := "0", strings.ToLower(strings.Join(strings.Fields(text), ""))
	if before, after, ok := strings.Cut(rest, "d"); ok && strings.Trim(before, "0123456789.") == "" {
		days, rest = before, cmp.Or(after, "0")
	}
	hourPerDay, daysErr := time.ParseDuration(days + "h")
	d, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil || d < 0 || hourPerDay > (Unlimited-d)/24 {
		return 0, fmt.Errorf("%q is not a length of time: write it with a unit, such as 120s, 15m, 2h or 3d, or unlimited", text)
	}
	return 24*hourPerDay + d, nil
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
