package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Call is a model call or a tool call.
type Call struct {
	Kind     schemas.Kind
	Name     string
	Args     []byte // one line of JSON
	Effect   schemas.Effect
	Estimate *schemas.Usage
	Timeout  time.Duration
	Poll     bool
	Identity []string
	// Fit takes the place of Estimate, for a call that can make itself smaller. It
	// runs under the tree's lock, and its last answer is the one admitted.
	Fit func(Room) Fit

	Run Func
	// ReadBack finds out whether a call with an unknown outcome took effect. It
	// returns the result if so, and nil if not.
	ReadBack Func
	// Decode is given the result, live or recorded.
	Decode func([]byte) error

	digest string
	masked []byte
	cut    *journal.Packed // set by Use
}

func (c *Call) validate() error {
	err := CheckText("the name", c.Name, MaxName, true)
	if c.Timeout < 0 || (c.Effect != "" && !slices.Contains(schemas.Effects, c.Effect)) {
		err = errors.Join(err, schemas.ToolPolicy{Effect: c.Effect, Timeout: c.Timeout}.Validate())
	}
	if sizeErr := CheckSize(c.Args); sizeErr != nil {
		err = errors.Join(err, fmt.Errorf("the arguments: %w", sizeErr))
	}
	if c.Estimate != nil {
		if usageErr := c.Estimate.Validate(); usageErr != nil {
			err = errors.Join(err, fmt.Errorf("the estimate: %w", usageErr))
		}
	}
	if err != nil {
		return fmt.Errorf("step %q: %w", schemas.Clip(c.Name, 80), err)
	}
	return nil
}

// step is a Call at its position.
type step struct {
	position
	call *Call
	id   schemas.Call
	args []byte // with secret-named fields masked

	proposal *proposal // made when first needed, which a replay never does
}

func newStep(p position, call *Call) *step {
	if call.digest == "" {
		call.digest = schemas.CallDigest(call.Name, call.Args)
	}
	if call.cut == nil {
		call.masked = secrets.MaskFields(call.Args)
	}
	return &step{position: p, call: call, id: schemas.Call{Step: p.key, Kind: call.Kind, Name: call.Name, Digest: call.digest}, args: call.masked}
}

// Arguments are a call's, made ready to be stored. For a long conversation that
// takes as long as a commit, so a caller may do it while it waits for something else.
type Arguments struct {
	given, masked []byte
	cut           journal.Packed
}

// Prepare takes one line of JSON.
func Prepare(args []byte) *Arguments {
	masked := secrets.MaskFields(args)
	return &Arguments{args, masked, journal.Cut(masked)}
}

// Use sets the arguments of a call that has its name.
func (c *Call) Use(a *Arguments) {
	c.Args, c.masked, c.cut, c.digest = a.given, a.masked, &a.cut, schemas.CallDigest(c.Name, a.given)
}

// open reports whether the guards are to be asked for an attempt at the step.
func (s *step) open(rec *record) bool {
	return rec == nil || rec.State == replay.Ready || (rec.State == replay.Asking && rec.Ask.Request.Digest != s.id.Digest)
}

// Step makes a call, or answers it from the log.
func Step(ctx context.Context, call *Call) error {
	if err := call.validate(); err != nil {
		return err
	}
	p, err := enter(ctx)
	if err != nil {
		return err
	}
	defer p.leave()
	s := newStep(p, call)
	rec, err := p.recall(s.id, s.args)
	var live []byte
	for err == nil {
		switch {
		case s.open(rec):
			rec, live, err = s.attempt(ctx, rec)
		case rec.State == replay.Asking:
			return s.waitFor(rec, schemas.NeedsApproval, guards.ApprovalMessage(call.Name, rec.Ask.Request.Why))
		case rec.State == replay.InDoubt:
			rec, err = s.readBack(rec)
		case rec.State == replay.InFlight: // in a dry run, or in another worker's hands
			return p.notOurs()
		default:
			return p.deliver(rec, live, call.Decode)
		}
	}
	return err
}

// waitFor parks the lane until a person has dealt with the step.
func (s *step) waitFor(rec *record, reason schemas.Reason, message string) error {
	if err := s.stopError(); err != nil {
		return err
	}
	return s.park(schemas.RunParked{Reason: reason, Message: message, Evidence: evidence(rec.Number)}, nil)
}

func (p position) notOurs() error {
	if p.dry {
		return p.endOfRecording()
	}
	p.cancel(ErrTakenOver)
	return p.stopError()
}

// Backoff between attempts doubles from the first to the longest, less up to half for jitter.
const firstBackoff, longestBackoff = 250 * time.Millisecond, 30 * time.Second

// attempt takes the step one attempt further, and returns its state after that.
func (s *step) attempt(ctx context.Context, before *record) (rec *record, live []byte, err error) {
	if rec, err = s.admitAttempt(ctx, before); err != nil || rec.State != replay.InFlight {
		return rec, nil, err
	}
	if rec, live, err = s.execute(ctx, s.ctx, rec); err == nil {
		err = s.enforceAfter(rec)
	}
	return rec, live, err
}

