package schemas_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

func TestMoneyIsExact(t *testing.T) {
	for text, want := range map[string]schemas.Money{"0.054399": 54_399_000, "$2": 2 * schemas.Dollar, "100": 100 * schemas.Dollar, "1e-3": 1_000_000, "8999999999.000000001": 8_999_999_999_000_000_001} {
		got, err := schemas.ParseMoney(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		again, err := schemas.ParseMoney(got.Dollars())
		require.NoError(t, err)
		assert.Equal(t, want, again)
	}
}

func TestWhatIsNotMoneyIsRefused(t *testing.T) {
	for _, text := range []string{"", ".", "$", "-1", "-0.0000000001", "1.2.0", "1,50", "NaN", "1e10"} {
		_, err := schemas.ParseMoney(text)
		assert.ErrorContains(t, err, "not an amount of money", text)
	}
}

func TestLengthsOfTimeAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"3d": 72 * time.Hour, "1.5D": 36 * time.Hour, "1d12h": 36 * time.Hour, "1 h\t30 m": 90 * time.Minute, "1H30M": 90 * time.Minute,
	} {
		got, err := schemas.ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"6M": "ambiguous", "1 30m": "ambiguous", "d": "with a unit", "1d-1h": "with a unit", "-1d": "with a unit", "1d12": "with a unit", "200000d": "with a unit",
	} {
		_, err := schemas.ParseDuration(text)
		assert.ErrorContains(t, err, want, text)
	}
}

// fuzzAmount checks that whatever parses is not negative, and reads the same as it is printed and as it is stored.
func fuzzAmount[T ~int64](f *testing.F, parse func(string) (T, error), format func(T) string, seeds ...string) {
	for _, seed := range append(seeds, "Unlimited") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		amount, err := parse(text)
		if err != nil {
			return
		}
		require.GreaterOrEqual(t, amount, T(0))
		printed, err := parse(format(amount))
		require.NoError(t, err)
		require.Equal(t, amount, printed)

		data, err := schemas.Marshal(amount)
		require.NoError(t, err)
		var stored T
		require.NoError(t, schemas.Unmarshal(data, &stored))
		require.Equal(t, amount, stored)
	})
}

func FuzzParseMoney(f *testing.F) {
	fuzzAmount(f, schemas.ParseMoney, schemas.Money.String, "$0.10", "1e-3", "9223372036.854775806", "-0.0000000001", "NaN")
}

func FuzzParseCount(f *testing.F) {
	fuzzAmount(f, schemas.ParseCount, schemas.Count.String, "25", "200,000", "1_000", "9223372036854775808")
}

func FuzzParseDuration(f *testing.F) {
	fuzzAmount(f, schemas.ParseDuration, schemas.FormatDuration, "1h30m", "1.5d", "106751d23h47m16s", "2 µs")
}
