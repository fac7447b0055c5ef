package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/scripted"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func TestALoopIsNudgedAndHalted(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		r := rigOn(t, store, gated, always(search))
		c := r.client(api, stream)
		last := c.loop()

		want := http.StatusBadRequest
		if api == "anthropic" {
			want = http.StatusPaymentRequired
		}
		assert.Equal(t, want, last.status)
		assert.Equal(t, "false", last.header.Get("X-Should-Retry"))
		assert.Contains(t, last.raw, "repetition_detected")
		assert.LessOrEqual(t, len(c.ran), 6)
		requests := r.provider.Requests()
		assert.Contains(t, requests[3].Body.Raw, "[Reins] ", "a nudge follows the third call")
		assertCacheable(t, requests)

		r.await(func(run *replay.Run) bool { return run.Finish != nil })
		before := r.summary()
		assert.Equal(t, want, c.ask().status)
		assert.Equal(t, before, r.summary(), "a repeated refusal adds nothing")
		assert.Zero(t, before.InDoubt)
	})
}

func TestAGatedCallIsHeldUntilApproved(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		r := rigOn(t, store, gated, inTurn([]scripted.Call{refund}))
		r.KeepAlive = 5 * time.Millisecond
		c := r.client(api, stream)
		resp, err := http.DefaultClient.Do(c.request(t.Context()))
		require.NoError(t, err)
		defer resp.Body.Close()
		request := r.approvals(1)[0]
		assert.JSONEq(t, refund.Args, string(request.Args))

		keepAlive := map[string]string{"chat": ": keep-alive\n", "responses": ": keep-alive\n", "anthropic": "event: ping", "gemini": "\r\n\r\n\r\n\r\n"}[api]
		if !stream {
			keepAlive = " "
		}
		var seen []byte
		for buffer := make([]byte, 4096); strings.Count(string(seen), keepAlive) < 3; {
			n, err := resp.Body.Read(buffer)
			require.NoError(t, err)
			seen = append(seen, buffer[:n]...)
		}
		assert.NotContains(t, string(seen), "refund")

		require.NoError(t, r.op.Decide(t.Context(), request.ID, true, ""))
		rest, err := io.ReadAll(resp.Body)
		answer := c.parse(response{status: resp.StatusCode, raw: string(seen) + string(rest), err: err})
		require.Len(t, answer.calls, 1)
		assert.Equal(t, refund.Args, answer.calls[0].Get("args").Raw)
		c.act(answer)
		assert.Equal(t, "Answer 2.", c.ask().text)
		assert.EqualValues(t, 3, r.summary().Steps)
	})
}

func TestADeniedCallGoesBackToTheModel(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		r := rigOn(t, store, gated, inTurn([]scripted.Call{refund}, []scripted.Call{search}))
		c := r.client(api, stream)
		done := inBackground(c.loop)
		require.NoError(t, r.op.Decide(t.Context(), r.approvals(1)[0].ID, false, "ask the customer first"))

		assert.Equal(t, "Answer 3.", (<-done).text)
		assert.Equal(t, []string{"search"}, c.ran)
		assert.NotContains(t, strings.Join(c.items, ""), "refund")
		requests := r.provider.Requests()
		require.Len(t, requests, 3)
		require.Len(t, requests[2].Results, 2)
		assert.Contains(t, requests[2].Results[0], "ask the customer first")
		assertCacheable(t, requests)
		s := r.summary()
		assert.Equal(t, []int64{4, 1, 90}, []int64{s.Steps, s.Refusals, s.Tokens.Total()}, "asking again is a charged step")
	})
}

func TestC7OfParallelCallsOnlyTheDeniedIsWithheld(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		for denied := range 3 {
			calls := []scripted.Call{{Name: "a", Args: `{"n":1}`}, {Name: "b", Args: `{"n":2}`}, {Name: "c", Args: `{"n":3}`}}
			r := rigOn(t, store, schemas.Policy{Approval: schemas.Approval{Effects: []schemas.Effect{schemas.Write}}, Tools: gated.Tools}, inTurn(calls, []scripted.Call{search}))
			c := r.client(api, stream)
			done := inBackground(c.loop)
			open := r.approvals(3)
			var want []string
			for i := range 3 {
				require.NoError(t, r.op.Decide(t.Context(), open[2-i].ID, 2-i != denied, "not that one"))
				if i != denied {
					want = append(want, calls[i].Name)
				}
			}
			require.Equal(t, "Answer 3.", (<-done).text)
			assert.Equal(t, append(want, "search"), c.ran)
			requests := r.provider.Requests()
			assert.Len(t, requests[1].Results, 3)
			assert.Equal(t, 1, strings.Count(requests[2].Body.Raw, "not that one"))
			assertCacheable(t, requests)
		}
	})
}

