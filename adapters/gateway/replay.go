package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Replay answers requests from a recorded run and its descendants. A request
// gets the answer that an equal one got, each recorded answer once.
type Replay struct {
	run      *replay.Run
	runTools bool
	stopped  chan struct{}

	mu    sync.Mutex
	turns []*replay.Step // the first round of each turn not yet answered, oldest first
	total int
	why   *ReplayStop
}

// ReplayStop says why a replay cannot go on.
type ReplayStop struct {
	Message string
	// Halt is the reason, where the recorded run was halted at this point.
	Halt schemas.Reason
	// AtTool means that the next answer has a tool call, and tools may not run.
	AtTool bool
}

func (s *ReplayStop) Error() string { return s.Message }

// NewReplay returns a Replay of a run whose tree was loaded with its payloads.
// Unless runTools is set it stops before it would hand out a tool call, which the client would run again.
func NewReplay(run *replay.Run, runTools bool) (*Replay, error) {
	p := &Replay{run: run, runTools: runTools, stopped: make(chan struct{})}
	for m := range run.Family() {
		for _, s := range m.Steps {
			if s.Kind == schemas.KindModel && s.Result != nil && s.Step == roundKey(turnOf(s.Step), 0) && !interruptedByClient(s) {
				p.turns = append(p.turns, s)
			}
		}
	}
	if p.total = len(p.turns); p.total == 0 || !run.Tree.Root.Start.Remote {
		return nil, fmt.Errorf("run %q has no answer that came through the gateway", run.ID())
	}
	slices.SortStableFunc(p.turns, func(a, b *replay.Step) int { return a.At.Compare(b.At) })
	return p, nil
}

// interruptedByClient reports whether nobody got the step's answer.
func interruptedByClient(s *replay.Step) bool {
	return s.Failure() != nil && s.Failure().Kind == schemas.FailureInterrupted
}

// Stopped is closed once the replay has turned a request down.
func (p *Replay) Stopped() <-chan struct{} { return p.stopped }

// Progress returns how many of the recorded answers were given, and why the replay stopped, if it did.
func (p *Replay) Progress() (given, total int, why *ReplayStop) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total - len(p.turns), p.total, p.why
}

func (p *Replay) serve(ctx context.Context, x *relay) error {
	if x.req == nil {
		return &providers.Problem{Code: codeReplay, Message: "A replay answers only model calls.", Status: http.StatusNotFound}
	}
	first, err := p.take(x.req)
	if err == nil {
		err = x.turn(ctx, replayedTurn{p, x, first})
	}
	why, ok := errors.AsType[*ReplayStop](err)
	if !ok {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.why == nil {
		p.why = why
		close(p.stopped)
	}
	return stop(codeReplay, why.Message)
}

func (p *Replay) take(req *providers.Request) (*replay.Step, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fingerprint := req.Fingerprint() + "."
	i := slices.IndexFunc(p.turns, func(s *replay.Step) bool { return strings.HasPrefix(s.Step, fingerprint) })
	switch {
	case p.why != nil:
		return nil, p.why
	case i >= 0:
		first := p.turns[i]
		p.turns = slices.Delete(p.turns, i, i+1)
		return first, nil
	case len(p.turns) == 0:
		return nil, p.end()
	}
	next := p.turns[0]
	was, err := p.run.Tree.Text(next.Args)
	if err != nil {
		return nil, err
	}
	difference := replay.Difference(was, secrets.MaskFields(providers.OneLine(req.Body())))
	return nil, &ReplayStop{Message: fmt.Sprintf("The request is not that of the recorded %s: %s.", next.Label(), difference)}
}

// end is the answer to a request past the recording.
func (p *Replay) end() error {
	if halt := p.run.Halt; halt != nil {
		return &ReplayStop{Halt: halt.Reason, Message: fmt.Sprintf("The recorded run was halted here (%s): %s", halt.Reason, halt.Message)}
	}
	return &ReplayStop{Message: "The recording ends before this request."}
}

type replayedTurn struct {
	*Replay
	relay *relay
	first *replay.Step
}

func (t replayedTurn) answer(_ context.Context, round int) (*answer, error) {
	s := t.first.Run.Step(roundKey(turnOf(t.first.Step), round))
	if s == nil || s.Result == nil {
		return nil, t.end()
	}
	data, err := t.run.Tree.Text(s.Output())
	if err != nil {
		return nil, err
	}
	return t.relay.replay(data)
}

func (t replayedTurn) gate(_ context.Context, round int, a *answer) (withheld providers.Withheld, err error) {
	for i, call := range a.calls() {
		switch s := t.first.Run.Step(toolKey(roundKey(turnOf(t.first.Step), round), i, call.ID)); {
		case s != nil && s.State == replay.Refused:
			withheld = append(withheld, providers.Refusal(s.Refusal.Message))
		case s == nil || len(s.Attempts) == 0 || interruptedByClient(s):
			return nil, t.end()
		case !t.runTools:
			return nil, &ReplayStop{AtTool: true, Message: fmt.Sprintf("The next answer has the tool call of %s, which the command would run again.", s.Label())}
		default:
			withheld = append(withheld, nil)
		}
	}
	return withheld, nil
}

func (replayedTurn) refused(context.Context, int, providers.Amendment) error { return nil }
