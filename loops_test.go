package reins_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

// toolCall is a call that a scripted agent makes, and what the tool answers.
type toolCall struct {
	name, args, answer string // args is JSON
	err                error
	cost               reins.Money
	options            []reins.StepOption
}

// witness is what a scripted agent saw, by the number of its call from 1.
type witness struct {
	ran, nudged, refused []int
	nudges               []string
}

// agent makes up to n calls. Like a model, it goes on after an error or a refusal.
func (w *witness) agent(n int, script func(ctx context.Context, i int) toolCall) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		for i := 1; i <= n; i++ {
			c := script(ctx, i)
			_, err := reins.Step(ctx, c.name, json.RawMessage(c.args), func(ctx context.Context, _ json.RawMessage) (string, error) {
				w.ran = append(w.ran, i)
				return c.answer, errors.Join(c.err, reins.Charge(ctx, "", reins.Usage{Cost: c.cost}))
			}, c.options...)
			if _, ok := reins.ForModel(err); err != nil && !ok {
				return "", err
			}
			if errors.As(err, new(*reins.Refusal)) {
				w.refused = append(w.refused, i)
			}
			for _, notice := range reins.Notices(ctx) {
				if notice.Guard != schemas.GuardBudget {
					w.nudged, w.nudges = append(w.nudged, i), append(w.nudges, notice.Message)
				}
			}
		}
		return "done", nil
	}
}

// runScript runs a script in a journal of its own, on a clock that only sleeps move.
func runScript(t *testing.T, policy reins.Policy, n int, script func(context.Context, int) toolCall) (reins.Outcome[string], *witness) {
	t.Helper()
	j, _ := reinstest.Open(t)
	w := &witness{}
	return run(t, j, "r", policy, w.agent(n, script)), w
}

func sameSearch(context.Context, int) toolCall {
	return toolCall{name: "search", args: `{"query":"refund policy"}`, answer: "no results"}
}

// assertCaughtAsRepeat checks what L1 asks: a nudge by the third call, and a halt by the sixth.
func assertCaughtAsRepeat(t *testing.T, out reins.Outcome[string], w *witness) {
	t.Helper()
	assert.Equal(t, reins.RepetitionDetected, out.Reason)
	assert.LessOrEqual(t, len(w.ran), 6)
	assert.Subset(t, w.ran, out.Partial.Evidence)
	assert.NotEmpty(t, out.Partial.Evidence)
	require.NotEmpty(t, w.nudged)
	assert.LessOrEqual(t, w.nudged[0], 3)
	assert.Regexp(t, "already called .* at step.*different approach.*abort", w.nudges[0])
}

func assertUndisturbed(t *testing.T, out reins.Outcome[string], w *witness, calls int) {
	t.Helper()
	assert.Equal(t, reins.Completed, out.Reason, out.Message)
	assert.Len(t, w.ran, calls)
	assert.Empty(t, w.nudges)
}

func TestL3SpellingsOfOneCallAreOneCall(t *testing.T) {
	t.Parallel()
	spellings := []string{
		`{"query":"refund policy","limit":5,"request_id":"a%d"}`, `{"limit":5,"request_id":"b%d","query":"refund policy"}`,
		`{"query":" refund   policy ","limit":5,"request_id":"c%d"}`, `{"request_id":"d%d", "query": "Refund POLICY", "limit": 5}`,
	}
	out, w := runScript(t, reins.Policy{}, 30, func(_ context.Context, i int) toolCall {
		return toolCall{name: "search", args: fmt.Sprintf(spellings[i%4], i), answer: "Returns are handled by the seller."}
	})
	assertCaughtAsRepeat(t, out, w)
}

func TestL4ARewordedQueryThatFindsNothing(t *testing.T) {
	t.Parallel()
	words := strings.Fields("refund return exchange rebate credit warranty damaged broken faulty late missing policy rules terms")
	for name, answer := range map[string]func(query string) string{
		"empty":  func(string) string { return "[]" },
		"echoes": func(query string) string { return "Showing results for " + query },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, w := runScript(t, reins.Policy{}, 60, func(_ context.Context, i int) toolCall {
				query := words[i%14] + " " + words[(i/14+i+5)%14] + " for customers"
				return toolCall{name: "search", args: fmt.Sprintf(`{"query":%q}`, query), answer: answer(query)}
			})
			assert.Equal(t, reins.NoProgress, out.Reason)
			assert.LessOrEqual(t, len(w.ran), 20)
			require.NotEmpty(t, w.nudged)
			assert.LessOrEqual(t, w.nudged[0], 8)
		})
	}
}

