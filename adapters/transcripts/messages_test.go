package transcripts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var chat = []string{
	`{"role":"system","content":"Be brief."}`,
	`{"role":"user","content":[{"type":"text","text":"Refund café order 7"}]}`,
	`{"role":"assistant","content":null,"tool_calls":[` +
		`{"id":"a","function":{"name":"find","arguments":"{ \"n\": 7 }"}},` +
		`{"id":"b","custom":{"name":"sh","input":"ls -l"}}]}`,
	`{"role":"tool","tool_call_id":"b","content":"total 0"}`,
	`{"role":"tool","tool_call_id":"a","content":[{"type":"text","text":"paid"}]}`,
	`{"role":"assistant","content":"Done."}`,
}

var chatList = "[" + strings.Join(chat, ",") + "]"

const anthropicRequest = `{"model":"m","messages":[
 {"role":"user","content":"Look"},
 {"role":"assistant","content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"Looking"},
   {"type":"tool_use","id":"a","name":"read","input":{"path": "x"}}]},
 {"role":"user","content":[{"type":"text","text":"Try y"},
   {"type":"tool_result","tool_use_id":"a","is_error":true,"content":[{"type":"text","text":"gone"}]}]}
],"system":[{"type":"text","text":"Be brief."}]}`

func TestRunPerLineFillsFieldsAndLabels(t *testing.T) {
	run := readOne(t, "\n"+`{"id":"r/1","source":"s","task":"t","model":"m","success":false,"messages":`+chatList+`}`)
	assert.Equal(t, []string{
		"system: Be brief.", "user: Refund café order 7", "model m: ",
		`tool find {"n":7}: paid`, `tool sh "ls -l": total 0`, "model m: Done.",
	}, outline(run))
	run.Entries = nil
	assert.Equal(t, &Transcript{
		ID: "r/1", Source: "s", Model: "m", Goal: "Refund café order 7", Success: new(false), Place: "log:2",
		Labels: map[string]string{"source": "s", "task": "t", "model": "m", "success": "false"},
	}, run)
}

func TestAnthropicMessages(t *testing.T) {
	assert.Equal(t, []string{
		"system: Be brief.", "user: Look", "model m: Looking", `tool read {"path":"x"}: gone (failed)`, "user: Try y",
	}, outline(readOne(t, anthropicRequest)))
}

func TestListOfRunsUnderTraj(t *testing.T) {
	runs, errs := readAll(lines("[", `{"task_id":3,"reward":1.0,"traj":`+chatList+`},`,
		`{"traj":7},`, `{"task_id":3,"reward":0.0,"traj":`+chatList+`}`, "]"))
	assert.Equal(t, []string{`log:3: at "/traj": expected a list, found a number`}, errs)
	require.Len(t, runs, 2)
	assert.Equal(t, map[string]string{"source": "messages", "task": "3", "success": "true"}, runs[0].Labels)
	assert.Equal(t, new(false), runs[1].Success)
	assert.Equal(t, "log:4", runs[1].Place)
	assert.NotEqual(t, runs[0].ID, runs[1].ID)
}

func TestIDFromContent(t *testing.T) {
	id := readOne(t, chatList).ID
	assert.Equal(t, "messages/7be6f6c28d802a7a88d77f81", id, "a new id would import old logs again")
	assert.Equal(t, id, readOne(t, lines(chat...)).ID)
	for from, to := range map[string]string{
		"é":     `\u00e9`,
		chat[0]: `{"content":"Be brief.","role":"system"}`,
	} {
		assert.Equal(t, id, readOne(t, strings.Replace(chatList, from, to, 1)).ID)
	}
	assert.NotEqual(t, id, readOne(t, strings.Replace(chatList, "paid", "Paid", 1)).ID)
}

