package alerts

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

const (
	// burst is how many alerts of one tenant, kind and reason go out singly at once.
	burst = 5
	// approvalBurst is larger, because each request needs an answer of its own.
	approvalBurst = 20
	// stormEvery is how often one more may go out after that, standing for all that were held back.
	stormEvery = time.Minute
	// groupRuns is how many runs a group names.
	groupRuns = 20
)

// storm is a token bucket for alerts that are alike. What finds it empty is held, and goes out as one.
type storm struct {
	Full  time.Time      `json:"full"` // when the bucket is full again
	First *schemas.Alert `json:"first,omitzero"`
	Group schemas.Alert  `json:"group,omitzero"` // all that is held, First included
}

func stormSubject(a *schemas.Alert) string {
	topic := string(a.Reason)
	if a.Shift != nil {
		topic = string(a.Shift.Measure)
	}
	return stormPrefix + journal.Token(a.Tenant) + "." + string(a.Kind) + "." + journal.Token("-"+topic)
}

// nextToken returns when the bucket has a token for an alert of this kind.
func (s *storm) nextToken(kind schemas.AlertKind) time.Time {
	if kind == schemas.AlertApprovalNeeded {
		return s.Full.Add(-(approvalBurst - 1) * stormEvery)
	}
	return s.Full.Add(-(burst - 1) * stormEvery)
}

// add takes in an alert, and returns those that go out.
func (s *storm) add(a schemas.Alert, now time.Time) (out []schemas.Alert) {
	at := a.At
	if at.After(now) { // a worker's clock that runs ahead must not empty the bucket for long
		at = now
	}
	if s.First != nil && !at.Before(s.nextToken(a.Kind)) {
		out = append(out, s.release(at))
	}
	if at.Before(s.nextToken(a.Kind)) {
		s.hold(a)
		return out
	}
	s.Full = later(s.Full, at).Add(stormEvery)
	return append(out, a)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (s *storm) hold(a schemas.Alert) {
	g := &s.Group
	if s.First == nil {
		s.First = &a
		*g = schemas.Alert{ID: newID(a.Kind, "group", a.ID), Kind: a.Kind, Tenant: a.Tenant, Agent: a.Agent, Reason: a.Reason, Since: a.At}
	}
	if g.Count, g.At = g.Count+1, later(g.At, a.At); g.Agent != a.Agent {
		g.Agent = ""
	}
	if a.Run != "" && len(g.Runs) < groupRuns && !slices.Contains(g.Runs, a.Run) {
		g.Runs = append(g.Runs, a.Run)
	}
}

// release returns what is held, as one alert. Only one that is due uses up a token.
func (s *storm) release(now time.Time) schemas.Alert {
	first, group := *s.First, s.Group
	if *s = (storm{Full: s.Full}); !now.Before(s.nextToken(first.Kind)) {
		s.Full = s.Full.Add(stormEvery)
	}
	if group.Count == 1 {
		return first
	}
	within := cmp.Or(group.At.Sub(group.Since).Round(time.Second), time.Second)
	group.Message = fmt.Sprintf("%d more within %s, such as: %s", group.Count, schemas.FormatDuration(within), first.Message)
	return group
}
