package gateway

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// agentOf returns the sub-agent that made a request, and the one that started it, if the client says.
func agentOf(h http.Header) (id, parent string) {
	if parent := h.Get("X-Codex-Parent-Thread-Id"); parent != "" {
		return h.Get("Thread-Id"), parent
	}
	return cmp.Or(h.Get("X-Claude-Code-Agent-Id"), h.Get("Reins-Agent")), cmp.Or(h.Get("X-Claude-Code-Parent-Agent-Id"), h.Get("Reins-Parent-Agent"))
}

// identify returns the run of the agent that made a request. A sub-agent's run
// ends with its final answer, which frees its place. If it speaks again it gets another.
func identify(ctx context.Context, root *engine.Remote, h http.Header) (*engine.Remote, error) {
	id, parentID := agentOf(h)
	if id == "" {
		return root, nil
	}
	id, parentID = shortID(id), shortID(parentID)
	parent, ended := root.Key().Path, 0
	var own *string
	err := root.View(func(r *replay.Run) {
		for m := range r.Family() {
			done := m.Finish != nil && m.Halt == nil
			switch {
			case m == r || m.Start.Agent != engine.SubAgent:
			case m.Start.Name == id && (done || (m.Finish != nil && m.HaltedBy != m)):
				ended++
			case m.Start.Name == id:
				own = &m.Path
			case m.Start.Name == parentID && !done:
				parent = m.Path
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if own != nil {
		return root.At(*own), nil
	}
	path, err := root.At(parent).Spawn(ctx, "agent:"+id+":"+strconv.Itoa(ended), engine.Spec{ID: id, Agent: engine.SubAgent})
	return root.At(path), err
}

// lives returns the runs that a sub-agent has had, which share one conversation.
func lives(r *replay.Run) (all []*replay.Run) {
	if r.Parent == nil || r.Start.Agent != engine.SubAgent {
		return []*replay.Run{r}
	}
	for _, sibling := range r.Parent.Children {
		if sibling.Start.Name == r.Start.Name {
			all = append(all, sibling)
		}
	}
	return all
}

func (t *liveTurn) endSubAgent(ctx context.Context, text string) error {
	var busy bool
	err := t.run.View(func(r *replay.Run) {
		for m := range r.Family() {
			busy = busy || m.InFlight > 0 || (m != r && m.Finish == nil)
		}
	})
	if err == nil && !busy {
		_, err = t.run.End(context.WithoutCancel(ctx), schemas.Completed, "", t.storable(quoted(text)))
	}
	return err
}
