package loops_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

// forEach runs each script as a subtest under each effect, with an agent of its own.
func forEach(t *testing.T, scripts map[string]script, effects []schemas.Effect, test func(*testing.T, *agent, script)) {
	t.Helper()
	for name, next := range scripts {
		for _, effect := range effects {
			t.Run(name+"/"+string(effect), func(t *testing.T) { test(t, &agent{effect: effect}, next) })
		}
	}
}

func assertHalted(t *testing.T, a *agent, reason schemas.Reason, nudgedBy int) {
	t.Helper()
	require.Equal(t, reason, a.halt.Reason, a.halt.Message)
	assert.Positive(t, a.nudgedAt)
	assert.LessOrEqual(t, a.nudgedAt, nudgedBy)
	assert.Less(t, a.nudgedAt, a.haltAt)
	assert.Contains(t, a.halt.Evidence, a.haltAt)
}

func withArgs(args ...string) script {
	return func(i int) step { return step{name: "search", args: args[i%len(args)], result: "Cloudy."} }
}

func receipt(text func(i int, now time.Time) string) script {
	return func(i int) step {
		now := time.Date(2026, 3, 1, 9, 59, 0, 0, time.UTC).Add(time.Duration(i) * 1234567891 * 17)
		return step{name: "send", args: `{"to":"ada@example.com","body":"Hello"}`, result: text(i, now)}
	}
}

func TestOneCallRepeatedIsNudgedByTheThirdAndHaltedByTheSixth(t *testing.T) {
	t.Parallel()
	forEach(t, map[string]script{
		"L1 object":       stuck,
		"L1 string":       withArgs(`"weather"`),
		"L1 number":       withArgs(`7`),
		"L1 list":         withArgs(`[1,"a"]`),
		"L1 no arguments": withArgs(``),
		"L1 not JSON":     withArgs(`{weather`),
		"L1 no answer":    always(step{name: "search", args: `{}`}),
		"L1 long answer":  always(step{name: "search", args: `{}`, result: prose(1, 5000)}),
		"L3 key order":    withArgs(`{"a":1,"b":{"c":2,"d":3}}`, `{"b":{"d":3,"c":2},"a":1}`, `{ "a": 1, "b": {"d": 3, "c": 2} }`),
		"L3 spacing":      withArgs(`{"q":"a b"}`, `{"q":" a  b"}`, `{"q":"a\tb "}`),
		"L3 case":         withArgs(`{"query":"Go 1.26 iOS"}`, `{"query":"go 1.26 ios"}`, `{"query":"GO 1.26 IOS"}`),
		"L3 bare case":    withArgs(`"Paris"`, `"paris"`, `"PARIS"`),
		"L3 request id":   numbered("search", `{"q":"weather","request_id":"r-#"}`, `{"requestId":"r-#","sky":"cloudy"}`),
		"L5 uuid": receipt(func(i int, now time.Time) string {
			return fmt.Sprintf(`{"status":"sent","id":%q,"at":%q}`, uuid(i), now.Format(time.RFC3339Nano))
		}),
		"L5 counter": receipt(func(i int, now time.Time) string { return fmt.Sprintf(`{"message_id":%d,"ts":%d}`, i, now.Unix()) }),
		"L5 label":   receipt(func(i int, now time.Time) string { return fmt.Sprintf("Sent msg_%d at %s", i, now) }),
		"L5 number":  receipt(func(i int, now time.Time) string { return fmt.Sprintf("Queued as %d, %d", i, now.UnixMilli()) }),
		"L5 several ids": receipt(func(i int, now time.Time) string {
			return fmt.Sprintf("id: m-%d\nthreadId: t-%[1]d\nuser_id: 7\ntrace: %s\ndate: %s", i, uuid(i), now.Format(time.RFC1123))
		}),
	}, schemas.Effects, func(t *testing.T, a *agent, next script) {
		assertHalted(t, a.play(6, next), schemas.RepetitionDetected, 3)
	})
}

func TestL2CyclesAreHalted(t *testing.T) {
	t.Parallel()
	cycles := map[string]script{}
	for length := 2; length <= 5; length++ {
		for _, words := range []int{0, 3, 200} {
			cycles[fmt.Sprintf("%d calls of %d words", length, words)] = func(i int) step {
				return step{name: "tool", args: fmt.Sprintf(`{"n":%d}`, i%length), result: prose(i%length, words)}
			}
		}
	}
	cycles["edits that undo each other"] = inTurn(
		always(step{name: "edit", args: `{"limit":1}`, result: "ok"}), always(step{name: "test", result: "FAILED test_a"}),
		always(step{name: "edit", args: `{"limit":2}`, result: "ok"}), always(step{name: "test", result: "FAILED test_b"}))
	forEach(t, cycles, schemas.Effects, func(t *testing.T, a *agent, next script) {
		assertHalted(t, a.play(15, next), schemas.RepetitionDetected, 11)
	})
}

