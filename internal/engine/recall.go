package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// script is what earlier sessions recorded and this one has not reached yet.
type script struct {
	steps   []*scripted            // in order
	byKey   map[string]*scripted   // this era's
	effects map[string]int         // by digest, this era's that changed something or may have
	earlier map[string][]*scripted // by name, those from before an accepted divergence
}

type scripted struct {
	schemas.Call
	accepted bool
	effect   bool
	needed   bool // a session that ends without reaching it has diverged
	reached  bool
}

func newScript(r *replay.Run) script {
	if len(r.Steps) == 0 {
		return script{}
	}
	sc := script{byKey: make(map[string]*scripted, len(r.Steps)), effects: map[string]int{}, earlier: map[string][]*scripted{}}
	for _, s := range r.Steps {
		if s.Role != "" {
			continue
		}
		ran := s.State == replay.Done || s.Unknown || s.State == replay.InFlight
		step := &scripted{Call: s.Call, accepted: s.Accepted, effect: ran && s.Effect != schemas.Read}
		if s.Era != r.Era {
			if ran || s.Ask != nil {
				sc.earlier[s.Name] = append(sc.earlier[s.Name], step)
			}
			continue
		}
		step.needed = ran
		sc.steps, sc.byKey[s.Step] = append(sc.steps, step), step
		if step.effect {
			sc.effects[s.Digest]++
		}
	}
	return sc
}

func (sc *script) reach(key string) {
	if step := sc.byKey[key]; step != nil && !step.reached {
		if step.reached = true; step.effect {
			sc.effects[step.Digest]--
		}
	}
}

// unreached returns the key of the first step that match accepts and the session has not reached.
func (sc *script) unreached(match func(*scripted) bool) string {
	if i := slices.IndexFunc(sc.steps, func(s *scripted) bool { return !s.reached && match(s) }); i >= 0 {
		return sc.steps[i].Step
	}
	return ""
}

// takeEarlier finds the step from before an accepted divergence that a call
// stands for. The same call takes its record. A model call or a value takes the
// next of its name, since later effects were based on it. A read with other
// arguments runs afresh. An effect with other arguments may be the same act or
// another, so it clashes unless an operator has accepted that for this very step.
func (sc *script) takeEarlier(call schemas.Call) (key string, clash bool) {
	steps := sc.earlier[call.Name]
	find := func(match func(*scripted) bool) int {
		return slices.IndexFunc(steps, func(s *scripted) bool { return s.Kind == call.Kind && match(s) })
	}
	i := find(func(s *scripted) bool { return s.Digest == call.Digest })
	if i < 0 {
		i = find(func(s *scripted) bool { return s.accepted && s.effect })
	}
	if i < 0 {
		i = find(func(s *scripted) bool { return s.effect || s.Kind != schemas.KindTool })
		if i < 0 {
			return "", false
		}
		if steps[i].effect {
			return steps[i].Step, true
		}
	}
	key = steps[i].Step
	if i == 0 {
		sc.earlier[call.Name] = steps[1:]
	} else {
		sc.earlier[call.Name] = slices.Delete(steps, i, i+1)
	}
	return key, false
}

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
	if p.script.byKey == nil {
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
		p.script.reach(p.key)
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
		var twin string
		if p.script.effects[call.Digest] > 0 {
			twin = p.script.unreached(func(s *scripted) bool { return s.effect && s.Digest == call.Digest })
		}
		alone := p.busy == 1 || len(p.parks) > 0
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
