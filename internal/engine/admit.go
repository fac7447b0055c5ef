package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// proposal is something that an agent wants to do at a position.
type proposal struct {
	replay.Request
	args     []byte            // as they may be stored
	estimate *schemas.Usage    // nil: the tree's own estimate
	written  []schemas.Written // by the originals of a fork
	// escalation is why a guard of the user's own wants it approved, or "".
	escalation string
	// gate returns why the policy wants it approved, or "".
	gate func(hold schemas.Usage) string
	// start adds the events that begin it.
	start func(tx *journal.TreeTx, r *replay.Run, d replay.Decision, args journal.Packed)
	// cut is args, if they have been cut into pieces already.
	cut *journal.Packed
	// onlyCheck leaves a proposal that is allowed unstarted.
	onlyCheck bool
	// after, if set, is the key of a step that must be Unremarkable, or the proposal is left unanswered.
	after string

	fit       func(Room) Fit // takes the place of estimate
	day       guards.Day     // for fit
	outputCap int64          // from fit
}

// admit asks the guards until the position has an answer in the log: started,
// refused or waiting for approval. An error means that the session must stop.
func (p position) admit(ctx context.Context, prop *proposal) (rec *record, err error) {
	var args journal.Packed
	for first := true; ; first = false {
		if p.dry {
			return nil, p.pastRecording(prop.Call, prop.args)
		}
		if err := p.stopError(); err != nil {
			return nil, err
		}
		if first {
			if prop.written, err = p.writtenSinceFork(prop.Request); err != nil {
				return nil, err
			}
			if prop.cut == nil {
				prop.cut = new(journal.Cut(prop.args))
			}
			if args, err = prop.cut.For(p.tree); err != nil {
				return nil, p.fail(err)
			}
		}
		if prop.fit != nil {
			if prop.day, err = p.tenantDay(); err != nil {
				return nil, err
			}
		}
		var answered bool
		var d replay.Decision
		var need *replay.LeaseNeed
		err = p.commit(func(tx *journal.TreeTx, r *replay.Run) {
			d, need, rec, answered = replay.Decision{}, nil, nil, false
			if s := r.Step(p.key); s != nil && s.State != replay.Ready && s.State != replay.Asking {
				rec = recordOf(s) // a late result has settled it
				return
			}
			if r.Halt != nil {
				return
			}
			if answered = prop.after != "" && !r.Unremarkable(p.lane.prefix+prop.after); answered {
				return
			}
			if d, need = p.decide(ctx, tx, r, prop, args); need == nil && (d.Action == guards.Allow || d.Action == guards.Refuse) {
				rec, answered = recordOf(r.Step(p.key)), true
			}
		})
		switch {
		case err != nil || rec != nil || answered:
			return rec, err
		case d.Action == guards.Escalate:
			return nil, p.park(schemas.RunParked{Reason: schemas.Escalated, Message: d.Message, Evidence: d.Evidence}, nil)
		case d.Action == guards.Wait:
			store := p.engine.Store
			p.await(ctx, func(r *replay.Run) bool {
				return r.Admit(prop.Request, store.Fleet(), store.Now()).Action != guards.Wait
			}, nil)
		case need != nil:
			if err := p.lease(ctx, *need); err != nil {
				return nil, err
			}
		}
	}
}