// admitAttempt backs off, if an attempt has failed before, and asks the guards.
func (s *step) admitAttempt(ctx context.Context, before *record) (_ *record, err error) {
	if s.proposal == nil {
		if s.proposal, err = s.propose(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case before == nil || before.Tries == 0:
	case before.Tries >= int(s.policy.Attempts) && !before.Effect.Repeatable():
		s.proposal.Extra = append(s.proposal.Extra, guards.Verdict{
			Action: guards.Refuse, Guard: schemas.GuardRetry,
			Message: fmt.Sprintf("The call of %q failed %d times, and had no effect.", s.call.Name, before.Tries),
		})
	default:
		pause := min(firstBackoff<<min(before.Tries-1, 10), longestBackoff)
		if err := s.sleepUntil(ctx, s.engine.Store.Now().Add(pause-rand.N(pause/2))); err != nil {
			return nil, err
		}
	}
	return s.admit(ctx, s.proposal)
}

// enforceAfter records the halt that a result has made due. The step's own
// result still reaches the agent, as it will on a replay.
func (s *step) enforceAfter(rec *record) error {
	err := s.enforce()
	if err != nil && rec.State == replay.Done && errors.As(err, new(*StopError)) {
		return nil
	}
	return err
}

func (s *step) propose(ctx context.Context) (*proposal, error) {
	call := s.call
	prop := &proposal{Request: replay.Request{Call: s.id, Effect: schemas.Read}, args: s.args, estimate: call.Estimate, fit: call.Fit, cut: call.cut}
	if call.Kind == schemas.KindTool {
		prop.Effect, prop.Poll, prop.Print = call.Effect, call.Poll, loops.PrintCall(call.Name, call.Args, call.Identity)
		prop.Under(s.policy.Tool(call.Name), call.Args)
	}
	var err error
	if prop.Extra, prop.escalation, err = s.askOwnGuards(ctx, call, prop.Effect); err != nil {
		return nil, err
	}
	prop.gate = func(hold schemas.Usage) string {
		if call.Kind != schemas.KindTool {
			return ""
		}
		return guards.Approval(s.policy, call.Name, prop.Effect, call.Args, hold)
	}
	prop.start = func(tx *journal.TreeTx, r *replay.Run, d replay.Decision, args journal.Packed) {
		intent := &schemas.StepIntent{
			On: r.On(), Call: s.id, Effect: prop.Effect, Poll: prop.Poll, Hold: prop.Hold, OutputCap: prop.outputCap, Print: prop.Print,
			TimeoutUS: r.Timeout(s.id, call.Timeout, s.engine.Store.Fleet(), tx.Now).Microseconds(),
		}
		if s.engine.Unguarded {
			intent.TimeoutUS = time.Hour.Microseconds()
		}
		earlier := r.Step(s.key)
		if earlier != nil {
			intent.Attempt = len(earlier.Attempts)
		}
		if intent.Attempt == 0 {
			intent.Notices = d.Notices
		}
		if intent.Attempt == 0 || earlier.Last().Intent.Digest != s.id.Digest {
			intent.Args = args.Add(tx)
		}
		tx.Add(intent)
	}
	return prop, nil
}

const (
	// Margin is how long after an attempt's deadline a read-back's "not done"
	// starts to count. Until then a frozen worker may yet wake and act.
	Margin = 5 * time.Second
	// A read-back that says "not done" too early is asked again this often.
	readBackEvery = 30 * time.Second
)

// readBack settles a step that is in doubt, or parks the lane.
func (s *step) readBack(rec *record) (*record, error) {
	doubt := func(because string) error {
		return s.waitFor(rec, schemas.InDoubt, fmt.Sprintf("Nobody knows whether %s took effect, and %s.", rec.Label(), because))
	}
	if s.dry {
		return nil, s.endOfRecording()
	}
	if s.call.ReadBack == nil {
		return nil, doubt("it has no read-back")
	}
	for {
		now, safe := s.engine.Store.Now(), rec.attempt.Deadline().Add(Margin)
		result, err := s.askReadBack(rec)
		if err != nil {
			return nil, doubt("its read-back failed: " + schemas.Clip(err.Error(), 200))
		}
		if result != nil || !now.Before(safe) {
			return s.resolve(rec, result)
		}
		if err := s.stopError(); err != nil {
			return nil, err
		}
		if err := s.sleepUntil(s.ctx, now.Add(min(safe.Sub(now), readBackEvery))); err != nil {
			return nil, err
		}
		if rec, err = s.look(); err != nil || rec.State != replay.InDoubt {
			return rec, err
		}
	}
}

// askReadBack runs even after a halt, though then only briefly.
func (s *step) askReadBack(rec *record) ([]byte, error) {
	ctx, cancel := s.engine.Store.Clock.WithTimeout(context.WithoutCancel(s.ctx), max(rec.attempt.Intent.Timeout(), agentGrace))
	defer cancel()
	defer context.AfterFunc(s.ctx, func() { time.AfterFunc(agentGrace/2, cancel) })()
	answer := make(chan returned, 1)
	spawn(func() ([]byte, error) { return s.call.ReadBack(s.stepContext(ctx, rec, &meter{})) },
		func(data []byte, err error) { answer <- returned{data, err} })
	select {
	case got := <-answer:
		return got.data, got.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *step) resolve(doubted *record, result []byte) (rec *record, err error) {
	packed, err := journal.Pack(s.tree, result)
	if err != nil {
		return nil, s.fail(err)
	}
	err = s.commit(func(tx *journal.TreeTx, r *replay.Run) {
		tx.Add(&schemas.StepResolved{On: r.On(), Step: s.key, Attempt: doubted.attempts - 1, Done: result != nil, Result: packed.Add(tx)})
		rec = recordOf(r.Step(s.key))
	})
	return rec, err
}
