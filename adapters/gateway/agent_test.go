package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/internal/scripted"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

// wrapped is a Go agent that has only wrapped its client, and its run.
type wrapped struct {
	t         *testing.T
	j         *reins.Journal
	op        reins.Operator
	id, api   string
	stream    bool
	provider  *scripted.Provider
	upstream  string
	transport gateway.Transport
	extra     map[string]string

	ran  []string
	tool func(ctx context.Context, name string) error // if set, it runs each tool
}

func eachWrapped(t *testing.T, script func(scripted.Request) scripted.Answer, test func(*testing.T, *wrapped)) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	for api := range models {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(api, stream), func(t *testing.T) { test(t, newWrapped(t, j, api, stream, script)) })
		}
	}
}

func newWrapped(t *testing.T, j *reins.Journal, api string, stream bool, script func(scripted.Request) scripted.Answer) *wrapped {
	provider := &scripted.Provider{Script: script}
	return &wrapped{t: t, j: j, op: j.As("ana"), id: fmt.Sprint(api, stream), api: api, stream: stream, provider: provider, upstream: listen(t, provider)}
}

func (w *wrapped) ask(ctx context.Context, c *client) (response, error) {
	resp, err := w.transport.RoundTrip(c.request(ctx))
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	answer := c.parse(response{status: resp.StatusCode, raw: string(data), err: err})
	if answer.turn == nil {
		return answer, errors.Join(errors.New(answer.raw), err)
	}
	return answer, nil
}

func (w *wrapped) agent(ctx context.Context) (string, error) {
	c := &client{t: w.t, api: w.api, stream: w.stream, base: w.upstream, header: http.Header{}, extra: w.extra}
	for c.say("Please help."); ; {
		answer, err := w.ask(ctx, c)
		if err != nil || answer.calls == nil {
			return answer.text, err
		}
		for _, call := range answer.calls {
			name := call.Get("name").Str
			if w.ran = append(w.ran, name); w.tool != nil {
				if err := w.tool(ctx, name); err != nil {
					return "", err
				}
			}
		}
		c.act(answer)
	}
}

func (w *wrapped) run() reins.Outcome[string] {
	out, err := reins.Run(w.t.Context(), w.j, w.id, gated, w.agent)
	require.NoError(w.t, err)
	return out
}

// crashIn runs the agent until it is in the middle of a tool.
func (w *wrapped) crashIn(tool string) {
	ctx, crash := context.WithCancel(w.t.Context())
	defer crash()
	w.tool = func(_ context.Context, name string) error {
		if name == tool {
			crash()
		}
		return ctx.Err()
	}
	_, err := reins.Run(ctx, w.j, w.id, gated, w.agent)
	require.ErrorIs(w.t, err, context.Canceled)
	w.tool = nil
}

// decide runs the agent until it parks, and answers its one request.
func (w *wrapped) decide(decision func(ctx context.Context, id, note string) error) {
	out := w.run()
	require.Equal(w.t, reins.NeedsApproval, out.Reason, out.Message)
	open, err := w.op.Approvals(w.t.Context(), w.id)
	require.NoError(w.t, err)
	require.Len(w.t, open, 1)
	require.NoError(w.t, decision(w.t.Context(), open[0].ID, "my word"))
}

func (w *wrapped) lastRequest() scripted.Request {
	requests := w.provider.Requests()
	return requests[len(requests)-1]
}

var (
	edit         = scripted.Call{Name: "edit", Args: `{"line":1}`}
	secondRefund = scripted.Call{Name: "refund", Args: `{"account":2}`}
)

func TestAWrappedClientsLoopIsNudgedAndHalted(t *testing.T) {
	eachWrapped(t, always(search), func(t *testing.T, w *wrapped) {
		out := w.run()
		assert.Equal(t, reins.RepetitionDetected, out.Reason, out.Message)
		assert.LessOrEqual(t, len(w.ran), 6)
		assert.Zero(t, out.InDoubt)
		assert.Contains(t, w.provider.Requests()[3].Body.Raw, "[Reins] ")
		assertCacheable(t, w.provider.Requests())
	})
}

