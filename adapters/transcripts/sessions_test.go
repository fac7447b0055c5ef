package transcripts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func second(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }

// claude makes a line whose uuid is its second. fields end in a comma.
func claude(at int, role, fields, message string) string {
	return fmt.Sprintf(`{"type":%q,"sessionId":"s","uuid":"u%d","timestamp":%q,%s"message":{"role":%[1]q,%[5]s}}`,
		role, at, second(at).Format(time.RFC3339), fields, message)
}

func claudeBlock(at, output int, block string) string {
	return claude(at, "assistant", "", fmt.Sprintf(
		`"id":"m1","model":"c","usage":{"input_tokens":3,"cache_read_input_tokens":40,"output_tokens":%d},"content":[%s]`, output, block))
}

var claudeSession = []string{
	`{"type":"from-a-later-release","message":7}`,
	claude(0, "user", `"isMeta":true,`, `"content":"Caveat"`),
	claude(1, "user", "", `"content":"<command-name>/model</command-name><command-args>c</command-args>"`),
	claude(2, "user", "", `"content":"<local-command-stdout>Set</local-command-stdout>"`),
	claude(3, "user", "", `"content":[{"type":"text","text":"<ide_opened_file>a"},{"type":"text","text":"Fix it"}]`),
	claudeBlock(5, 1, `{"type":"text","text":"On it"}`),
	claudeBlock(6, 1, `{"type":"tool_use","id":"a","name":"Read","input":{}}`),
	claudeBlock(6, 1, `{"type":"tool_use","id":"a","name":"Read","input":{}}`),
	`{"type":"system","message":"retrying"}`,
	claude(8, "user", "", `"content":[{"type":"tool_result","tool_use_id":"a","content":"no","is_error":true}]`),
	claudeBlock(9, 77, `{"type":"tool_use","id":"b","name":"Bash","input":{}}`),
	claude(10, "assistant", "", `"id":"x","model":"<synthetic>","content":"API Error"`),
}

func TestClaudeCodeJoinsAMessageAndCountsItOnce(t *testing.T) {
	run := readOne(t, lines(claudeSession...))
	assert.Equal(t, []string{
		"system: Caveat", "system: <command-name>/model</command-name><command-args>c</command-args>",
		"system: <local-command-stdout>Set</local-command-stdout>", "system: <ide_opened_file>a", "user: Fix it",
		"model c: On it{3 40 0 77}", "tool Read {}: no (failed)", "tool Bash {}: (unanswered)", "system: API Error",
	}, outline(run))
	assert.Equal(t, "claude-code/s", run.ID)
	assert.Equal(t, "Fix it", run.Goal)
	assert.Equal(t, noon, run.Start)
	model, tool := run.Entries[5], run.Entries[6]
	assert.Equal(t, []time.Time{second(3), second(6)}, []time.Time{model.At, tool.At})
	assert.Equal(t, []time.Duration{6 * time.Second, 2 * time.Second}, []time.Duration{model.Latency, tool.Latency})
}

func TestClaudeCodeCommandThatTheModelAnswersIsTheGoal(t *testing.T) {
	run := readOne(t, lines(
		claude(0, "user", "", `"content":"<command-message>fix</command-message><command-name>/fix</command-name><command-args>12</command-args>"`),
		claude(1, "user", `"isMeta":true,`, `"content":"The command's prompt"`),
		claudeBlock(2, 1, ""),
	))
	assert.Equal(t, "/fix 12", run.Goal)
}

func TestClaudeCodeSubAgentsAreRunsOfTheirOwn(t *testing.T) {
	runs, errs := readAll(lines(
		claude(0, "user", "", `"content":"main"`),
		claude(1, "user", `"isSidechain":true,"agentId":"7",`, `"content":"named"`),
		claude(2, "user", `"isSidechain":true,"parentUuid":null,`, `"content":"unnamed"`),
		claude(3, "assistant", `"isSidechain":true,"parentUuid":"u2",`, `"content":"hello"`),
	))
	require.Empty(t, errs)
	require.Equal(t, []string{"claude-code/s", "claude-code/s/agent-7", "claude-code/s/agent-u2"}, ids(runs))
	assert.Equal(t, []string{"user: unnamed", "model: hello"}, outline(runs[2]))
}

func TestClaudeCodeResumedSessionHasItsOwnID(t *testing.T) {
	later := strings.Replace(claude(1, "user", "", `"content":"more"`), `"s"`, `"s2"`, 1)
	assert.Equal(t, "claude-code/s2", readOne(t, lines(claude(0, "user", "", `"content":"go"`), later)).ID)
}