func sendAgain(options ...reins.StepOption) func(context.Context, int) toolCall {
	return func(_ context.Context, i int) toolCall {
		receipt := fmt.Sprintf(`{"id":"msg_%08x","status":"sent","at":"2030-01-07T09:00:%02dZ"}`, i*2654435761, i)
		return toolCall{name: "send", args: `{"to":"ops","body":"The build is red."}`, answer: receipt, options: options}
	}
}

func TestL5AFreshIDIsNotProgress(t *testing.T) {
	t.Parallel()
	out, w := runScript(t, reins.Policy{}, 30, sendAgain())
	assertCaughtAsRepeat(t, out, w)
}

func TestL5TheSecondIrreversibleSendIsFlagged(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	w := &witness{}
	var whys []string
	for range 2 {
		require.Equal(t, reins.NeedsApproval, run(t, j, "r", reins.Policy{}, w.agent(2, sendAgain(reins.Irreversible))).Reason)
		request := onlyRequest(t, j, "r")
		whys = append(whys, request.Why)
		require.NoError(t, j.As("ann").Approve(bounded(t), request.ID, ""))
	}
	assert.NotContains(t, whys[0], "DUPLICATE")
	assert.Contains(t, whys[1], `DUPLICATE of step 1 ("send")`)
	assert.Equal(t, []int{1}, w.ran)
}

func onlyRequest(t *testing.T, j *reins.Journal, id string) reins.ApprovalRequest {
	t.Helper()
	requests, err := j.As("ann").Approvals(bounded(t), id)
	require.NoError(t, err)
	require.Len(t, requests, 1)
	return requests[0]
}

func TestL6AFailedCallIsMadeAgainUnchanged(t *testing.T) {
	t.Parallel()
	failing := func(err error, options ...reins.StepOption) func(context.Context, int) toolCall {
		return func(context.Context, int) toolCall {
			return toolCall{name: "open", args: `{"path":"a.txt"}`, err: err, options: append(options, reins.Read)}
		}
	}
	t.Run("nudged, then refused, then halted", func(t *testing.T) {
		t.Parallel()
		out, w := runScript(t, reins.Policy{}, 30, failing(errors.New("no such file")))
		assert.Equal(t, []int{1, 2}, w.ran)
		assert.Equal(t, []int{2}, w.nudged)
		require.NotEmpty(t, w.refused)
		assert.Equal(t, 3, w.refused[0])
		assert.Equal(t, reins.RepetitionDetected, out.Reason)
	})
	t.Run("transient errors and their retries are exempt", func(t *testing.T) {
		t.Parallel()
		out, w := runScript(t, reins.Policy{}, 4, failing(reins.Transient(errors.New("429"))))
		assertUndisturbed(t, out, w, 4*schemas.DefaultAttempts)
	})
	t.Run("polls are exempt", func(t *testing.T) {
		t.Parallel()
		out, w := runScript(t, reins.Policy{}, 5, failing(errors.New("not there yet"), reins.Poll()))
		assertUndisturbed(t, out, w, 5)
	})
}

// polling says "pending" every five minutes, until call number done.
func polling(done int, cost reins.Money, options ...reins.StepOption) func(context.Context, int) toolCall {
	return func(ctx context.Context, i int) toolCall {
		if i > 1 {
			_ = reins.Sleep(ctx, 5*time.Minute) // the step reports a halt too
		}
		c := toolCall{name: "status", args: `{"job":7}`, answer: "pending", cost: cost, options: append(options, reins.Read)}
		if i == done {
			c.answer = "done"
		}
		return c
	}
}

func TestL7APollThatEnds(t *testing.T) {
	t.Parallel()
	out, w := runScript(t, reins.Policy{}, 13, polling(13, 0, reins.Poll()))
	assertUndisturbed(t, out, w, 13)
}

func TestL8APollThatNeverChanges(t *testing.T) {
	t.Parallel()
	declared := func(tool reins.ToolPolicy) reins.Policy {
		return reins.Policy{Tools: map[string]reins.ToolPolicy{"status": tool}}
	}
	for name, c := range map[string]struct {
		policy reins.Policy
		script func(context.Context, int) toolCall
		calls  int
	}{
		"two hours by default": {reins.Policy{}, polling(0, 0, reins.Poll()), 25},
		"its own time":         {declared(reins.ToolPolicy{Poll: true, PollTime: 20 * time.Minute}), polling(0, 0), 5},
		"its own cost":         {declared(reins.ToolPolicy{Poll: true, PollCost: 3 * reins.Cent}), polling(0, reins.Cent), 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, w := runScript(t, c.policy, 100, c.script)
			assert.Equal(t, reins.NoProgress, out.Reason)
			assert.Contains(t, out.Message, `The poll "status"`)
			assert.Len(t, w.ran, c.calls)
		})
	}
}