// decide adds the events that answer a proposal, unless it must wait or needs a lease.
func (p position) decide(ctx context.Context, tx *journal.TreeTx, r *replay.Run, prop *proposal, args journal.Packed) (replay.Decision, *replay.LeaseNeed) {
	if prop.Hold = r.Tree.Estimate(prop.Kind, prop.Name, len(prop.args)); prop.estimate != nil {
		prop.Hold = *prop.estimate
	}
	var unfit string
	if prop.fit != nil {
		unfit = p.refit(prop, r, tx.Now)
	}
	var d replay.Decision
	if !p.engine.Unguarded {
		d = r.Admit(prop.Request, p.engine.Store.Fleet(), tx.Now)
	}
	if unfit != "" && d.Action < guards.Refuse {
		d.Verdict = guards.Verdict{Action: guards.Refuse, Guard: schemas.GuardBudget, Message: unfit}
	}
	if ctx.Err() != nil && p.ctx.Err() == nil && d.Action < guards.Refuse {
		// The agent will act on this error, so a replay must see it too.
		d.Verdict = guards.Verdict{Action: guards.Refuse, Message: "not started: " + schemas.Clip(context.Cause(ctx).Error(), maxMessage)}
	}
	var why string
	if d.Action <= guards.Wait && prop.gate != nil && !r.Step(p.key).Approved(prop.Digest) {
		if why = prop.gate(prop.Hold); why != "" && p.policy.Mode(schemas.GuardApproval) == schemas.ModeObserve {
			d.Observed = append(d.Observed, guards.Verdict{Guard: schemas.GuardApproval, Message: guards.ApprovalMessage(prop.Name, why)})
			why = ""
		}
		reasons := []string{why, prop.escalation, r.Tree.Redo(prop.Request, prop.written)}
		if made := r.Displaced(prop.Digest); made != nil {
			reasons = append(reasons, "it repeats "+made.Label()+", which was made before a divergence was accepted")
		}
		why = strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), ", and ")
	}
	for _, e := range r.Unrecorded(d.Observed) {
		tx.Add(e)
	}
	switch {
	case d.Action == guards.Halt:
		halt := d.Target.HaltEvent(d.Verdict)
		halt.Next = prop.Name
		tx.Add(halt)
	case d.Action == guards.Refuse:
		tx.Add(&schemas.StepRefused{On: r.On(), Call: prop.Call, Guard: d.Guard, Message: d.Message, Print: prop.Print, Args: args.Add(tx)})
	case why != "":
		d.Action = guards.Allow
		p.ask(tx, r, prop, why, args)
	case d.Action == guards.Allow && !prop.onlyCheck:
		if prop.Kind.IsCall() {
			if need := r.Tree.NeedsLease(prop.Hold, tx.Now); need != nil {
				return d, need
			}
		}
		prop.start(tx, r, d, args)
	}
	return d, nil
}

func (p position) ask(tx *journal.TreeTx, r *replay.Run, prop *proposal, why string, args journal.Packed) {
	if s := r.Step(p.key); s != nil && s.State == replay.Asking && s.Ask.Request.Digest == prop.Digest {
		return
	}
	if twin := r.Tree.Sent(prop.Print); twin != nil {
		why += fmt.Sprintf(", and it is a DUPLICATE of %s of run %q, which was already done once", twin.Label(), twin.Run.ID())
	}
	var expires time.Time
	if expiry := p.policy.Approval.Expiry; expiry != schemas.Unlimited {
		expires = tx.Now.Add(expiry)
	}
	tx.Add(&schemas.ApprovalRequested{
		On: r.On(), Call: prop.Call, Ask: len(r.Tree.Asks) + 1, Effect: prop.Effect,
		Why: why, Expires: expires, Print: prop.Print, Args: args.Add(tx),
	})
}

// askOwnGuards returns the verdicts of the user's guards. One that escalates
// asks for an approval of this call, and why says so.
func (p position) askOwnGuards(ctx context.Context, call *Call, effect schemas.Effect) (verdicts []guards.Verdict, why string, err error) {
	if len(p.hooks.Guards) == 0 || p.dry {
		return nil, "", nil
	}
	req := GuardRequest{Run: p.id, Kind: call.Kind, Name: call.Name, Effect: effect, Args: call.Args}
	if err := p.view(func(r *replay.Run) { req.Steps, req.Spent = r.StepCount, r.Spent }); err != nil {
		return nil, "", err
	}
	for _, g := range p.hooks.Guards {
		v := g.Check(withLane(ctx, nil), req)
		v.Guard, v.Message = g.Name, schemas.Clip(cmp.Or(v.Message, fmt.Sprintf("The guard %q objects.", g.Name)), maxMessage)
		switch {
		case v.Action == guards.Escalate && p.policy.Mode(g.Name) != schemas.ModeObserve:
			why = fmt.Sprintf("the guard %q says: %s", g.Name, v.Message)
		case v.Action == guards.Wait:
			return nil, "", fmt.Errorf("the guard %q cannot ask to wait", g.Name)
		default:
			verdicts = append(verdicts, v)
		}
	}
	return verdicts, why, nil
}
