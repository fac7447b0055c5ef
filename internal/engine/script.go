package engine

import (
	"slices"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// script is what earlier sessions recorded, and how much of it this one has reached.
type script struct {
	resumed bool                   // otherwise the log has nothing that the session did not write
	steps   []scripted             // at their places in the run
	effects map[string]int         // by digest, the awaited that changed something or may have; see twinOf
	earlier map[string][]*scripted // by name, those from before an accepted divergence
}

type scripted struct {
	schemas.Call
	accepted bool
	effect   bool
	needed   bool // a session that ends without reaching it has diverged
	awaited  bool // it is the agent's own, of this era, and not yet reached
}

func newScript(r *replay.Run) script {
	if len(r.Steps) == 0 {
		return script{}
	}
	sc := script{resumed: true, steps: make([]scripted, len(r.Steps)), earlier: map[string][]*scripted{}}
	for i, s := range r.Steps {
		ran := s.State == replay.Done || s.Unknown || s.State == replay.InFlight
		sc.steps[i] = scripted{
			Call: s.Call, accepted: s.Accepted, effect: ran && s.Effect != schemas.Read,
			needed: ran, awaited: s.Role == "" && s.Era == r.Era,
		}
		if s.Role == "" && s.Era != r.Era && (ran || s.Ask != nil) {
			sc.earlier[s.Name] = append(sc.earlier[s.Name], &sc.steps[i])
		}
	}
	return sc
}

func (sc *script) reach(place int) {
	if place >= len(sc.steps) || !sc.steps[place].awaited {
		return
	}
	step := &sc.steps[place]
	if step.awaited = false; step.effect && sc.effects != nil {
		sc.effects[step.Digest]--
	}
}

// unreached returns the key of the first step that match accepts and the session has not reached.
func (sc *script) unreached(match func(*scripted) bool) string {
	for i := range sc.steps {
		if s := &sc.steps[i]; s.awaited && match(s) {
			return s.Step
		}
	}
	return ""
}

// twinOf returns the key of an effect with this digest that the session has not
// reached, or "". It counts them when first asked, by when there are usually none.
func (sc *script) twinOf(digest string) string {
	if sc.effects == nil {
		sc.effects = map[string]int{}
		for i := range sc.steps {
			if s := &sc.steps[i]; s.awaited && s.effect {
				sc.effects[s.Digest]++
			}
		}
	}
	if sc.effects[digest] == 0 {
		return ""
	}
	return sc.unreached(func(s *scripted) bool { return s.effect && s.Digest == digest })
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