func TestAResumedAgentIsNotHandedAFinishedCallAgain(t *testing.T) {
	script := inTurn([]scripted.Call{search, edit}, []scripted.Call{refund}, []scripted.Call{secondRefund})
	eachWrapped(t, script, func(t *testing.T, w *wrapped) {
		w.decide(w.op.Approve)
		assert.Equal(t, []string{"search", "edit"}, w.ran)
		w.decide(w.op.Approve)
		out := w.run()
		assert.Equal(t, "Answer 4.", out.Value, out.Message)
		assert.Equal(t, []string{"search", "edit", "refund", "refund"}, w.ran)
		assert.EqualValues(t, 8, out.Steps)
		require.Len(t, w.provider.Requests(), 4)
		assert.Equal(t, 4, strings.Count(w.lastRequest().Body.Raw, "nothing found"))

		require.NoError(t, reins.Replay(t.Context(), w.j, w.id, w.agent))
		assert.Len(t, w.ran, 4)
	})
}

func TestAWrappedClientNeverSeesADeniedCall(t *testing.T) {
	eachWrapped(t, inTurn([]scripted.Call{refund}, []scripted.Call{secondRefund, search}), func(t *testing.T, w *wrapped) {
		w.decide(w.op.Deny)
		w.decide(w.op.Deny)
		out := w.run()
		assert.Equal(t, "Answer 3.", out.Value, out.Message)
		assert.Equal(t, []string{"search"}, w.ran)
		assert.Equal(t, 2, strings.Count(w.lastRequest().Body.Raw, "my word"))
		assertCacheable(t, w.provider.Requests())
		require.NoError(t, reins.Replay(t.Context(), w.j, w.id, w.agent))
	})
}

func TestAWrappedClientNeverSeesADisabledTool(t *testing.T) {
	eachWrapped(t, always(edit), func(t *testing.T, w *wrapped) {
		require.NoError(t, w.op.Disable(t.Context(), schemas.TargetTool, "edit", "incident 7"))
		assert.Equal(t, reins.RepetitionDetected, w.run().Reason)
		assert.Empty(t, w.ran)
		assert.Contains(t, w.lastRequest().Results[0], "incident 7")
	})
}

func TestACrashInAHandedCall(t *testing.T) {
	eachWrapped(t, inTurn([]scripted.Call{search}, []scripted.Call{edit, search}), func(t *testing.T, w *wrapped) {
		w.crashIn("search")
		w.crashIn("edit")
		assert.Equal(t, reins.InDoubt, w.run().Reason)
		assert.Equal(t, []string{"search", "search", "edit"}, w.ran, "only the read is made again")

		require.NoError(t, w.op.Resolve(t.Context(), w.id, reins.Resolution{Step: 4, Done: true, Result: json.RawMessage(`{"by":"hand"}`)}))
		out := w.run()
		assert.Equal(t, "Answer 3.", out.Value, out.Message)
		assert.Equal(t, []string{"search", "search", "edit", "search"}, w.ran)
		assert.Contains(t, w.lastRequest().Body.Raw, "hand")
		assert.Len(t, w.lastRequest().Results, 3)
		require.NoError(t, reins.Replay(t.Context(), w.j, w.id, w.agent))
	})
}

func TestAToolThatIsAStepCountsOnce(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	run := func(stream bool, own ...string) reins.Outcome[string] {
		w := newWrapped(t, j, "chat", stream, inTurn([]scripted.Call{search, edit}))
		w.transport.OwnTools = own
		w.tool = func(ctx context.Context, name string) (err error) {
			if name == "edit" {
				_, err = reins.Step(ctx, name, 1, func(context.Context, int) (int, error) { return 1, nil })
			}
			return err
		}
		return w.run()
	}
	out := run(true, "edit")
	assert.Equal(t, reins.Completed, out.Reason, out.Message)
	assert.EqualValues(t, 4, out.Steps)
	assert.Contains(t, run(false).Message, "Name the tool in the Transport's OwnTools")
}

func TestATransportRefusesToolsInTheBackground(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	w := newWrapped(t, j, "responses", false, inTurn())
	w.extra = map[string]string{"background": "true"}
	assert.Contains(t, w.run().Message, "background response cannot be guarded")
	assert.Empty(t, w.provider.Requests())
}
