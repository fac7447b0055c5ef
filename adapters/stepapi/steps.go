package stepapi

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// The verdicts on a step.
const (
	VerdictRun      = "run"      // make the call, then finish it
	VerdictRecorded = "recorded" // here is its result or error
	VerdictInDoubt  = "in_doubt" // it may have happened: read it back, or wait for a person
	VerdictWait     = "wait"     // begin it again
	VerdictRefused  = "refused"  // it will not be made: give the model the message
	VerdictHalted   = "halted"   // the run is over
	VerdictParked   = "parked"   // the run needs an operator before it can go on
)

// Verdict tells a client what to do about a step.
type Verdict struct {
	Verdict string `json:"verdict"`
	Reason  string `json:"reason,omitzero"`
	Message string `json:"message,omitzero"`

	Step           int       `json:"step,omitzero"`
	Attempt        *int      `json:"attempt,omitzero"`
	Deadline       time.Time `json:"deadline,omitzero"`
	IdempotencyKey string    `json:"idempotency_key,omitzero"`

	Result  jsontext.Value   `json:"result,omitzero"`
	Error   *schemas.Failure `json:"error,omitzero"`
	Notices []schemas.Notice `json:"notices,omitempty"`
}

// verdictOf turns the errors that are answers into verdicts.
func verdictOf(err error) (Verdict, error) {
	if stop, ok := errors.AsType[*engine.StopError](err); ok {
		v := Verdict{Verdict: VerdictHalted, Reason: string(stop.Reason), Message: stop.Message}
		if stop.Parked {
			v.Verdict = VerdictParked
		}
		return v, nil
	}
	if refusal, ok := errors.AsType[*engine.Refusal](err); ok {
		return Verdict{Verdict: VerdictRefused, Reason: string(refusal.Guard), Message: refusal.Message}, nil
	}
	if errors.Is(err, errWaited) {
		return Verdict{Verdict: VerdictWait, Reason: "no_room", Message: "Other steps or children hold the room that it needs."}, nil
	}
	if errors.Is(err, engine.ErrTooEarly) {
		return Verdict{Verdict: VerdictWait, Reason: "too_early", Message: "It counts as not done only " + engine.Margin.String() + " after its deadline."}, nil
	}
	return Verdict{}, err
}

func answer(ctx context.Context, run *engine.Remote, st engine.Standing, err error) (Verdict, error) {
	if err != nil {
		v, err := verdictOf(err)
		v.Deadline = st.Deadline
		return v, err
	}
	v := Verdict{Verdict: VerdictWait, Message: st.Message, Step: st.Number}
	if st.Started || st.State == replay.InFlight || st.State == replay.InDoubt {
		v.Attempt, v.Deadline, v.IdempotencyKey = &st.Attempt, st.Deadline, st.IdempotencyKey
	}
	switch st.State {
	case replay.InFlight:
		if v.Reason = string(replay.InFlight); st.Started {
			v.Verdict, v.Reason = VerdictRun, ""
		}
	case replay.Asking:
		v.Reason = string(schemas.NeedsApproval)
	case replay.Ready:
		v.Reason = "retry"
	case replay.InDoubt:
		v.Verdict = VerdictInDoubt
	case replay.Refused:
		v.Verdict, v.Reason, v.Notices = VerdictRefused, string(st.Guard), st.Notices
	case replay.Done:
		v.Verdict, v.Error, v.Notices = VerdictRecorded, st.Failure, st.Notices
		if v.Error == nil {
			v.Result, err = run.Fetch(ctx, st.Output)
		}
	}
	return v, err
}

func checkKey(key string) error {
	if err := engine.CheckText("the key", key, engine.MaxName, true); err != nil {
		return badRequest{err}
	}
	return nil
}

// checkStep refuses a request about a step that has no key, or no session to be fenced by.
func checkStep(session InSession, key string) error {
	if session.Session == "" {
		return badf("the session is missing: choose a new random one for each start, and send it with every request")
	}
	return checkKey(key)
}

func oneLine(v jsontext.Value) []byte {
	if len(v) == 0 || v.Compact() != nil { // it was valid when it was read
		return nil
	}
	return v
}

// canonical sorts an object's keys, whose order many languages do not keep from one run to the next.
func canonical(v jsontext.Value) []byte {
	_ = v.Format(jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(true)) // what does not format is left as it is
	return oneLine(v)
}

// BeginRequest asks whether a call may be made.
type BeginRequest struct {
	InSession
	Key      string         `json:"key"`
	Kind     schemas.Kind   `json:"kind,omitzero"`
	Name     string         `json:"name"`
	Args     jsontext.Value `json:"args,omitzero"`
	Effect   schemas.Effect `json:"effect,omitzero"`
	Estimate *schemas.Usage `json:"estimate,omitzero"`
	Timeout  time.Duration  `json:"timeout,omitzero"`
	Poll     bool           `json:"poll,omitzero"`
	Identity []string       `json:"identity,omitempty"`
	// ReadBack says that the client can settle a doubt, so that none parks the run.
	ReadBack bool           `json:"read_back,omitzero"`
	Wait     *time.Duration `json:"wait,omitzero"`
}

