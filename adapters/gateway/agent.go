package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// agentTurn is the source of a turn whose steps are those of a Go agent.
type agentTurn struct {
	*relay
	reading  context.Context // ends when the agent closes the body
	ownTools []string

	lane     *laneState
	withheld providers.Withheld // of the latest answer
	unshown  []refusedAnswer
}

// laneState is what a lane's requests leave for its later ones. A replay makes it again.
type laneState struct {
	sync.Mutex
	amendments []providers.Amendment
	finished   []providers.Amendment // those among them that hold calls of an earlier session
	open       []*toolStep           // that the agent has and has not answered
	notices    []schemas.Notice      // that came with results, and that the model has yet to hear
	place      string                // of the user's latest message
	partial    *partialAnswer
}

// partialAnswer is one of whose calls the agent was given only some.
type partialAnswer struct {
	reply    *providers.Reply
	withheld providers.Withheld
	finished bool
}

// handed stands for the model's key in those of tool steps, which lie below a position of their own.
const handed = "handed"

func (t *agentTurn) owns(tool string) bool {
	return slices.Contains(t.ownTools, tool) || slices.Contains(t.ownTools, "*")
}

func (t *agentTurn) answer(ctx context.Context, round int) (_ *answer, err error) {
	if t.lane, err = engine.Local[laneState](ctx); err != nil {
		return nil, err
	}
	if !t.lane.TryLock() {
		return nil, errors.New("two goroutines call a model with one run's context at once: start them with Parallel, or give each a Branch")
	}
	defer t.lane.Unlock()
	if round == 0 && !t.owns("*") {
		if err := t.takeIn(ctx); err != nil {
			return nil, err
		}
	}
	for {
		a, recording, err := t.callModel(ctx)
		if err != nil {
			return nil, err
		}
		finished, err := t.hand(ctx, a)
		switch {
		case err != nil:
			return nil, err
		case recording == nil:
			return a, nil
		case !t.withheld.All() || (t.req.Final && !finished):
			if err := t.showRefused(); err != nil {
				return nil, err
			}
			return t.replay(recording)
		case t.req.Final:
			return nil, stop(codeRefused, "The run cannot be resumed: the provider holds its conversation, in which the agent would make finished tool calls again. "+
				"Run tools with reins.Step, and name them in the Transport's OwnTools.")
		case finished:
			t.unshown = nil
		default:
			t.unshown = append(t.unshown, refusedAnswer{recording, t.withheld, len(t.lane.amendments)})
		}
		t.lane.amend(t.req.Exchange(a.reply, t.withheld, 0), finished)
	}
}

// refusedAnswer is a recorded one whose calls were all refused. In a stream its
// text leads up to the next answer, so the agent has it only if it has that one.
type refusedAnswer struct {
	recording []byte
	withheld  providers.Withheld
	amendment int // its index in the lane's
}

func (t *agentTurn) showRefused() error {
	for _, r := range t.unshown {
		a, err := t.replay(r.recording)
		if err != nil {
			return err
		}
		t.lane.amendments[r.amendment] = t.req.Exchange(a.reply, r.withheld, t.splice.NextReply())
	}
	t.unshown = nil
	return nil
}

func (l *laneState) amend(a providers.Amendment, finished bool) {
	if l.amendments = append(l.amendments, a); finished {
		l.finished = append(l.finished, a)
	}
}

// takeIn journals what a request brings: the results of tools, or else a message of the user's.
func (t *agentTurn) takeIn(ctx context.Context) error {
	l := t.lane
	if t.req.Background && t.req.HasTools {
		return stop(codeInvalid, "The tool calls of a background response cannot be guarded by a Transport. "+
			`Run tools with reins.Step, and set its OwnTools to "*".`)
	}
	answered, err := t.finishTools(ctx, l.open, nil)
	if err != nil {
		return err
	}
	l.open = slices.DeleteFunc(l.open, func(s *toolStep) bool { return s.State != replay.InFlight })
	for _, s := range answered {
		l.notices = append(l.notices, s.Notices...)
	}
	if p := l.partial; p != nil && len(t.req.Results(1)) > 0 {
		l.amend(t.req.Restoration(p.reply, p.withheld), p.finished)
		l.partial = nil
	}
	if answered != nil {
		return t.checkCountedOnce(answered[0].run)
	}
	text, place := t.req.UserMessage()
	if place == "" || place == l.place || !t.req.HasTools {
		return nil
	}
	run, err := engine.Lend(ctx)
	if l.place = place; err != nil {
		return err
	}
	return t.recordMessage(ctx, run, "message", text)
}