func TestPairing(t *testing.T) {
	calls := func(idsAndNames ...string) string {
		var all []string
		for _, c := range idsAndNames {
			id, name, _ := strings.Cut(c, ":")
			all = append(all, fmt.Sprintf(`{"id":%q,"function":{"name":%q}}`, id, name))
		}
		return `{"role":"assistant","tool_calls":[` + strings.Join(all, ",") + `]}`
	}
	answer := func(id, text string) string {
		return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":%q}`, id, text)
	}
	for name, c := range map[string]struct{ log, want string }{
		"id reused after a lost result": {
			lines(calls("1:f"), calls("1:g"), answer("1", "x")), "model: |tool f {}: (unanswered)|model: |tool g {}: x",
		},
		"id reused in one message": {
			lines(calls("1:f", "1:g"), answer("1", "x"), answer("1", "y")), "model: |tool f {}: x|tool g {}: y",
		},
		"late result": {
			lines(calls("1:f"), calls("2:g"), answer("2", ""), answer("1", "x")), "model: |tool f {}: x|model: |tool g {}: ",
		},
		"no ids": {
			lines(calls("1:f", "2:g"), answer("", "x"), answer("", "y")), "model: |tool f {}: x|tool g {}: y",
		},
		"by name": {
			lines(calls(":f", ":g"), `{"role":"Tool","name":"g","content":"x"}`), "model: |tool f {}: (unanswered)|tool g {}: x",
		},
		"function_call": {
			lines(`{"role":"assistant","function_call":{"name":"f","arguments":"[]"}}`, `{"role":"function","name":"f","content":{"a": 1}}`),
			`model: |tool f []: {"a":1}`,
		},
		"results without calls": {
			lines(answer("0", "w"), calls("1:f"), answer("1", "x"), answer("1", "y")), "system: w|model: |tool f {}: x|system: y",
		},
	} {
		assert.Equal(t, c.want, strings.Join(outline(readOne(t, c.log)), "|"), name)
	}
}

func TestArguments(t *testing.T) {
	deep := strings.Repeat("[", maxArgsDepth+1) + strings.Repeat("]", maxArgsDepth+1)
	wide := "[" + strings.Repeat("[],", maxArgsDepth) + "[]]"
	for given, want := range map[string]string{
		`"{\"n\": 12345678901234567890.10, \"e\": 1E400}"`: `{"n":12345678901234567890.10,"e":1E400}`,
		`{"b": -0.0, "b": 2}`:                              `{"b":-0.0,"b":2}`,
		`"{\"a\": "`:                                       `"{\"a\": "`,
		`"{} {}"`:                                          `"{} {}"`,
		`""`:                                               `""`,
		`null`:                                             `{}`,
		`"[\"\\ud800\"]"`:                                  "[\"\uFFFD\"]",
		"[\"\xff<\"]":                                      "[\"\uFFFD<\"]",
		"\"a\xff\\udc00\"":                                 "\"a\uFFFD\uFFFD\"",
		deep:                                               `"` + deep + `"`,
		wide:                                               wide,
	} {
		run := readOne(t, `{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":`+given+`}}]}`)
		assert.Equal(t, want, string(run.Entries[1].Args))
	}
}

func TestOddTextAndDuplicateKeys(t *testing.T) {
	run := readOne(t, `{"id":1,"id":2,"messages":`+chatList+`,"messages":[{"role":"user","content":"x","content":"a`+"\xc3"+` \ud83d"}]}`)
	assert.Equal(t, "2", run.ID)
	assert.Equal(t, []string{"user: a\uFFFD \uFFFD"}, outline(run))
}

func TestImagesDifferByContentWithoutBeingKept(t *testing.T) {
	image := func(data string) string {
		return readOne(t, `{"role":"user","content":[{"type":"image","source":{"data":"`+data+`"}}]}`).Goal
	}
	assert.Regexp(t, `^\[image [0-9a-f]{24}\]$`, image("AAAA"))
	assert.NotEqual(t, image("AAAA"), image("BBBB"))
}

func TestUsagePartsDoNotOverlap(t *testing.T) {
	for given, want := range map[string]string{
		`{"prompt_tokens":100,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":10}}`: "{30 60 10 5}",
		`{"input_tokens":100,"output_tokens":5.0,"input_tokens_details":{"cached_tokens":60}}`:                             "{40 60 0 5}",
		`{"input_tokens":100,"output_tokens":5,"cache_read_input_tokens":60,"cache_creation_input_tokens":10}`:             "{100 60 10 5}",
		`{"prompt_tokens":100,"cache_read_input_tokens":60,"prompt_tokens_details":{"cached_tokens":60}}`:                  "{40 60 0 0}",
		`{"prompt_tokens":10,"prompt_tokens_details":{"cached_tokens":11}}`:                                                "{0 11 0 0}",
		`{"input_tokens":2,"iterations":[{"input_tokens":50,"output_tokens":9},{"input_tokens":2}]}`:                       "{52 0 0 9}",
		`{"input_tokens":0,"output_tokens":null}`:                                                                          "",
	} {
		assert.Equal(t, []string{"model: " + want}, outline(readOne(t, `{"role":"assistant","usage":`+given+`}`)), given)
	}
}
