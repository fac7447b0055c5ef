package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/replay"
)

func backgroundKey(id string) string { return "background:" + shortID(id) }

// poll fetches a response. One that this run asked for in the background was
// charged its hold: once it is over, it is settled, and its calls are guarded.
func (t *liveTurn) poll(ctx context.Context, id string) error {
	stored, err := t.output(ctx, backgroundKey(id))
	if err != nil {
		return err
	}
	if stored == nil {
		return t.forward()
	}
	resp, err := t.send(t.upstream)
	if err != nil {
		return upstreamProblem(err.Error())
	}
	a, key := t.read(resp, providers.Responses, false), gjson.ParseBytes(stored).Str
	if a.err != nil || a.reply.Pending || a.status != http.StatusOK {
		return t.deliver(a, nil)
	}
	req := &providers.Request{API: providers.Responses}
	var fitted replay.Attempt
	var delivered bool
	if err := t.run.View(func(r *replay.Run) {
		req.Model, fitted = r.Step(key).Name, r.Step(key).Attempts[0]
		delivered = slices.ContainsFunc(r.Steps, func(s *replay.Step) bool { return strings.HasPrefix(s.Step, key+"/") && len(s.Attempts) > 0 })
	}); err != nil {
		return err
	}
	m := newMeter(t.table, t.address(), fitted.Began, req)
	m.fitted.Hold = fitted.Intent.Hold
	if err := t.finish(ctx, key, a, m, func() {}); err != nil {
		return err
	}
	if !delivered {
		if _, err := t.admit(ctx, key, a.calls()); err != nil {
			return err
		}
	}
	// The provider has the calls in its own state, so the model cannot be asked again: a refusal stops the client.
	var refusals providers.Withheld
	if err := t.run.View(func(r *replay.Run) { refusals = readHistory(r, key).refusals[key] }); err != nil {
		return err
	}
	if refusals != nil {
		return stop(codeRefused, refusals.String())
	}
	return t.deliver(a, make(providers.Withheld, len(a.reply.Calls)))
}
