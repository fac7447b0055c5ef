package loops_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/schemas"
)

func callHash(args string, identity ...string) string {
	return loops.PrintCall("tool", []byte(args), identity).Hash
}

func TestCallsThatDiffer(t *testing.T) {
	t.Parallel()
	for _, pair := range [][2]string{
		{`{"a":1,"b":2}`, `{"a":2,"b":1}`},
		{`[1,2]`, `[2,1]`},
		{`[[1],2]`, `[1,[2]]`},
		{`{"n":9007199254740993}`, `{"n":9007199254740992}`},
		{`{"id":"abc"}`, `{"id":"ABC"}`},
		{`{"video":"dQwAbc"}`, `{"video":"dqwAbc"}`},
		{`{"command":"ls -r"}`, `{"command":"ls -R"}`},
		{`{"code":"if a:\n  b"}`, `{"code":"if a:\n    b"}`},
		{`{"request_id":1}`, `{"request_id":2}`},
		{`{"a":1} x`, `{"a":1} y`},
	} {
		assert.NotEqual(t, callHash(pair[0]), callHash(pair[1]), pair)
	}
	assert.NotEqual(t, loops.PrintCall("a", nil, nil), loops.PrintCall("b", nil, nil))
}

func TestIdentityChoosesTheArgumentsThatCount(t *testing.T) {
	t.Parallel()
	assert.Equal(t, callHash(`{"to":1,"note":"a"}`, "to"), callHash(`{"note":"b","to":1}`, "to"))
	assert.NotEqual(t, callHash(`{"to":1,"note":"a"}`, "to"), callHash(`{"to":2,"note":"a"}`, "to"))
	assert.NotEqual(t, callHash(`{"request_id":1,"a":1}`, "request_id"), callHash(`{"request_id":2,"a":1}`, "request_id"))
	assert.NotEqual(t, callHash(`{"to":1}`, "misspelt"), callHash(`{"to":2}`, "misspelt"))
}

func TestVolatilePartsDoNotChangeAResultsPrint(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"pending", prose(1, 1000)} {
		poll := func(i int) schemas.ResultPrint {
			return loops.PrintResult(nil, fmt.Appendf(nil, `{"trace":%q,"at":"2026-01-01T10:00:0%dZ","note":"took %[2]d.5 ms","state":%q}`, uuid(i), i, text))
		}
		assert.Equal(t, poll(1), poll(2))
	}
}

func TestResultShapes(t *testing.T) {
	t.Parallel()
	for result, want := range map[string]schemas.ResultShape{
		`null`:                          schemas.ShapeBlank,
		`"{\"hits\": []}"`:              schemas.ShapeNone,
		`"Nothing matches Red Shoes."`:  schemas.ShapeNone,
		`"Looked for RED SHOES"`:        schemas.ShapeEcho,
		`{"ok":true,"error":null}`:      schemas.ShapeOK,
		`{"error":"","rows":3}`:         "",
		`"12 passed, 0 failed"`:         "",
		`"no"`:                          "",
		`"11 passed, 1 failed"`:         schemas.ShapeError,
		`{"error":{"code":7}}`:          schemas.ShapeError,
		`"line 3\nKeyError: 'user_id'"`: schemas.ShapeError,
	} {
		assert.Equal(t, want, loops.PrintResult([]byte(`{"q":"red shoes"}`), []byte(result)).Shape, result)
	}
}

// Prints are stored, and a run may be resumed by a later release.
func TestPrintsAreStable(t *testing.T) {
	t.Parallel()
	args := []byte(`{"query":"Red shoes","page":2}`)
	assert.Equal(t, schemas.CallPrint{Hash: "oau4Ru_4rbk", Spelling: "QQPI", Shape: schemas.ShapePhrase}, loops.PrintCall("search", args, nil))
	assert.Equal(t, schemas.ResultPrint{Hash: "1hdyjaoPUPw", Sample: "t3di0ZdS3Rqt"},
		loops.PrintResult(args, []byte(quote(strings.Repeat("one two three 4 ", 8)))))
}

func FuzzPrints(f *testing.F) {
	for _, seed := range []string{
		``, `"`, `"\`, `{"a":`, `{"q":"A  b","request_id":1}`, `"{\"id\":\"\\u4e2d\"}"`, "\xe4\xff 1:", `"error: 12:30:01 +"`,
		quote(prose(1, 300) + " failed"), strings.Repeat("[", 20_000), strings.Repeat(`{"a":`, 20_000),
	} {
		f.Add([]byte(seed), []byte(seed))
	}
	f.Fuzz(func(t *testing.T, args, result []byte) {
		given := string(args) + string(result)
		call, answer := loops.PrintCall("tool", args, []string{"a"}), loops.PrintResult(args, result)
		require.Equal(t, given, string(args)+string(result), "the input was changed")
		require.Equal(t, call, loops.PrintCall("tool", args, []string{"a"}))
		require.Equal(t, answer, loops.PrintResult(args, result))
		requireStorable(t, call, 60)
		requireStorable(t, answer, 150)
	})
}

func requireStorable[T comparable](t *testing.T, value T, limit int) {
	t.Helper()
	data, err := schemas.Marshal(value)
	require.NoError(t, err)
	require.Less(t, len(data), limit)
	var decoded T
	require.NoError(t, schemas.Unmarshal(data, &decoded))
	require.Equal(t, value, decoded)
}

func BenchmarkPrintCall(b *testing.B) {
	args := []byte(`{"query":"Weather in Paris tomorrow","limit":10,"request_id":"r-17"}`)
	for b.Loop() {
		loops.PrintCall("search", args, nil)
	}
}

func BenchmarkPrintResult(b *testing.B) {
	record := `{"id":"` + uuid(1) + `","at":"2026-01-01T10:00:00Z","total":12.5,"note":"` + prose(1, 8) + `"},`
	for _, c := range []struct{ name, result string }{
		{"ok", `"ok"`},
		{"text 1KiB", quote(prose(1, 146))},
		{"text 64KiB", quote(prose(1, 9400))},
		{"JSON in a string 64KiB", quote("[" + strings.Repeat(record, 420) + "0]")},
		{"digits 64KiB", "[" + strings.Repeat("1,", 32<<10) + "0]"},
		{"tiny strings 64KiB", "[" + strings.Repeat(`"a",`, 16<<10) + "0]"},
		{"without spaces 64KiB", quote(strings.Repeat("没有找到结果", 3640))},
		{"text 64MiB", quote(strings.Repeat(prose(1, 9400), 1020))},
		{"nesting 64MiB", strings.Repeat("[", 32<<20) + strings.Repeat("]", 32<<20)},
	} {
		b.Run(c.name, func(b *testing.B) {
			args, result := []byte(`{"query":"weather in Paris"}`), []byte(c.result)
			for b.Loop() {
				loops.PrintResult(args, result)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N)/max(1, float64(len(result))/1024), "µs/KiB")
		})
	}
}
