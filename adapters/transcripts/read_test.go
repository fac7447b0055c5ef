package transcripts

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func runLine(id string) string { return `{"id":"` + id + `","messages":` + chatList + `}` }

func indent(t testing.TB, value string) string {
	var b bytes.Buffer
	require.NoError(t, json.Indent(&b, []byte(value), "", "  "))
	return b.String() + "\n"
}

func samples(t testing.TB) map[string]string {
	return map[string]string{
		"runs":        lines(runLine("a"), runLine("b")),
		"pretty runs": indent(t, runLine("a")) + indent(t, runLine("b")),
		"list":        chatList,
		"pretty list": indent(t, chatList),
		"messages":    lines(chat...),
		"request":     anthropicRequest,
		"claude":      lines(claudeSession...),
		"claude list": "[" + strings.Join(claudeSession[1:], ",\n") + "]",
		"codex":       codexRollout,
	}
}

func TestHowAFileWasSavedChangesNothing(t *testing.T) {
	placeless := func(t *testing.T, name string, r io.Reader) []*Transcript {
		runs, errs := collect(Read(name, r))
		require.Empty(t, errs, name)
		require.NotEmpty(t, runs, name)
		for _, run := range runs {
			run.Place = ""
		}
		return runs
	}
	for name, log := range samples(t) {
		t.Run(name, func(t *testing.T) {
			want := placeless(t, name, strings.NewReader(log))
			utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(log)
			require.NoError(t, err)
			for how, saved := range map[string]string{
				"CRLF":          strings.ReplaceAll(log, "\n", "\r\n"),
				"CR":            strings.ReplaceAll(log, "\n", "\r"),
				"empty lines":   "\n \n" + strings.ReplaceAll(log, "\n", "\n\t\n\n"),
				"no last break": strings.TrimSpace(log),
				"mark":          "\uFEFF" + log,
				"UTF-16":        utf16,
				"gzip in parts": gzipped(t, "\uFEFF"+log[:9]) + gzipped(t, log[9:]),
			} {
				assert.Equal(t, want, placeless(t, how, iotest.OneByteReader(strings.NewReader(saved))), how)
				text, err := Text(strings.NewReader(saved))
				require.NoError(t, err)
				assert.Equal(t, want, placeless(t, how, text), how+", after Text")
			}
		})
	}
}

func TestABrokenRunSpoilsNoOther(t *testing.T) {
	for broken, cause := range map[string]string{
		`{"id":"x","messages":[`:                   "broken JSON: it is cut short",
		`{"id":"x","mess`:                          "broken JSON: it is cut short",
		`Saved on Monday`:                          "broken JSON: invalid character 'S'",
		runLine("x") + "}":                         "broken JSON: invalid character '}'",
		`{"id":"x"}`:                               `no "messages"`,
		`{"messages":"hi"}`:                        `at "/messages": expected a list, found a string`,
		`{"messages":[7]}`:                         `at "/messages/0": expected an object, found a number`,
		`{"messages":[{"role":"bot\u001b"}]}`:      `at "/messages/0": the role "bot\x1b" is not`,
		`{"messages":[{"content":"hi"}]}`:          `the message has no "role"`,
		`{"messages":[{"role":"user","parts":1}]}`: `has no "content"`,
		`{"messages":[],"success":"maybe"}`:        `at "/success": expected true or false, found "maybe"`,

		`{"messages":[{"role":"assistant","tool_calls":[{"name":"f"}]}]}`:      `tool call 1 has no "function"`,
		`{"messages":[{"role":"assistant","content":[{"type":"tool-call"}]}]}`: "a tool call is in neither",
		`{"messages":[{"role":"assistant","usage":{"input_tokens":-1}}]}`:      `"-1" is not a count of tokens`,

		`{"messages":[],"x":` + strings.Repeat("[", 20_000): "exceeded max depth",
		`{"messages":[{"role":"user","content":` + strings.Repeat(`{"type":"tool_result","content":`, 20) +
			"1" + strings.Repeat("}", 21) + "]}": "nested more than 16 deep",
	} {
		runs, errs := readAll(strings.ReplaceAll(lines(broken, runLine("a"), "", broken, runLine("b")), "\n", "\r\n"))
		assert.Equal(t, []string{"a", "b"}, ids(runs), cause)
		require.Len(t, errs, 2, cause)
		for i, place := range []string{"log:1: ", "log:4: "} {
			assert.True(t, strings.HasPrefix(errs[i], place), errs[i])
			assert.Contains(t, errs[i], cause)
		}
	}
}

func TestABrokenLineGivesNoHalfRun(t *testing.T) {
	for _, name := range []string{"messages", "claude", "codex", "pretty list"} {
		whole := strings.Split(strings.TrimSpace(samples(t)[name]), "\n")
		for i, line := range whole {
			whole[i] = "{x"
			runs, errs := readAll(lines(whole...))
			whole[i] = line
			assert.Empty(t, runs, "%s:%d", name, i+1)
			require.Len(t, errs, 1, "%s:%d", name, i+1)
			assert.Regexp(t, "^log:"+strconv.Itoa(i+1)+": .*broken JSON", errs[0], name)
		}
	}
}