// checkCountedOnce stops an agent that makes steps of its own for the calls that it is handed.
func (t *agentTurn) checkCountedOnce(run *engine.Remote) (err error) {
	viewErr := run.View(func(r *replay.Run) {
		wasHanded := map[string]bool{} // by tool, of its latest step
		for _, s := range r.Steps {
			if s.Kind != schemas.KindTool || t.owns(s.Name) {
				continue
			}
			isHanded := strings.Contains(s.Step, "/"+handed+"/")
			if wasHanded[s.Name] && !isHanded {
				err = stop(codeInvalid, fmt.Sprintf("The agent runs %q with reins.Step, and the Transport makes a step of each call too. "+
					"Name the tool in the Transport's OwnTools, so that it counts once.", s.Name))
			}
			wasHanded[s.Name] = isHanded
		}
	})
	return cmp.Or(viewErr, err)
}

// callModel makes the next model step. If that is recorded, the agent has had
// nothing of the answer yet, and the recording is returned beside it.
func (t *agentTurn) callModel(ctx context.Context) (_ *answer, recording []byte, err error) {
	l := t.lane
	if !t.req.FixedOutput {
		if notices := append(l.notices, engine.Notices(ctx)...); notices != nil {
			l.amend(t.req.Note(noteText(notices)), false)
		}
		l.notices = nil
	}
	call, m := t.modelCall(t.req.Amend(l.amendments), engine.Now(ctx))
	call.Args = t.arguments(m.req.Body())
	if t.req.Amend(l.finished) != t.req { // the agent wrote those calls in its own way when the step was recorded
		if err := engine.TakeAsRecorded(ctx, call); err != nil {
			return nil, nil, err
		}
	}
	var live atomic.Pointer[answer]
	var tried atomic.Bool
	call.Decode = func(data []byte) error {
		recording = data
		return nil
	}
	call.Run = func(ctx context.Context) ([]byte, error) {
		if tried.Swap(true) && t.out.streaming() {
			return nil, errors.New("the stream timed out after the agent had read a part of it")
		}
		if err := t.showRefused(); err != nil {
			return nil, err
		}
		a, data, err := t.attempt(ctx, m)
		live.Store(a)
		return data, err
	}
	switch err := engine.Step(ctx, call); {
	case recording == nil:
		return nil, nil, cmp.Or(err, errors.New("the step has no recorded answer"))
	case live.Load() != nil:
		return live.Load(), nil, nil
	}
	a, err := t.peek(recording)
	return a, recording, err
}

// attempt is the function of a model step. It returns the answer, and that as it is stored.
func (t *agentTurn) attempt(ctx context.Context, m *meter) (*answer, []byte, error) {
	askCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.reading, func() { cancel(context.Cause(t.reading)) })()
	a := t.ask(askCtx, m.request(), nil)
	data, report, err := t.account(a, m)
	if engine.Tell(ctx, report); a.err != nil && ctx.Err() != nil {
		return nil, nil, context.Cause(ctx) // the run has stopped, and makes the call again if it is resumed
	}
	return a, data, err
}

// hand admits an answer's calls, and sets which are withheld. finished says that
// an earlier session has made some of them.
func (t *agentTurn) hand(ctx context.Context, a *answer) (finished bool, err error) {
	calls := a.calls()
	t.withheld = make(providers.Withheld, len(calls))
	if !slices.ContainsFunc(calls, func(call providers.ToolCall) bool { return !t.owns(call.Name) }) {
		return false, nil
	}
	run, err := engine.Lend(ctx)
	if err != nil {
		return false, err
	}
	var steps []*toolStep
	for i, call := range calls {
		if !t.owns(call.Name) {
			steps = append(steps, t.toolStep(run, toolKey(handed, i, call.ID), call))
		}
	}
	if err := admitTools(ctx, steps, func(undecided []*toolStep) error {
		if err := t.checkCountedOnce(run); err != nil {
			return err
		}
		return run.AwaitPerson(ctx, keysOf(undecided)...)
	}); err != nil {
		return false, err
	}
	for _, s := range steps {
		switch _, i, _ := splitToolKey(s.key); s.State {
		case replay.Refused:
			t.withheld[i] = providers.Refusal(s.Message)
		case replay.Done:
			if t.withheld[i], err = s.recordedResult(ctx); err != nil {
				return false, err
			}
			finished, t.lane.notices = true, append(t.lane.notices, s.Notices...)
		default:
			t.lane.open = append(t.lane.open, s)
		}
	}
	if t.lane.partial = nil; t.withheld.Any() && !t.withheld.All() {
		t.lane.partial = &partialAnswer{a.reply, t.withheld, finished}
	}
	return finished, nil
}

func (s *toolStep) recordedResult(ctx context.Context) (*providers.ToolResult, error) {
	data, err := s.run.Fetch(ctx, s.Output)
	if len(data) == 0 && s.Failure != nil {
		return providers.Refusal(s.Failure.Message), err
	}
	return &providers.ToolResult{Result: data, Failed: s.Failure != nil}, err
}

func (t *agentTurn) gate(context.Context, int, *answer) (providers.Withheld, error) {
	return t.withheld, nil
}

func (t *agentTurn) refused(_ context.Context, _ int, exchange providers.Amendment) error {
	t.lane.Lock()
	defer t.lane.Unlock()
	t.lane.amend(exchange, false)
	return nil
}