func TestL9EditAndTestWithSlowlyChangingFailures(t *testing.T) {
	t.Parallel()
	out, w := runScript(t, reins.Policy{}, 40, func(_ context.Context, i int) toolCall {
		if i%2 == 1 {
			return toolCall{name: "edit", args: fmt.Sprintf(`{"path":"parse.go","text":%q}`, prose(i, 60)), answer: "ok"}
		}
		log := fmt.Sprintf("%s\n--- FAIL: TestParse\n    parse_test.go:%d: got %d, want 40\nFAIL", prose(0, 1500), 100+i, i/2)
		return toolCall{name: "shell", args: `{"command":"go test ./..."}`, answer: log}
	})
	assertUndisturbed(t, out, w, 40)
}

func TestL10ManyWritesThatAnswerOK(t *testing.T) {
	t.Parallel()
	out, w := runScript(t, reins.Policy{}, 40, func(_ context.Context, i int) toolCall {
		return toolCall{name: "tag", args: fmt.Sprintf(`{"ticket":%d,"tag":"billing"}`, 1000+i), answer: "ok"}
	})
	assertUndisturbed(t, out, w, 40)
}

func TestALoopCanBeEscalatedToAPerson(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	policy, w := reins.Policy{Repetition: reins.Repetition{Mode: reins.ModeEscalate}}, &witness{}
	out := run(t, j, "r", policy, w.agent(7, sameSearch))
	assert.Equal(t, reins.Parked, out.Status)
	assert.Equal(t, reins.Escalated, out.Reason)
	assert.Equal(t, w.ran, out.Partial.Evidence)
	assert.NotEmpty(t, w.nudged)

	require.NoError(t, j.As("ann").Resume(bounded(t), "r", reins.Resumption{}))
	assert.Equal(t, reins.Completed, run(t, j, "r", policy, w.agent(7, sameSearch)).Reason)
	assert.Equal(t, []int{1, 2, 3, 4, 5, 6, 7}, w.ran)
}

func TestALoopCanBeObserved(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	w := &witness{}
	policy := reins.Policy{Repetition: reins.Repetition{Mode: reins.ModeObserve}, Progress: reins.Progress{Mode: reins.ModeObserve}}
	assertUndisturbed(t, run(t, j, "r", policy, w.agent(20, sameSearch)), w, 20)
	observed := load(t, j, "r").Root.Observed
	require.NotEmpty(t, observed)
	assert.Equal(t, reins.RepetitionDetected, observed[0].Reason)
	assert.NotEmpty(t, observed[0].Evidence)
}

func TestAMessageFromTheUserIsNewInformation(t *testing.T) {
	t.Parallel()
	out, w := runScript(t, reins.Policy{}, 20, func(ctx context.Context, i int) toolCall {
		_, err := reins.Listen(ctx, func(context.Context) (string, error) { return "Look again.", nil })
		assert.NoError(t, err)
		return sameSearch(ctx, i)
	})
	assertUndisturbed(t, out, w, 20)
}

func TestIdentityNamesTheArgumentsThatCount(t *testing.T) {
	t.Parallel()
	script := func(options ...reins.StepOption) func(context.Context, int) toolCall {
		return func(_ context.Context, i int) toolCall {
			return toolCall{name: "page", args: fmt.Sprintf(`{"team":"ops","try":%d}`, i), answer: "ok", options: options}
		}
	}
	out, w := runScript(t, reins.Policy{}, 10, script())
	assertUndisturbed(t, out, w, 10)
	out, w = runScript(t, reins.Policy{}, 10, script(reins.Identity("team")))
	assertCaughtAsRepeat(t, out, w)
	out, w = runScript(t, reins.Policy{Tools: map[string]reins.ToolPolicy{"page": {Identity: []string{"team"}}}}, 10, script())
	assertCaughtAsRepeat(t, out, w)
}

func TestAnAgentReportsItsOwnProgress(t *testing.T) {
	t.Parallel()
	t.Run("a rising measure excuses repeats", func(t *testing.T) {
		t.Parallel()
		out, w := runScript(t, reins.Policy{}, 20, func(ctx context.Context, i int) toolCall {
			assert.NoError(t, reins.ReportProgress(ctx, float64(i)))
			return sameSearch(ctx, i)
		})
		assertUndisturbed(t, out, w, 20)
	})
	t.Run("a flat one halts fresh calls", func(t *testing.T) {
		t.Parallel()
		out, w := runScript(t, reins.Policy{}, 40, func(ctx context.Context, i int) toolCall {
			_ = reins.ReportProgress(ctx, 3) // the step reports a halt too
			return toolCall{name: "edit", args: fmt.Sprintf(`{"line":%d}`, i), answer: prose(i, 200)}
		})
		assert.Equal(t, reins.NoProgress, out.Reason)
		assert.Contains(t, out.Message, "has not passed 3")
		assert.NotEmpty(t, w.nudged)
	})
}
