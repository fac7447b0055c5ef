package check

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sample is a small round: the commits of one tree, those of its ledger, and the record.
type sample struct {
	tree, ledger []string // an event each, and after a newline its payload
	record       []Entry
	withheld     int // the number of a commit of the tree that the server does not give
}

func intent(run, step, op, effect string, attempt int) string {
	return fmt.Sprintf(`{"type":"step_intent","run":%q,"step":%q,"effect":%q,"attempt":%d,"hold":{"cost_usd":0.00000001},"args":{"line":1}}`+"\n"+`{"Op":%q}`,
		run, step, effect, attempt, op)
}

func result(run, step, value string, attempt int) string {
	return fmt.Sprintf(`{"type":"step_result","run":%q,"step":%q,"attempt":%d,"usage":{"cost_usd":0.000000006},"result":{"line":1}}`+"\n%q", run, step, attempt, value)
}

func called(run, op, effect string, pid int) Entry {
	return Entry{What: Called, Run: run, Op: op, Effect: effect, PID: pid, Key: "key", Cost: 6}
}

// Places in sound's tree and record.
const (
	atApproval, atRefundResult, atSecondPut, atHalt, atRootEnd = 3, 5, 11, 13, 15
	atCeiling, atLimit, atRefundReturned, atPutAgain           = 0, 1, 5, 7
)

// sound has an approved refund, and a child whose worker dies in an idempotent step. Then it is cancelled.
func sound() sample {
	return sample{
		tree: []string{
			`{"type":"run_started"}`,
			`{"type":"run_claimed","worker":"my-host-11-a-c_ef"}`,
			`{"type":"approval_requested","step":"1","ask":1,"args":{"line":1}}` + "\n" + `{"Op":"refund"}`,
			`{"type":"approval_decided","step":"1","ask":1,"approved":true}`,
			intent("", "1", "refund", "irreversible", 0),
			result("", "1", "paid", 0),
			`{"type":"run_started","run":"c"}`,
			`{"type":"run_claimed","run":"c","worker":"my-host-22-abcdef"}`,
			intent("c", "1", "put", "idempotent", 0),
			`{"type":"run_released","run":"c"}`,
			`{"type":"run_claimed","run":"c","worker":"my-host-33-abcdef"}`,
			intent("c", "1", "put", "idempotent", 1),
			result("c", "1", "stored", 1),
			`{"type":"run_halted","reason":"cancelled"}`,
			`{"type":"run_finished","run":"c","reason":"cancelled"}`,
			`{"type":"run_finished","reason":"cancelled"}`,
		},
		ledger: []string{`{"type":"lease_granted","lease":"l"}`, `{"type":"lease_settled","lease":"l"}`},
		record: []Entry{
			{What: Ceiling, Cost: 18},
			{What: Limited, Steps: 2, Cost: 26},
			{What: Submitted},
			{What: Approved, Op: "refund"},
			called("", "refund", "irreversible", 11),
			{What: Returned, Op: "refund", Value: "paid"},
			called("c", "put", "idempotent", 22),
			called("c", "put", "idempotent", 33),
			{What: Returned, Op: "put", Value: "stored"},
			{What: Cancelled},
		},
	}
}

func (s sample) check() Report {
	var messages []Message
	for subject, events := range map[string][]string{"reins.tree.3.acme.t": s.tree, "reins.ledger.acme": s.ledger} {
		for i, text := range events {
			if i+1 != s.withheld {
				messages = append(messages, Message{Subject: subject, Data: fmt.Appendf(nil, `{"n":%d,"events":1}`+"\n%s", i+1, text)})
			}
		}
	}
	for i := range s.record {
		s.record[i].Tenant, s.record[i].At = "acme", time.Unix(int64(i), 0)
		if s.record[i].Tree == "" {
			s.record[i].Tree = "t"
		}
	}
	return Check(messages, s.record)
}

func (s *sample) drop(i int)                     { s.tree = slices.Delete(s.tree, i, i+1) }
func (s *sample) insert(i int, events ...string) { s.tree = slices.Insert(s.tree, i, events...) }

func (s *sample) replace(old, with string) {
	for i := range s.tree {
		s.tree[i] = strings.ReplaceAll(s.tree[i], old, with)
	}
}

func TestASoundRoundPasses(t *testing.T) {
	report := sound().check()
	assert.Empty(t, report.Violations)
	assert.Equal(t, []int{2, 2, 3, 5}, []int{report.Runs, report.Steps, report.Calls, report.Acknowledgements})
}

