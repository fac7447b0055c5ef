package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Child runs a child of the run that owns ctx, and waits for it. With a nil
// agent the child is left to any worker that declares spec.Agent.
//
// If the parent is halted or must park, the error says so, beside the outcome.
func Child(ctx context.Context, spec Spec, agent Func) (Outcome, error) {
	if err := spec.validateChild(agent == nil); err != nil {
		return Outcome{}, fmt.Errorf("child %q: %w", schemas.Clip(spec.ID, 80), err)
	}
	p, err := enter(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer p.leave()
	child := &session{engine: p.engine, tree: p.tree, parent: p.session, drain: p.drain, dry: p.dry}
	child.hooks.Guards = append(spec.Guards, p.hooks.Guards...)
	id := spec.childCall(p.key)
	rec, err := p.recall(id, secrets.MaskFields(spec.Input))
	fresh := rec == nil
	if err == nil && fresh {
		rec, err = p.admit(ctx, p.proposeChild(id, &spec, child, agent != nil))
	}
	if err != nil {
		return Outcome{}, err
	}
	if rec.Child == nil {
		return Outcome{}, p.deliver(rec, nil, nil)
	}
	child.key = journal.RunKey{TreeKey: p.session.key.TreeKey, Path: rec.child}
	var out Outcome
	if agent == nil {
		out, err = p.delegate(ctx, child, &spec, fresh)
	} else {
		out, err = child.inline(ctx, agent, fresh)
	}
	return out, p.afterChild(out, rec.child, err)
}

func (spec *Spec) childCall(key string) schemas.Call {
	return schemas.Call{Step: key, Kind: schemas.KindChild, Name: spec.ID, Digest: schemas.CallDigest(spec.ID+"\x00"+spec.Agent, spec.Input)}
}

func (spec *Spec) validateChild(delegated bool) error {
	err := errors.Join(spec.validate(), CheckText("the name", spec.ID, MaxName, false), CheckText("the agent's name", spec.Agent, MaxName, delegated))
	if spec.Tenant != "" || spec.Allowance != nil {
		err = errors.Join(err, errors.New("only a root run takes a tenant or a wrap-up"))
	}
	return err
}

func (p position) proposeChild(id schemas.Call, spec *Spec, child *session, inline bool) *proposal {
	return &proposal{
		Request: replay.Request{Call: id}, args: spec.Input, estimate: &schemas.Usage{},
		start: func(tx *journal.TreeTx, r *replay.Run, _ replay.Decision, input journal.Packed) {
			e := spec.event(!inline)
			e.Run, e.Step, e.Name, e.Digest, e.Limits, e.Input = childPath(r, spec.ID), id.Step, id.Name, id.Digest, spec.Limits, input.Add(tx)
			if tx.Add(&e); inline {
				child.key.Path = e.Run
				child.claim(tx, r.Tree.Run(e.Run))
			}
		},
	}
}

var escapeName = strings.NewReplacer("%", "%25", "/", "%2F")

// childPath numbers a child whose name a sibling has taken.
func childPath(parent *replay.Run, name string) string {
	base := strings.TrimPrefix(parent.Path+"/"+escapeName.Replace(name), "/")
	path := base
	for n := len(parent.Children) + 1; parent.Tree.Run(path) != nil; n++ {
		path = base + "-" + strconv.Itoa(n)
	}
	return path
}

func (s *session) inline(ctx context.Context, agent Func, claimed bool) (Outcome, error) {
	if s.dry {
		return s.replay(ctx, agent)
	}
	letGo, err := s.engine.hold(s.parent.ctx, s.key)
	if err != nil {
		return Outcome{}, err
	}
	defer letGo()
	if claimed {
		return s.work(ctx, agent)
	}
	return s.resume(ctx, agent)
}

var cancelledByParent = guards.Verdict{Reason: schemas.Cancelled, Message: "Its parent cancelled it."}

// delegate waits until another worker has ended or parked the child.
func (p position) delegate(ctx context.Context, child *session, spec *Spec, fresh bool) (Outcome, error) {
	if fresh {
		p.engine.Store.Offer(child.key, spec.Agent, spec.Version)
	}
	path := child.key.Path
	settled := func(t *replay.Tree) bool { return atRest(t.Run(path)) }
	if p.dry {
		return child.outcome(nil)
	}
	waitCtx, cancel := p.waitContext(ctx)
	defer cancel()
	if p.tree.Await(waitCtx, settled) == nil {
		return child.outcome(nil)
	}
	if err := p.stopError(); err != nil && !errors.As(err, new(*StopError)) {
		return Outcome{}, err // the child goes on, and the parent waits for it again when it is resumed
	}
	err := p.commit(func(tx *journal.TreeTx, _ *replay.Run) {
		r := tx.State.Run(path)
		if r.Finish == nil && r.Halt == nil {
			tx.Add(r.HaltEvent(cancelledByParent))
		}
		if r.Status() == schemas.Tripped && r.Worker == "" {
			tx.Add(&schemas.RunFinished{On: r.On(), Reason: r.Halt.Reason, Message: r.Halt.Message})
		}
	})
	if err != nil {
		return Outcome{}, err
	}
	// The child is halted. Its worker has a moment to record what it has.
	graceCtx, cancelGrace := context.WithTimeout(p.engine.ctx, agentGrace/2)
	defer cancelGrace()
	if err := p.tree.Await(graceCtx, settled); err != nil && graceCtx.Err() == nil {
		return Outcome{}, p.fail(err)
	}
	return child.outcome(nil)
}

// afterChild returns the error with which the parent hears of a child's outcome.
func (p position) afterChild(out Outcome, path string, err error) error {
	var own bool // the child's outcome will be the same on a replay
	if viewErr := p.view(func(r *replay.Run) {
		child := r.Tree.Run(path)
		own = (child.Finish != nil && child.Halt == nil) || child.HaltedBy == child
	}); viewErr != nil {
		return viewErr
	}
	if err == nil && own {
		return nil
	}
	if errors.As(err, new(*DivergenceError)) {
		return p.fail(err)
	}
	if stop := p.stopError(); stop != nil {
		return stop
	}
	switch {
	case p.dry && err == nil:
		return p.endOfRecording()
	case err != nil:
		return p.fail(err)
	}
	reason := out.Summary.Reason
	if out.Summary.Status != schemas.Parked {
		reason = schemas.NeedsApproval // it was woken at once, and so is the parent
	}
	return p.park(schemas.RunParked{Reason: reason, Message: out.Summary.Message, Child: path}, nil)
}
