package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// liveTurn is the source of a turn that a provider answers and the journal guards.
type liveTurn struct {
	*relay
	gateway  *Gateway
	run      *engine.Remote
	subAgent bool

	key        string // of the turn
	joined     bool   // an earlier request began it
	amendments []providers.Amendment
	kept       []string // their keys

	next    func() draftCall // waits for it
	drafted int              // how many of the amendments next has
	begun   engine.Standing  // of next, if it has been asked for early

	tools []*toolStep // of the answer just stored, until they are gated
}

type draftCall struct {
	call  *engine.Call
	meter *meter
}

// draft starts on the next model call. For a long conversation that takes as long as a commit, so it goes on beside one.
func (t *liveTurn) draft() {
	req, amendments, prepared := t.req, t.amendments, t.prepared
	t.drafted, t.prepared = len(amendments), nil
	t.next = sync.OnceValue(func() draftCall {
		call, m := t.modelCall(req.Amend(amendments), t.gateway.Host.Store().Now())
		if prepared != nil && len(amendments) == 0 {
			call.Use(prepared())
		} else {
			call.Use(engine.Prepare(t.arguments(m.req.Body())))
		}
		return draftCall{call, m}
	})
	go t.next()
}

// beginEarly begins the turn's first model call in the write that stores a tool's result, if that changes nothing.
func (t *liveTurn) beginEarly(ctx context.Context, toolKey string) {
	if ctx.Err() == nil {
		t.begun, _ = t.run.BeginAfter(ctx, toolKey, roundKey(t.key, 0), t.next().call) // answer asks again unless it has begun
	}
}

func (t *liveTurn) answer(ctx context.Context, round int) (*answer, error) {
	key := roundKey(t.key, round)
	if t.joined {
		if data, err := t.output(ctx, key); err != nil {
			return nil, err
		} else if data != nil {
			return t.replay(data)
		}
	}
	store := t.gateway.Host.Store()
	if t.next == nil || t.drafted != len(t.amendments) {
		t.draft()
	}
	next, st := t.next(), t.begun
	t.next, t.begun = nil, engine.Standing{}
	m := next.meter
	var err error
	if !st.Started {
		st, err = t.run.Begin(ctx, key, next.call)
	}
	switch {
	case err != nil:
		return nil, err
	case st.State == replay.Refused:
		return nil, &engine.Refusal{Guard: st.Guard, Message: st.Message}
	case !st.Started:
		return nil, errDelivered
	}
	callCtx, cancel := store.Clock.WithTimeout(ctx, st.Deadline.Sub(store.Now()))
	defer cancel()
	req, journaled := m.request(), next.call.Stores(t.req.Body())
	m.req = m.req.Bare()
	openCalls.Add(1)
	a := t.ask(callCtx, req, func() { t.shelve(key, journaled) })
	openCalls.Add(-1)
	return a, t.finish(ctx, key, a, m, func() {
		if t.tools = t.toolSteps(key, a.calls()); len(t.tools) == 1 {
			_, _ = askGuards(ctx, t.tools, true) // gate asks again unless it has begun
		}
	})
}

// finish stores an answer, before the client has anything that it could act on. What next stores shares the write.
func (t *liveTurn) finish(ctx context.Context, key string, a *answer, m *meter, next func()) error {
	data, report, err := t.account(a, m)
	if err != nil {
		return err
	}
	final := report.Failure == nil && len(a.reply.Calls) == 0 && !a.reply.Pending && !m.req.FixedOutput
	report.Listens = final && !t.subAgent && !t.gateway.Unattended
	if _, err = t.run.FinishWith(ctx, key, 0, data, report, next); err != nil {
		return err
	}
	switch {
	case a.err != nil && errors.As(context.Cause(ctx), new(*engine.StopError)): // a time-out may be the run's own
		a.err = context.Cause(ctx)
	case a.reply.Pending && !a.stream:
		_, err = t.run.Record(ctx, backgroundKey(a.reply.ID), schemas.KindValue, "background", quoted(key))
	case final && t.subAgent && m.req.HasTools:
		err = t.endSubAgent(ctx, a.reply.Text)
	}
	return err
}

func quoted(text string) []byte {
	data, _ := schemas.Marshal(text) // a string always encodes
	return data
}

// output returns what a step gave, or nil.
func (t *liveTurn) output(ctx context.Context, key string) ([]byte, error) {
	return t.payload(ctx, key, (*replay.Step).Output)
}

func (t *liveTurn) payload(ctx context.Context, key string, of func(*replay.Step) *schemas.Payload) ([]byte, error) {
	var payload schemas.Payload
	err := t.run.View(func(r *replay.Run) {
		if s := r.Step(key); s != nil && of(s) != nil {
			payload = *of(s)
		}
	})
	if err != nil {
		return nil, err
	}
	return t.run.Fetch(ctx, payload)
}

func (t *liveTurn) gate(ctx context.Context, round int, a *answer) (providers.Withheld, error) {
	return t.admit(ctx, roundKey(t.key, round), a.calls())
}

func (t *liveTurn) toolSteps(modelKey string, calls []providers.ToolCall) (steps []*toolStep) {
	for i, call := range calls {
		steps = append(steps, t.toolStep(t.run, toolKey(modelKey, i, call.ID), call))
	}
	return steps
}

func (t *liveTurn) admit(ctx context.Context, modelKey string, calls []providers.ToolCall) (providers.Withheld, error) {
	steps, withheld := t.tools, make(providers.Withheld, len(calls))
	if t.tools = nil; steps == nil {
		steps = t.toolSteps(modelKey, calls)
	}
	err := admitTools(ctx, steps, func(undecided []*toolStep) error {
		if slices.ContainsFunc(undecided, func(s *toolStep) bool { return s.State != replay.Asking }) {
			return errDelivered
		}
		return t.awaitPerson(ctx, modelKey, keysOf(undecided))
	})
	for i, s := range steps {
		if s.State == replay.Refused {
			withheld[i] = providers.Refusal(s.Message)
		}
	}
	return withheld, err
}

var errDelivered = stop(codeSuperseded, "A later request with the same content has taken over this one's tool call, which is handed out only once.")

// waiters has, by the key of a model's step, the request in this process that waits to deliver its calls.
type waiters struct{ sync.Map }

// awaitPerson takes the place of any request that waits for the same calls. The
// client has given that one up, even if its connection has not shown it yet.
func (t *liveTurn) awaitPerson(ctx context.Context, modelKey string, keys []string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	all := engine.Kept[waiters](t.run)
	if earlier, ok := all.Swap(modelKey, &cancel); ok {
		(*earlier.(*context.CancelCauseFunc))(errDelivered)
	}
	defer all.CompareAndDelete(modelKey, &cancel)
	return t.run.AwaitPerson(ctx, keys...)
}

func (t *liveTurn) refused(ctx context.Context, round int, exchange providers.Amendment) error {
	return t.amend(ctx, "refusal:"+roundKey(t.key, round), exchange)
}
