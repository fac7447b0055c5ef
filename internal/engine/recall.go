package engine

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// record is a copy of a step's state, safe to read outside the Writer's lock.
type record struct {
	replay.Step
	attempt  replay.Attempt // the last
	attempts int
	approved bool
	child    string // path
}

func recordOf(s *replay.Step) *record {
	if s == nil {
		return nil
	}
	rec := &record{Step: *s, attempts: len(s.Attempts), approved: s.Approved(s.Digest)}
	if a := s.Last(); a != nil {
		rec.attempt = *a
	}
	if s.Child != nil {
		rec.child = s.Child.Path
	}
	return rec
}

func (p position) look() (rec *record, err error) {
	err = p.view(func(r *replay.Run) { rec = recordOf(r.Step(p.key)) })
	return rec, err
}

// recall returns what the log has at this position, or nil if the call is new.
// If the log has something else there, it parks the run. args is what may be stored of them.
func (p position) recall(call schemas.Call, args []byte) (*record, error) {
	if !p.script.resumed {
		return nil, nil
	}
	rec, err := p.look()
	switch {
	case err != nil:
		return nil, err
	case rec == nil:
		return p.recallMoved(call, args)
	case rec.Call == call || (rec.Accepted && rec.State == replay.Done && rec.Kind == call.Kind && rec.Name == call.Name):
		p.mu.Lock()
		defer p.mu.Unlock()
		p.script.reach(rec.Place)
		return rec, nil
	case rec.Ask != nil && rec.attempts == 0 && rec.State != replay.Refused && call.Kind.IsCall() && !p.dry:
		return p.recallMoved(call, args) // it never ran, and its approval does not pass to another call
	}
	return nil, p.diverge(p.key, call, args)
}

// movedPatience is how long a new effect waits for a concurrent lane to replay an identical one.
const movedPatience = 2 * time.Second

// recallMoved keeps a call at a new position from repeating an effect that is recorded at another.
func (p position) recallMoved(call schemas.Call, args []byte) (*record, error) {
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		p.mu.Lock()
		twin, alone := p.script.twinOf(call.Digest), p.busy == 1 || len(p.parks) > 0
		p.mu.Unlock()
		if twin == "" {
			break
		}
		if (alone && p.lane.prefix == p.rootLane().prefix) || time.Since(began) > movedPatience {
			return nil, p.diverge(twin, call, args)
		}
	}
	p.mu.Lock()
	earlier, clash := p.script.takeEarlier(call)
	p.mu.Unlock()
	switch {
	case earlier == "":
		return nil, nil
	case clash:
		return nil, p.diverge(earlier, call, args)
	}
	err := p.commit(func(tx *journal.TreeTx, r *replay.Run) {
		tx.Add(&schemas.StepMatched{On: r.On(), Call: call, Recorded: earlier})
	})
	if err != nil {
		return nil, err
	}
	return p.look()
}

// diverge parks the run, and says how the call differs from the recorded step.
func (p position) diverge(recordedKey string, call schemas.Call, args []byte) error {
	var rec *record
	if err := p.view(func(r *replay.Run) { rec = recordOf(r.Step(recordedKey)) }); err != nil {
		return err
	}
	difference := fmt.Sprintf("the code now calls the %s %q there", call.Kind, call.Name)
	switch {
	case rec.Name != call.Name || rec.Kind != call.Kind:
	case rec.Digest == call.Digest:
		difference = "the code now makes that call at another position"
	default:
		was, err := p.fetch(rec.Args)
		if err != nil {
			return err
		}
		difference = replay.Difference(was, args)
	}
	return p.park(schemas.RunParked{
		Reason: schemas.Diverged, Evidence: evidence(rec.Number),
		Message:    fmt.Sprintf("The code no longer matches the recorded %s: %s.", rec.Label(), difference),
		Divergence: &schemas.Divergence{Recorded: recordedKey, Name: call.Name, Digest: call.Digest},
	}, args)
}

// unreadable parks a run whose recorded result does not fit the type that the code now wants.
func (p position) unreadable(rec *record, cause error) error {
	return p.park(schemas.RunParked{
		Reason: schemas.Diverged, Evidence: evidence(rec.Number), Divergence: &schemas.Divergence{Recorded: p.key},
		Message: fmt.Sprintf("The code cannot read the recorded result of %s: %s.", rec.Label(), schemas.Clip(cause.Error(), maxMessage)),
	}, nil)
}

func evidence(number int) []int {
	if number == 0 {
		return nil
	}
	return []int{number}
}

func (s *session) fetch(p *schemas.Payload) ([]byte, error) {
	if p == nil {
		return nil, nil
	}
	data, err := s.fetcher.Fetch(s.engine.Store.Context(), *p)
	return data, s.fail(err)
}

// deliver gives the agent what a step that is over has for it. live is the
// step's output if the session produced it.
func (p position) deliver(rec *record, live []byte, decode func([]byte) error) error {
	p.mu.Lock()
	for _, n := range rec.Notices {
		p.notices = append(p.notices, notice{n, p.key})
	}
	p.mu.Unlock()
	stepError := func(kind schemas.FailureKind, code, message string) error {
		return &StepError{rec.Name, kind, code, message, p.session, p.key, rec.Kind == schemas.KindModel}
	}
	if r := rec.Refusal; r != nil && r.Guard == "" {
		return stepError(schemas.FailureInterrupted, "", r.Message)
	} else if r != nil {
		return &Refusal{r.Guard, r.Message}
	}
	data := live
	if data == nil {
		var err error
		if data, err = p.fetch(rec.Output()); err != nil {
			return err
		}
	}
	failure := rec.Failure()
	if failure != nil && failure.Clipped {
		var whole string
		if err := json.Unmarshal(data, &whole, jsontext.AllowInvalidUTF8(true)); err != nil {
			return p.fail(err)
		}
		return stepError(failure.Kind, failure.Code, whole)
	}
	if data != nil && decode != nil {
		if err := decode(data); err != nil {
			return p.unreadable(rec, err)
		}
	}
	if failure != nil {
		return stepError(failure.Kind, failure.Code, failure.Message)
	}
	return nil
}