func TestAModelThatInsistsOnADisabledToolIsHalted(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		r := rigOn(t, store, schemas.Policy{}, always(scripted.Call{Name: "wipe", Args: `{}`}))
		require.NoError(t, r.op.Switch(t.Context(), schemas.TargetTool, "wipe", true, "incident 7"))
		last := r.client(api, stream).loop()
		assert.Contains(t, last.raw, "repetition_detected")
		assert.Empty(t, last.calls)
		assert.Contains(t, r.provider.Requests()[1].Results[0], "incident 7")
		assert.LessOrEqual(t, len(r.provider.Requests()), 6)
	})
}

func TestC11ARetryJoinsTheSameApproval(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		r := rigOn(t, store, gated, inTurn([]scripted.Call{refund}))
		c := r.client(api, stream)
		ctx, timeOut := context.WithCancel(t.Context())
		first := inBackground(func() response { return do(c.request(ctx)) })
		request := r.approvals(1)[0]
		timeOut()
		require.Error(t, (<-first).err)

		// Two retries wait at once, as when a dead connection has not been noticed.
		retries := make(chan response, 2)
		for range 2 {
			go func() { retries <- c.ask() }()
		}
		assert.Contains(t, (<-retries).raw, "only once")
		require.NoError(t, r.op.Decide(t.Context(), request.ID, true, ""))
		answer := <-retries
		assert.Len(t, answer.calls, 1)
		assert.Equal(t, "Answer 1.", answer.text)
		assert.Len(t, r.provider.Requests(), 1)
		assert.Len(t, r.tree().Asks, 1)
	})
}

func TestAnyReplicaServesAnyRequest(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		r := rigOn(t, openStore(t, target, journal.Options{}), gated, func(req scripted.Request) scripted.Answer {
			if req.Number == 1 {
				return always(refund)(req)
			}
			return always(search)(req)
		})
		other := newReplica(t, openStore(t, target, journal.Options{}), r.upstream)
		bases := []string{r.base(), other.url + r.Signer.Path(r.key)}
		c := r.client("anthropic", true)

		ctx, timeOut := context.WithCancel(t.Context())
		first := inBackground(func() response { return do(c.request(ctx)) })
		request := r.approvals(1)[0]
		timeOut()
		<-first
		require.NoError(t, r.op.Decide(t.Context(), request.ID, false, "no"))

		var last response
		for i := 1; i < 20 && (i == 1 || last.calls != nil); i++ {
			c.base = bases[i%2]
			last = c.ask()
			c.act(last)
		}
		assert.Contains(t, last.raw, "repetition_detected")
		assert.NotContains(t, c.ran, "refund")
		assertCacheable(t, r.provider.Requests())
		assert.Len(t, r.tree().Asks, 1)
	})
}

func TestACancelEndsAStreamInFlight(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		reached, released := make(chan struct{}), make(chan struct{})
		r := rigOn(t, store, gated, func(req scripted.Request) scripted.Answer {
			hang := func() bool { close(reached); <-req.Done; close(released); return false }
			if !stream {
				hang()
			}
			return scripted.Answer{Text: "Thinking aloud", Midway: hang, Calls: []scripted.Call{search}}
		})
		done := inBackground(r.client(api, stream).ask)
		<-reached
		require.NoError(t, r.op.Cancel(t.Context(), r.id, "enough"))
		<-released
		assert.Contains(t, (<-done).raw, "Cancelled by ana: enough")
		r.await(func(run *replay.Run) bool { return run.Finish != nil })
		s := r.summary()
		assert.Zero(t, s.Held)
		assert.Positive(t, s.Estimated.Cost)
	})
}

func TestSubAgentsAreChildRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{Limits: schemas.Limits{Depth: 2}}, inTurn([]scripted.Call{search}, nil))
	agent := func(header ...string) *client {
		c := r.client("anthropic", true)
		for i := 0; i < len(header); i += 2 {
			c.header.Set(header[i], header[i+1])
		}
		return c
	}
	a := agent("X-Claude-Code-Agent-Id", "a1")
	a.act(a.ask())
	assert.Equal(t, "Answer 2.", agent("X-Claude-Code-Agent-Id", "b/2", "X-Claude-Code-Parent-Agent-Id", "a1").ask().text)
	assert.Equal(t, "Answer 3.", a.ask().text)
	a.say("One more thing.")
	a.items = append(a.items[:0], a.items[len(a.items)-1])
	a.ask()
	agent("Thread-Id", "t2", "X-Codex-Parent-Thread-Id", "t1").ask()

	var runs []string
	for _, s := range r.tree().Summaries()[1:] {
		runs = append(runs, strings.TrimPrefix(s.ID, r.id)+" "+string(s.Reason))
	}
	assert.Equal(t, []string{"/a1 completed", "/a1/b%2F2 completed", "/a1-2 completed", "/t2 completed"}, runs)
	assert.EqualValues(t, 6, r.summary().Steps)
}

