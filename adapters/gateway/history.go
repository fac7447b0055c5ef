package gateway

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// amendmentName is the name of the values that hold amendments.
const amendmentName = "told the model"

// history is what a run's log says that bears on a request.
type history struct {
	open       []*toolStep                   // tool calls that the client has and has not answered, oldest first
	toolsOut   bool                          // some of them are still in flight
	refusals   map[string]providers.Withheld // by model step, the refusal of each call, where the model has yet to hear it
	warnings   []warning                     // that came with a model's step, and that it has yet to hear
	amendments []storedAmendment
	waiting    string // a turn for an equal request, whose calls met a person and were never delivered
}

type warning struct {
	key     string
	notices []schemas.Notice
}

type storedAmendment struct {
	key     string
	payload schemas.Payload
}

func readHistory(r *replay.Run, fingerprint string) (h history) {
	var last string // the latest model step for an equal request
	var asked, delivered bool
	for _, s := range r.Steps {
		switch {
		case s.Kind == schemas.KindModel:
			if strings.HasPrefix(s.Step, fingerprint) {
				last, asked, delivered = s.Step, false, false
			}
			if len(s.Notices) > 0 && r.Step("note:"+s.Step) == nil {
				h.warnings = append(h.warnings, warning{s.Step, s.Notices})
			}
		case s.Kind != schemas.KindTool:
		case s.State == replay.InFlight || (s.Unknown && s.Result == nil):
			h.open, h.toolsOut = append(h.open, &toolStep{key: s.Step}), h.toolsOut || s.State == replay.InFlight
		case s.State == replay.Refused:
			h.addRefusal(r, s)
		}
		if s.Kind == schemas.KindTool && last != "" && strings.HasPrefix(s.Step, last+"/") {
			asked, delivered = asked || s.Ask != nil, delivered || len(s.Attempts) > 0
		}
	}
	if asked && !delivered {
		h.waiting = turnOf(last)
	}
	for _, life := range lives(r) {
		for _, s := range life.Steps {
			if s.Value != nil && s.Name == amendmentName {
				h.amendments = append(h.amendments, storedAmendment{s.Step, s.Value.Value})
			}
		}
	}
	return h
}

func (h *history) addRefusal(r *replay.Run, s *replay.Step) {
	modelKey, n, _ := splitToolKey(s.Step)
	if r.Step("refusal:"+modelKey) != nil || n < 0 || n > len(r.Steps) {
		return
	}
	if h.refusals == nil {
		h.refusals = map[string]providers.Withheld{}
	}
	all := h.refusals[modelKey]
	all = append(all, make(providers.Withheld, max(n+1-len(all), 0))...)
	all[n], h.refusals[modelKey] = providers.Refusal(s.Refusal.Message), all
}

// prepare journals what a request brings, and finds what must be added to it.
func (t *liveTurn) prepare(ctx context.Context) error {
	fingerprint := t.req.Fingerprint() + "."
	var h history
	if err := t.run.View(func(r *replay.Run) { h = readHistory(r, fingerprint) }); err != nil {
		return err
	}
	for _, s := range h.open {
		s.run = t.run
	}
	if t.key, t.joined = h.waiting, h.waiting != ""; !t.joined {
		t.key = fingerprint + journal.Nonce()
	}
	if err := t.loadAmendments(context.WithoutCancel(ctx), h.amendments); err != nil {
		return err
	}
	t.draft()
	// Results are stored even after a halt, so that the calls are not left in doubt.
	answered, err := t.finishTools(ctx, h.open, func(last string) {
		if !t.joined && h.refusals == nil && h.warnings == nil { // else the request may yet be amended
			t.beginEarly(ctx, last)
		}
	})
	if err == nil && t.begun.Started {
		return nil
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil || (answered == nil && h.toolsOut && !t.req.HasTools) { // a call on the side, such as for a title
		return err
	}
	if text, place := t.req.UserMessage(); answered == nil && place != "" && t.req.HasTools {
		if err := t.recordMessage(ctx, t.run, "message:"+place, text); err != nil {
			return err
		}
	}
	var warnings []warning
	for _, s := range answered {
		modelKey, _, _ := splitToolKey(s.key)
		warnings = append(warnings, warning{s.key, s.Notices})
		if err := t.restoreRefused(ctx, modelKey, h.refusals[modelKey]); err != nil {
			return err
		}
		delete(h.refusals, modelKey)
	}
	for _, w := range append(warnings, h.warnings...) {
		if len(w.notices) > 0 && !t.req.FixedOutput {
			if err := t.amend(ctx, "note:"+w.key, t.req.Note(noteText(w.notices))); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordMessage tells the loop guards that the user has spoken.
func (x *relay) recordMessage(ctx context.Context, run *engine.Remote, key, text string) error {
	_, err := run.Record(ctx, key, schemas.KindMessage, "message", x.storable(quoted(schemas.Clip(text, engine.MaxGoal))))
	return err
}

func noteText(notices []schemas.Notice) string {
	lines := make([]string, len(notices))
	for i, n := range notices {
		lines[i] = "[Reins] " + n.Message
	}
	return strings.Join(lines, "\n")
}

// restoreRefused tells the model of the calls that were taken out of an answer whose others have now run.
func (t *liveTurn) restoreRefused(ctx context.Context, modelKey string, refusals providers.Withheld) error {
	if refusals == nil {
		return nil
	}
	data, err := t.output(ctx, modelKey)
	if err != nil {
		return err
	}
	a, err := t.peek(data)
	if err != nil || len(a.reply.Calls) < len(refusals) {
		return err
	}
	refusals = append(refusals, make(providers.Withheld, len(a.reply.Calls)-len(refusals))...)
	return t.amend(ctx, "refusal:"+modelKey, t.req.Restoration(a.reply, refusals))
}

// amendmentCache saves reading a run's amendments for each request.
type amendmentCache struct{ sync.Map }

func (t *liveTurn) loadAmendments(ctx context.Context, stored []storedAmendment) error {
	cache := engine.Kept[amendmentCache](t.run)
	for _, s := range stored {
		if known, ok := cache.Load(s.key); ok {
			t.amendments, t.kept = append(t.amendments, known.(providers.Amendment)), append(t.kept, s.key)
			continue
		}
		data, err := t.run.Fetch(ctx, s.payload)
		if err == nil {
			err = t.keep(s.key, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// amend stores an amendment, unless the run has one under that key, and adds it to this turn's requests.
func (t *liveTurn) amend(ctx context.Context, key string, a providers.Amendment) error {
	data, err := schemas.Marshal(a)
	if err == nil {
		data, err = t.run.Record(ctx, key, schemas.KindValue, amendmentName, t.storable(data))
	}
	if err != nil {
		return err
	}
	return t.keep(key, data)
}

func (t *liveTurn) keep(key string, data []byte) error {
	if slices.Contains(t.kept, key) {
		return nil
	}
	var a providers.Amendment
	err := schemas.Unmarshal(data, &a)
	if err == nil {
		engine.Kept[amendmentCache](t.run).Store(key, a)
		t.amendments, t.kept = append(t.amendments, a), append(t.kept, key)
	}
	return err
}