func TestCycleTooLongForRepetitionIsHaltedByProgress(t *testing.T) {
	t.Parallel()
	a := new(agent).play(200, func(i int) step {
		return step{name: "read", args: fmt.Sprint(i % 30), result: prose(i%30, 100)}
	})
	assertHalted(t, a, schemas.NoProgress, 70)
}

// reworded asks a new question each time. A $ in the arguments and the result stands for it.
func reworded(args, result string) script {
	return func(i int) step {
		fill := strings.NewReplacer("$", "refund policy "+prose(i, 1+i%3), "#", fmt.Sprint(i*7))
		return step{name: "search", args: fill.Replace(args), result: fill.Replace(result)}
	}
}

func TestL4RewordedSearchesThatFindNothing(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, a *agent, next script) { assertHalted(t, a.play(20, next), schemas.NoProgress, 8) }
	hits := []string{prose(1, 60), prose(2, 60), prose(3, 60)}
	forEach(t, map[string]script{
		"empty text":        reworded(`{"query":"$"}`, ""),
		"null":              reworded(`{"q":"$","limit":5}`, "null"),
		"empty list":        reworded(`"$"`, "[]"),
		"timed empty list":  reworded(`{"query":"$"}`, `{"ok":true,"hits":[],"took":#,"query":"$"}`),
		"denial":            reworded(`{"input":"$"}`, "No results found for '$'."),
		"bare echo":         reworded(`{"topic":"$"}`, "$"),
		"framed echo":       reworded(`{"query":"$"}`, "You searched for: $"),
		"numbered":          numbered("search", `{"query":"attempt #"}`, "Results for attempt #:"),
		"without spaces":    numbered("search", `{"query":"退款政策第#版"}`, "没有找到“退款政策第#版”的结果"),
		"long empty notice": reworded(`{"query":"$"}`, "You searched for $. "+prose(9, 80)),
		"same hits, shuffled": func(i int) step {
			return step{name: "search", args: `{"q":"` + prose(i, 3) + `"}`, result: hits[i%3] + "\n" + hits[(i+1)%3] + "\n" + hits[(i+2)%3]}
		},
	}, []schemas.Effect{schemas.Read, schemas.Write}, check)
	forEach(t, map[string]script{
		"bare string, empty text":  reworded(`"$"`, ""),
		"bare string, framed echo": reworded(`"$"`, "You searched for: $"),
	}, []schemas.Effect{schemas.Read}, check)
}

func TestL6FailedCallMustChange(t *testing.T) {
	t.Parallel()
	failing := step{name: "fetch", args: `{"url":"a"}`, result: "forbidden", failed: true}
	transient, poll := failing, failing
	transient.transient, poll.poll = true, true
	readme := func(name string) step { return step{name: "cat", args: quote(name), result: "missing", failed: true} }
	for name, c := range map[string]struct {
		steps                   []step
		nudged, refused, halted int
	}{
		"nudged, refused, halted":     {[]step{failing, failing, failing, failing, failing}, 2, 3, 5},
		"transient errors":            {[]step{transient, transient, transient, transient, transient, failing}, 0, 0, 0},
		"polls":                       {[]step{poll, poll, poll, poll, poll, poll}, 0, 0, 0},
		"a fix in between":            {[]step{failing, {name: "login", result: "ok"}, failing}, 0, 0, 0},
		"letter case may be the fix":  {[]step{readme("makefile"), readme("makefile"), readme("Makefile")}, 2, 0, 0},
		"a fix after two is admitted": {[]step{failing, failing, {name: "login", result: "ok"}, failing}, 2, 0, 0},
	} {
		a := new(agent).play(len(c.steps), func(i int) step { return c.steps[i] })
		assert.Equal(t, []int{c.nudged, c.refused, c.halted}, []int{a.nudgedAt, a.refusedAt, a.haltAt}, name)
	}
}

func testRun(changing func(i int) string) script {
	return func(i int) step {
		return step{name: "sh", args: `{"command":"make test"}`, result: prose(1, 150) + "\n" + changing(i) + "\n3 failed in 0.4s"}
	}
}

