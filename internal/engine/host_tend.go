package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// tendAll tends each guest in a goroutine of its own, so that one slow write holds up no other tree.
func (h *Host) tendAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, g := range h.guests {
		if !g.tending {
			g.tending = true
			quiet := g.users == 0 && h.Store().Now().Sub(g.heard) > IdleAfter
			h.tasks.Go(func() { h.tend(g, quiet) })
		}
	}
}

// tend stores what time has made due for a guest, and forgets one that has gone.
func (h *Host) tend(g *guest, quiet bool) {
	store := h.Store()
	var due, holds bool
	look := func(t *replay.Tree) {
		now := store.Now()
		due = len(g.due(t, now, quiet)) > 0 || len(t.Halts(store.Fleet(), now)) > 0 || len(t.Chores(now)) > 0
		holds = slices.ContainsFunc(t.Runs, func(r *replay.Run) bool { return r.Worker == g.worker })
	}
	err := g.tree.View(look)
	if due {
		err = errors.Join(h.store(g, func(t *replay.Tree, now time.Time) []schemas.Event { return g.due(t, now, quiet) }), store.Tidy(g.tree, ""))
	}
	if err != nil && !errors.Is(err, journal.ErrClosed) {
		store.Logger.Warn("A run that is driven over HTTP could not be tended.", "tree", g.Tree, "error", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// A request that came and went meanwhile may have claimed the run again.
	if g.tending = false; g.users == 0 && (err != nil || (quiet && !holds && g.tree.View(look) == nil && !holds)) {
		delete(h.guests, g.guestKey)
		g.leave()
	}
}

// due returns what should be stored about the guest's runs. quiet says that this Host has not heard from it of late.
func (g *guest) due(t *replay.Tree, now time.Time, quiet bool) (events []schemas.Event) {
	idle := quiet && now.Sub(t.At) > IdleAfter
	for _, r := range slices.Backward(t.Runs) {
		if r.Worker != g.worker {
			continue
		}
		var lost []schemas.Event
		var busy bool
		for s := range r.StepsInFlight() {
			a := s.Last()
			// A shared run's tool is the client's affair: its result may come whenever the client is ready.
			if over := now.After(a.Deadline().Add(Margin)); !over || s.Role != "" {
				busy = true
			} else if !g.shared || s.Kind == schemas.KindModel {
				lost = append(lost, lostResult(s))
			}
		}
		switch {
		case lost != nil:
			events = append(events, lost...)
		case r.Halt != nil && g.shared && !modelInFlight(r):
			events = append(events, &schemas.RunFinished{On: r.On(), Reason: r.Halt.Reason, Message: r.Halt.Message})
		case !idle || busy:
		case r.Start.Agent == SubAgent && r.Parent != nil:
			events = append(events, &schemas.RunFinished{On: r.On(), Reason: schemas.Completed, Message: "The sub-agent made no further call."})
		default:
			events = append(events, &schemas.RunReleased{On: r.On()})
		}
	}
	return events
}

// SubAgent is the agent's name of a child that no client will end.
const SubAgent = "sub-agent"

func modelInFlight(r *replay.Run) bool {
	for s := range r.StepsInFlight() {
		if s.Kind == schemas.KindModel {
			return true
		}
	}
	return false
}

// lostResult ends an attempt whose client or replica has gone. Its real result may still follow.
func lostResult(s *replay.Step) *schemas.StepResult {
	intent := s.Last().Intent
	return &schemas.StepResult{
		On: intent.On, Step: s.Step, Attempt: intent.Attempt, Unknown: true, Again: true, Usage: intent.Hold, Estimated: true,
		Error: &schemas.Failure{Kind: schemas.FailureTimeout, Message: fmt.Sprintf("no result within %s", schemas.FormatDuration(intent.Timeout().Round(time.Millisecond)))},
	}
}