func TestEachCheckCanFail(t *testing.T) {
	for _, c := range []struct {
		name  string
		rule  Rule
		says  string
		spoil func(*sample)
	}{
		{"a commit is skipped", Lost, "commit 11 where commit 10", func(s *sample) { s.withheld = 10 }},
		{"a commit is garbled", Lost, "does not parse", func(s *sample) { s.tree = append(s.tree, `{"type":`) }},
		{"a submission is gone", Lost, "submitted", func(s *sample) { s.record = append(s.record, Entry{What: Submitted, Tree: "other"}) }},
		{"a result is gone", Lost, "returned refund", func(s *sample) { s.drop(atRefundResult) }},
		{"a result has changed", Lost, "returned refund", func(s *sample) { s.record[atRefundReturned].Value = "declined" }},
		{"a replay sees another result", Lost, "and later", func(s *sample) {
			s.insert(atHalt, result("c", "1", "late", 0))
			s.record = append(s.record, Entry{What: Returned, Op: "put", Value: "late"})
		}},
		{"a cancel is gone", Lost, "cancelled", func(s *sample) { s.drop(atHalt) }},
		{"a denial is stored as an approval", Lost, "denied", func(s *sample) { s.record = append(s.record, Entry{What: Denied, Op: "refund"}) }},

		{"a write is done twice", Repeated, "again by 33", func(s *sample) {
			s.replace("idempotent", "write")
			s.insert(atSecondPut, `{"type":"step_resolved","run":"c","step":"1","done":false}`)
			s.record[atPutAgain].Effect = "write"
		}},
		{"a write in doubt is admitted again", Repeated, "outcome was unknown", func(s *sample) { s.replace("idempotent", "write") }},
		{"a finished step is admitted again", Repeated, "had finished", func(s *sample) { s.insert(atSecondPut, result("c", "1", "first", 0)) }},
		{"an idempotency key changes", Repeated, "another idempotency key", func(s *sample) { s.record[atPutAgain].Key = "new" }},

		{"a child passes the root's steps", Overrun, "2 of its 1 steps", func(s *sample) { s.record[atLimit].Steps = 1 }},
		{"holds pass the budget", Overrun, "held up to 26", func(s *sample) { s.record[atLimit].Cost = 25 }},
		{"real spend passes the budget", Overrun, "spent 27", func(s *sample) { s.record[atPutAgain].Cost, s.record[atCeiling].Cost = 15, 99 }},
		{"a child passes its cap", Overrun, `"c"`, func(s *sample) { s.record = append(s.record, Entry{What: Limited, Run: "c", Cost: 11}) }},
		{"a ceiling is raised too late", Overrun, "tenant acme", func(s *sample) {
			s.record = append(s.record, Entry{What: Ceiling, Cost: 99})
			s.record[atCeiling].Cost = 17
		}},

		{"a child goes on after the root's halt", AfterHalt, "put", func(s *sample) { s.insert(atSecondPut, s.tree[atHalt]) }},
		{"a child goes on after the root's end", AfterHalt, "put", func(s *sample) { s.insert(atSecondPut, s.tree[atRootEnd]) }},

		{"a zombie makes the call", Unlicensed, "process 22", func(s *sample) { s.record[atPutAgain].PID = 22 }},
		{"a call has no intent", Unlicensed, "called look", func(s *sample) { s.record = append(s.record, Entry{What: Called, Op: "look"}) }},
		{"a denied call is admitted", Unlicensed, "without an approval", func(s *sample) {
			s.tree[atApproval] = `{"type":"approval_decided","step":"1","ask":1,"approved":false}`
			s.record[3].What = Denied
		}},

		{"a run never ends", Hanging, "has not ended", func(s *sample) { s.drop(atRootEnd) }},
		{"a run fails", Hanging, "ended as failed", func(s *sample) { s.tree[atRootEnd] = `{"type":"run_finished","reason":"failed"}` }},
		{"a lease is stranded", Hanging, "never settled", func(s *sample) { s.ledger = s.ledger[:1] }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := sound()
			c.spoil(&s)
			found := s.check().Violations
			require.NotEmpty(t, found[c.rule], found)
			assert.Contains(t, found[c.rule][0], c.says)
		})
	}
}

func TestTheRecordFindsOneOpsCalls(t *testing.T) {
	record := Record(t.TempDir())
	for _, e := range []Entry{{What: Called, Op: "1"}, {What: Called, Op: "11"}, {What: Returned, Op: "1"}} {
		e.Tree = "t"
		require.NoError(t, record.Append(e))
	}
	calls, err := record.Calls("t", "1")
	require.NoError(t, err)
	assert.Len(t, calls, 1)
	all, err := record.All()
	require.NoError(t, err)
	assert.Len(t, all, 3)
}

func TestTheCheckerImportsNothingOfReins(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{join .Deps "\n"}}`).Output()
	require.NoError(t, err)
	assert.Contains(t, string(out), "nats.go")
	assert.NotContains(t, string(out), "/reins")
}