func TestHonestWorkIsNeitherHaltedNorNudged(t *testing.T) {
	t.Parallel()
	edit := numbered("edit", `{"path":"a.go","text":"limit := #"}`, "ok")
	pending := always(step{name: "status", args: `{"job":1}`, result: "pending", poll: true})
	writes := map[string]script{
		"L9":                       inTurn(edit, testRun(func(i int) string { return fmt.Sprintf("FAILED test_%d", i) })),
		"L9 short failures":        inTurn(edit, numbered("test", `{}`, "FAILED: got #, want 0")),
		"edits that keep passing":  inTurn(edit, always(step{name: "test", result: prose(1, 100)})),
		"writes, each one flushed": inTurn(edit, always(step{name: "flush", result: "ok"})),
		"look up, then create":     inTurn(reworded(`{"query":"$"}`, "[]"), reworded(`{"name":"$"}`, "ok")),
	}
	check := func(t *testing.T, a *agent, next script) {
		a.play(200, next)
		assert.Zero(t, a.haltAt, a.halt.Message)
		assert.Zero(t, a.nudgedAt, a.nudge.Message)
	}
	writing := []schemas.Effect{schemas.Write, schemas.Idempotent, schemas.Irreversible}
	forEach(t, writes, writing, check)
	forEach(t, map[string]script{
		"notes that answer nothing": reworded(`{"text":"$"}`, ""),
		"notes that are echoed":     reworded(`{"text":"$"}`, "Added: $"),
		"notes without errors":      reworded(`{"text":"$"}`, `{"ok":true,"errors":[]}`),
	}, writing, check)
	forEach(t, map[string]script{
		"L7 and L8 polls":        pending,
		"L7 with a sleep tool":   inTurn(pending, always(step{name: "sleep", args: "300", result: "ok"})),
		"L10":                    edit,
		"L10 long answer":        numbered("put", `{"n":#}`, prose(1, 100)),
		"L10 by uuid":            func(i int) step { return step{name: "delete", args: quote(uuid(i)), result: "ok"} },
		"L10 by request id":      numbered("approve", `{"request_id":#}`, "ok"),
		"L10 statements":         numbered("sql", `{"query":"INSERT INTO t VALUES (#, 'a')"}`, "[]"),
		"L10 bare statements":    numbered("sql", `{"query":"DELETE FROM t WHERE id IN (#)"}`, "[]"),
		"nothing, for many ids":  numbered("alerts", `{"host":"web-#"}`, "[]"),
		"similar records":        numbered("get", `{"id":#}`, `{"id":#,"text":"`+prose(1, 100)+`"}`),
		"paging by number":       numbered("list", `{"query":"open orders","page":#}`, prose(1, 100)+" order # of 200"),
		"paging without cursor":  numbered("next", `{}`, prose(1, 300)+" row #"),
		"pages of ids":           numbered("next", `{}`, `[{"id":#1},{"id":#2}]`),
		"a counter":              numbered("increment", `{}`, "#"),
		"a job that advances":    numbered("status", `{}`, `{"done":#,"at":"2026-01-01T10:00:00Z"}`),
		"a board of punctuation": func(i int) step { return step{name: "right", result: strings.Repeat(".", i) + "@"} },
		"a queue":                inTurn(func(i int) step { return step{name: "pop", result: prose(i, 9)} }, always(step{name: "ack", result: "ok"})),
		"tiny numbers": func(i int) step {
			return step{name: "stock", args: fmt.Sprint(i), result: fmt.Sprint(random(i).IntN(3))}
		},
		"random results": func(i int) step {
			return step{name: "search", args: `{"query":"` + prose(i, 3) + `"}`, result: prose(-i, 1+i)}
		},
		"text without spaces": func(i int) step {
			text := []rune(prose(i, 9))
			for j := range text {
				text[j] += '一'
			}
			return step{name: "next", result: string(text)}
		},
		"ids that differ in case": func(i int) step {
			id := []byte("abcdefghij")
			for bit := range id {
				id[bit] -= byte(i>>bit&1) * ('a' - 'A')
			}
			return step{name: "delete", args: `{"id":"` + string(id) + `"}`, result: "ok"}
		},
	}, schemas.Effects, check)
}

func TestDoubtfulWorkIsNotHalted(t *testing.T) {
	t.Parallel()
	forEach(t, map[string]script{
		"L9 with edits that show the file": inTurn(
			numbered("edit", `{"line":#}`, prose(2, 200)+" limit := #"),
			testRun(func(i int) string { return fmt.Sprintf("FAILED test_%d", i) })),
		"L9 failures that return": inTurn(
			numbered("edit", `{"line":#}`, "ok"), testRun(func(i int) string { return fmt.Sprintf("FAILED test_%d", i%2) })),
		"a key press and a screen that hardly changes": inTurn(
			always(step{name: "press", args: `"down"`, result: "ok"}), numbered("look", `{}`, prose(1, 300)+" row #")),
		"forty files, read twice": func(i int) step {
			return step{name: "read", args: fmt.Sprint(i % 40), result: prose(i%40, 100)}
		},
	}, []schemas.Effect{schemas.Write, schemas.Idempotent}, func(t *testing.T, a *agent, next script) {
		assert.Zero(t, a.play(80, next).haltAt, a.halt.Message)
	})
}