func TestErrorInAPrettyFileNamesItsLine(t *testing.T) {
	_, errs := readAll(lines("", "[", "", chat[0]+",", `{"role":`, "5}", "]"))
	assert.Equal(t, []string{`log:6: at "/1/role": expected a string, found a number`}, errs)
}

func TestOneIDForTwoRunsIsAnError(t *testing.T) {
	runs, errs := readAll(lines(runLine("a"), runLine("a"), strings.Replace(runLine("a"), "paid", "due", 1)))
	assert.Len(t, runs, 2)
	assert.Equal(t, []string{`log:3: the id "a" belongs to a different run, on line 1`}, errs)
}

func TestWhatIsNoLogGivesOneError(t *testing.T) {
	for log, notLog := range map[string]bool{
		"": true, "\uFEFF\r\n": true, gzipped(t, ""): true, "[]": true, "7": true, "\x89PNG\r\n\x00": true,
		strings.Repeat("a,b\n", 500):        true,
		strings.Repeat(`{"a":1}`+"\n", 500): true,
		"{\n  \"name\": \"app\"\n}":         true,
		`{"type":"summary"}`:                true,
		runLine("a")[:50]:                   false, // a damaged log must not be skipped as some other file
		indent(t, chatList)[:50]:            false,
	} {
		var errs []error
		for run, err := range Read("log", strings.NewReader(log)) {
			assert.Nil(t, run)
			errs = append(errs, err)
		}
		require.Len(t, errs, 1, "%.20q", log)
		assert.Equal(t, notLog, errors.Is(errs[0], ErrNotLog), errs[0])
	}
}

func TestGzipCutAnywhereIsReported(t *testing.T) {
	for log, whole := range map[string]int{lines(runLine("a"), runLine("b")): 2, codexRollout: 0, anthropicRequest: 0} {
		zipped := gzipped(t, log)
		for size := 2; size < len(zipped); size += 3 {
			runs, errs := readAll(zipped[:size])
			assert.LessOrEqual(t, len(runs), whole)
			require.Len(t, errs, 1)
			assert.Contains(t, errs[0], "the gzip data is cut short")
		}
	}
}

// endless repeats its text for ever, so only a limit can end a read of it.
type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e))), nil
}

func TestReadingStopsAtTheSizeLimit(t *testing.T) {
	for what, r := range map[string]io.Reader{
		"line":                endless(" "),
		"pretty-printed file": io.MultiReader(strings.NewReader("[\n"), endless(chat[0]+",\n")),
		"run":                 endless(chat[0] + "\n"),
	} {
		runs, errs := collect(read("log", r, 1<<20))
		assert.Empty(t, runs)
		require.Len(t, errs, 1)
		assert.Contains(t, errs[0], "the "+what+" is over the limit of 1 MiB")
	}
}

func TestListsAreBounded(t *testing.T) {
	err := each(newDecoder([]byte("[1]")), func() error { return nil }) // never consumes the element
	assert.ErrorIs(t, err, errTooLong)
}

func TestReadStreamsAndStopsWhenAsked(t *testing.T) {
	n := 0
	for _, err := range read("log", endless(runLine("a")+"\n"), 1<<10) {
		require.NoError(t, err)
		if n++; n == 10 {
			break
		}
	}
	assert.Equal(t, 10, n)
}

func TestFiles(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"l/b.JSON", "l/a/x.jsonl.gz", "l/README.md", "l/._b.json", "l/agent-1.meta.json", "none/run.log"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(in(name)), 0o700))
		require.NoError(t, os.WriteFile(in(name), nil, 0o600))
	}
	require.NoError(t, os.Symlink(in("l/a"), in("link")))

	files, err := Files([]string{in("none/run.log"), in("l"), in("l/b.JSON"), in("link")})
	require.NoError(t, err)
	assert.Equal(t, []string{in("l/a/x.jsonl.gz"), in("l/b.JSON"), in("link/x.jsonl.gz"), in("none/run.log")}, files)

	_, err = Files([]string{in("none")})
	require.ErrorContains(t, err, "none: the folder has no .json")
	_, err = Files([]string{in("missing")})
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func FuzzRead(f *testing.F) {
	for _, log := range samples(f) {
		f.Add(log)
	}
	f.Fuzz(func(t *testing.T, log string) {
		runs, errs := collect(read("log", strings.NewReader(log), 1<<20))
		require.Positive(t, len(runs)+len(errs), "silence")
		for _, err := range errs {
			require.Regexp(t, `^log:\d+: [^\x00-\x1f]+$`, err)
		}
		for _, run := range runs {
			require.NotEmpty(t, run.ID)
			last := System
			for _, e := range run.Entries {
				require.True(t, utf8.ValidString(run.ID+" "+e.Text+" "+e.Name+" "+string(e.Args)))
				require.Equal(t, e.Kind == Tool, json.Valid(e.Args))
				require.False(t, e.Kind == Tool && last != Model && last != Tool, "a call without a model call")
				require.GreaterOrEqual(t, e.Latency, time.Duration(0))
				last = e.Kind
			}
		}
	})
}