func codex(at int, kind, payload string) string {
	return fmt.Sprintf(`{"timestamp":%q,"type":%q,"payload":{%s}}`, second(at).Format(time.RFC3339), kind, payload)
}

// codexUsage reports the nth call; each uses 100 tokens of input, 60 of them cached, and 5 of output.
func codexUsage(at, n int) string {
	const form = `{"input_tokens":%d,"cached_input_tokens":%d,"output_tokens":%d}`
	return codex(at, "event_msg", fmt.Sprintf(
		`"type":"token_count","info":{"total_token_usage":`+form+`,"last_token_usage":`+form+`}`, 100*n, 60*n, 5*n, 100, 60, 5))
}

var (
	codexTurn  = codex(1, "turn_context", `"model":"g"`)
	codexStart = lines(
		codex(0, "session_meta", `"id":"s"`),
		codex(0, "response_item", `"type":"message","role":"user","content":[{"type":"input_text","text":"<environment_context>"}]`),
		codex(1, "response_item", `"type":"message","role":"user","content":[{"type":"input_text","text":"Build"}]`),
		codex(1, "event_msg", `"type":"user_message","message":"Build"`),
		codexTurn,
		codex(1, "event_msg", `"type":"token_count","info":null`),
	)
	codexShell   = codex(9, "response_item", `"type":"function_call","call_id":"a","name":"shell","arguments":"{}"`)
	codexFailure = codex(9, "response_item", `"type":"function_call_output","call_id":"a","output":"Exit code: 2"`)
	codexPatch   = codex(9, "response_item", `"type":"custom_tool_call","call_id":"b","name":"patch","input":"+x"`)
	codexPatched = codex(9, "response_item", `"type":"custom_tool_call_output","call_id":"b","output":"ok"`)
	codexDone    = codex(12, "response_item", `"type":"message","role":"assistant","content":[{"type":"output_text","text":"Built"}]`)
	codexRollout = codexStart + lines(codexUsage(9, 1), codexShell, codexFailure, codexPatch, codexPatched,
		codexTurn, codexUsage(10, 1), codexUsage(12, 2), codexDone)
)

func TestCodexCountsEachCallOnceWhereverItsUsageStands(t *testing.T) {
	for name, log := range map[string]string{
		"before the items": codexRollout,
		"before the results": codexStart + lines(codexShell, codexPatch, codexUsage(9, 1), codexFailure, codexPatched,
			codexUsage(10, 1), codexDone, codexUsage(12, 2), codexUsage(12, 2)),
		"after the results": codexStart + lines(codexShell, codexPatch, codexFailure, codexPatched, codexUsage(9, 1),
			codexDone, codexUsage(12, 2)),
		"as totals only": strings.ReplaceAll(codexRollout, "last_token_usage", "other"),
	} {
		run := readOne(t, log)
		assert.Equal(t, "codex/s", run.ID)
		assert.Equal(t, []string{
			"system: <environment_context>", "user: Build", "model g: {40 60 0 5}",
			"tool shell {}: Exit code: 2 (failed)", `tool patch "+x": ok`, "model g: Built{40 60 0 5}",
		}, outline(run), name)
	}
}

func TestCodexCommandTimeIsNotModelTime(t *testing.T) {
	run := readOne(t, codexStart+lines(codexUsage(9, 1), codexShell, codex(9, "response_item",
		`"type":"function_call_output","call_id":"a","output":"{\"metadata\":{\"exit_code\":1,\"duration_seconds\":6}}"`)))
	model, tool := run.Entries[2], run.Entries[3]
	assert.Equal(t, []time.Duration{2 * time.Second, 6 * time.Second}, []time.Duration{model.Latency, tool.Latency})
	assert.Equal(t, second(3), tool.At)
	assert.True(t, tool.Failed)
}

func TestCodexFailureIsReadOnlyFromItsHeader(t *testing.T) {
	for output, want := range map[string]bool{
		"Chunk ID: 1\nWall time: 1 seconds\nProcess exited with code 1\nOutput:\n": true,
		"Exit code: 0\nWall time: 1 seconds\nOutput:\nExit code: 1":                false,
		`{"output":"Exit code: 1","metadata":{"exit_code":0}}`:                     false,
	} {
		failed, _ := codexOutcome(output)
		assert.Equal(t, want, failed, output)
	}
}