// leastWait gives even an impatient request the time to be admitted.
const leastWait = 2 * time.Second

func (a *API) begin(ctx context.Context, run *engine.Remote, in BeginRequest) (Verdict, error) {
	call := &engine.Call{
		Kind: cmp.Or(in.Kind, schemas.KindTool), Name: in.Name, Args: canonical(in.Args), Effect: in.Effect,
		Estimate: in.Estimate, Timeout: in.Timeout, Poll: in.Poll, Identity: in.Identity,
	}
	if err := checkStep(in.InSession, in.Key); err != nil {
		return Verdict{}, err
	}
	if !call.Kind.IsCall() {
		return Verdict{}, badf("a step's kind is tool or model")
	}
	if call.Args == nil {
		call.Args = []byte("null")
	}
	personCtx, cancel := a.waiting(ctx, in.Wait, 0)
	defer cancel()
	for {
		admitCtx, cancel := a.waiting(ctx, in.Wait, leastWait)
		st, err := run.Begin(admitCtx, in.Key, call)
		if cancel(); err != nil || (st.State != replay.Asking && (st.State != replay.InDoubt || in.ReadBack)) {
			return answer(ctx, run, st, err)
		}
		if err := run.AwaitPerson(personCtx, in.Key); errors.Is(err, errWaited) {
			return answer(ctx, run, st, nil)
		} else if err != nil {
			return verdictOf(err)
		}
	}
}

// FinishRequest says how an attempt ended.
type FinishRequest struct {
	InSession
	Key     string         `json:"key"`
	Attempt *int           `json:"attempt"`
	Result  jsontext.Value `json:"result,omitzero"`
	Error   *CallError     `json:"error,omitzero"`
	Model   string         `json:"model,omitzero"`
	Usage   *schemas.Usage `json:"usage,omitzero"`
}

// CallError is the error of a call.
type CallError struct {
	Message string `json:"message"`
	Code    string `json:"code,omitzero"`
	// Transient marks an error that may pass, and after which the call may or may not have happened.
	Transient bool `json:"transient,omitzero"`
}

const maxError = 2 << 10

func (a *API) finish(ctx context.Context, run *engine.Remote, in FinishRequest) (Verdict, error) {
	report, result := engine.Report{Model: in.Model, Usage: in.Usage}, oneLine(in.Result)
	switch err := checkStep(in.InSession, in.Key); {
	case err != nil:
		return Verdict{}, err
	case in.Attempt == nil:
		return Verdict{}, badf("the attempt is missing: send the one that begin gave")
	case in.Usage != nil && in.Usage.Validate() != nil:
		return Verdict{}, badf("the usage: %w", in.Usage.Validate())
	case in.Error != nil:
		report.Failure = &schemas.Failure{Kind: schemas.FailureError, Code: schemas.Clip(in.Error.Code, engine.MaxName), Message: schemas.Clip(in.Error.Message, maxError)}
		if result, report.Unknown = nil, in.Error.Transient; report.Unknown {
			report.Failure.Kind = schemas.FailureTransient
		}
	case result == nil:
		result = []byte("null")
	}
	st, err := run.Finish(ctx, in.Key, *in.Attempt, result, report, true)
	return answer(ctx, run, st, err)
}

// ResolveRequest says what a read-back found.
type ResolveRequest struct {
	InSession
	Key    string         `json:"key"`
	Done   *bool          `json:"done"`
	Result jsontext.Value `json:"result,omitzero"`
}

func (a *API) resolve(ctx context.Context, run *engine.Remote, in ResolveRequest) (Verdict, error) {
	var result []byte
	switch err := checkStep(in.InSession, in.Key); {
	case err != nil:
		return Verdict{}, err
	case in.Done == nil:
		return Verdict{}, badf("done is missing: say whether the call took effect")
	case *in.Done:
		if result = oneLine(in.Result); result == nil {
			result = []byte("null")
		}
	}
	st, err := run.Resolve(ctx, in.Key, result)
	return answer(ctx, run, st, err)
}

// RecordRequest stores a value that a replay must see again, such as the time or a user's message.
type RecordRequest struct {
	InSession
	Key     string         `json:"key"`
	Value   jsontext.Value `json:"value"`
	Message bool           `json:"message,omitzero"`
}

func (a *API) record(ctx context.Context, run *engine.Remote, in RecordRequest) (Verdict, error) {
	if err := checkStep(in.InSession, in.Key); err != nil {
		return Verdict{}, err
	}
	if len(in.Value) == 0 {
		return Verdict{}, badf("the value is missing")
	}
	kind := schemas.KindValue
	if in.Message {
		kind = schemas.KindMessage
	}
	stored, err := run.Record(ctx, in.Key, kind, in.Key, oneLine(in.Value))
	if err != nil {
		return verdictOf(err)
	}
	return Verdict{Verdict: VerdictRecorded, Result: stored}, nil
}