func TestAnIdleRunIsNoCrashAndItsClockStands(t *testing.T) {
	t.Parallel()
	clock := reinstest.NewClock(reinstest.Start)
	store := openStore(t, t.TempDir(), journal.Options{NoListen: true, Clock: clock})
	consumer, err := guard.Start(store, guard.Options{})
	require.NoError(t, err)
	t.Cleanup(consumer.Stop)
	r := rigOn(t, store, schemas.Policy{Limits: schemas.Limits{Time: time.Minute}}, inTurn())
	c := r.client("chat", false)
	for range replay.MaxCrashes + 1 {
		answer := c.ask()
		require.Equal(t, http.StatusOK, answer.status, answer.raw)
		c.act(answer)
		c.say("And another thing.")
		require.Eventually(t, func() bool {
			clock.Advance(2 * engine.IdleAfter)
			return r.tree().Root.Worker == ""
		}, time.Minute, 50*time.Millisecond)
		assert.Zero(t, r.tree().Root.Crashes)
	}
	assert.Zero(t, r.summary().RunTimeMS)
	assert.Empty(t, r.tree().OpenLeases())
}

func TestAnEscalatedRunIsParkedAndCanBeResumed(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{Repetition: schemas.Repetition{Mode: schemas.ModeEscalate}, Tools: gated.Tools}, always(search))
	c := r.client("responses", false)
	assert.Contains(t, c.loop().raw, "run parked (escalated)")
	assert.Equal(t, schemas.Parked, r.summary().Status)
	require.NoError(t, r.op.Resume(t.Context(), r.id, operator.Resumption{}))
	assert.Len(t, c.ask().calls, 1)
}

func TestReplay(t *testing.T) {
	eachAPI(t, func(t *testing.T, store *journal.Store, api string, stream bool) {
		r := rigOn(t, store, gated, inTurn([]scripted.Call{{Name: "wipe", Args: "{}"}}, []scripted.Call{search}))
		require.NoError(t, r.op.Switch(t.Context(), schemas.TargetTool, "wipe", true, ""))
		live := r.client(api, stream)
		want := live.loop()
		replayed := func(runTools bool) *client {
			recording, err := gateway.NewReplay(r.tree().Root, runTools)
			require.NoError(t, err)
			c := r.client(api, stream)
			c.base = serve(t, &gateway.Gateway{Signer: r.Signer, Upstreams: r.Upstreams, Replay: recording}) + r.Signer.Path(r.key)
			return c
		}

		c := replayed(true)
		assert.Equal(t, want.raw, c.loop().raw)
		assert.Equal(t, live.items, c.items)

		c = replayed(false)
		assert.Contains(t, c.loop().raw, "would run again")
		assert.Empty(t, c.ran)

		c = replayed(true)
		c.items[0] = strings.Replace(c.items[0], "help", "stop", 1)
		assert.Contains(t, c.loop().raw, "not that of the recorded step 1")
		assert.Len(t, r.provider.Requests(), 3)
	})
}

func TestManyOpenStreamsCanStillBeAskedAgain(t *testing.T) {
	t.Parallel()
	const streams = 70
	var open sync.WaitGroup
	open.Add(streams)
	r := newRig(t, schemas.Policy{Limits: schemas.NoLimits(), Repetition: schemas.Repetition{Mode: schemas.ModeOff}, Progress: schemas.Progress{Mode: schemas.ModeOff}},
		func(req scripted.Request) scripted.Answer {
			if task := req.Body.Get("messages.1.content").Str; req.Results != nil {
				return scripted.Answer{Text: task + req.Body.Get("password").Str}
			}
			return scripted.Answer{Text: "Well: ", Calls: []scripted.Call{search}, Midway: func() bool { open.Done(); open.Wait(); return true }}
		})
	require.NoError(t, r.op.Switch(t.Context(), schemas.TargetTool, "search", true, ""))
	var all sync.WaitGroup
	for i := range streams {
		all.Go(func() {
			c := r.client("anthropic", true)
			c.say(fmt.Sprint("task ", i))
			password := strings.Repeat("!", min(i%4, 1)) // with one, the journal's copy of the request will not do
			if password != "" {
				c.extra["password"] = quote(password)
			}
			assert.Equal(t, fmt.Sprint("Well: task ", i, password), c.ask().text)
		})
	}
	all.Wait()
}

func TestSeparateTasksAreNoLoop(t *testing.T) {
	t.Parallel()
	r := newRig(t, gated, func(req scripted.Request) scripted.Answer {
		if req.Results != nil { // as a framework asks for structured output, and never answers
			return always(scripted.Call{Name: "final_result", Args: fmt.Sprintf(`{"n":%d}`, req.Number)})(req)
		}
		return always(search)(req)
	})
	for i := range 12 {
		c := r.client("chat", false)
		c.say(fmt.Sprint("task ", i))
		c.act(c.ask())
		require.Len(t, c.ask().calls, 1)
	}
	assert.Zero(t, r.summary().Nudges)
}
