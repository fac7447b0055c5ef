package guard

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

const (
	judgeTimeout = time.Minute
	maxAnswer    = 2 << 10 // bytes of an answer or error that are stored
	// maxLeases bounds how often a busy tree may use up the lease that was got for the judge.
	maxLeases = 8
)

// hearing is one turn of the judge at one run. It is a step like any other: its
// intent holds the budget and is stored by compare-and-set before the call, so
// of several consumers only one pays.
type hearing struct {
	store *journal.Store
	tree  *journal.TreeWriter
	run   journal.RunKey
}

// due returns the run if a score is still due, or nil.
func (h hearing) due(t *replay.Tree) *replay.Run {
	if r := t.Run(h.run.Path); r != nil && r.JudgeDue() {
		return r
	}
	return nil
}

func judgeIntent(r *replay.Run) *schemas.StepIntent {
	return &schemas.StepIntent{
		On: r.On(), Call: schemas.Call{Step: "judge-" + strconv.Itoa(r.Calls), Kind: schemas.KindModel, Name: "judge"},
		Effect: schemas.Read, Role: schemas.RoleJudge, TimeoutUS: judgeTimeout.Microseconds(),
	}
}

// skip records a turn at which no call was made, and why.
func (h hearing) skip(why string) error {
	return h.tree.Commit(func(tx *journal.TreeTx) error {
		if r := h.due(tx.State); r != nil {
			intent := judgeIntent(r)
			tx.Add(intent)
			tx.Add(&schemas.StepResult{On: r.On(), Step: intent.Step, Error: &schemas.Failure{Kind: schemas.FailureError, Message: "not asked: " + why}})
		}
		return nil
	})
}

// score returns the judge's own error too, once that is stored.
func (h hearing) score(ctx context.Context, judge Judge) error {
	prompt, err := h.prompt(ctx)
	if err != nil || prompt == "" {
		return err
	}
	hold := judge.Most(prompt)
	if err := hold.Validate(); err != nil {
		return errors.Join(err, h.skip("the judge's estimate is invalid: "+err.Error()))
	}
	intent, err := h.admit(ctx, prompt, hold)
	if err != nil || intent == nil {
		return err
	}
	callCtx, cancel := h.store.Clock.WithTimeout(ctx, judgeTimeout)
	defer cancel()
	_, stop := h.tree.When(func(t *replay.Tree) bool {
		if r := t.Run(h.run.Path); r == nil || r.Halt != nil {
			cancel()
		}
		return callCtx.Err() != nil
	})
	defer stop()
	began := h.store.Now()
	answer, failure := ask(callCtx, judge, prompt)
	result, failure := resultOf(intent, answer, failure)
	result.LatencyUS = h.store.Now().Sub(began).Microseconds()
	return errors.Join(failure, h.store.CommitTree(h.tree, func(tx *journal.TreeTx) error {
		if tx.State.Run(h.run.Path) != nil {
			tx.Add(new(result))
		}
		return nil
	}))
}

// ask keeps a Judge that panics from taking the consumer, and the process, with it.
func ask(ctx context.Context, judge Judge, prompt string) (answer Answer, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the judge panicked: %v", value)
		}
	}()
	return judge.Ask(ctx, prompt)
}

// admit returns the stored intent, or nil if the score is no longer due or there is no room for the call.
func (h hearing) admit(ctx context.Context, prompt string, hold schemas.Usage) (*schemas.StepIntent, error) {
	args, err := journal.Pack(h.tree, quote(prompt))
	var granted *schemas.LeaseTaken
	for tries := 0; err == nil; tries++ {
		var got admission
		err = h.tree.Commit(func(tx *journal.TreeTx) error {
			journal.Take(tx, granted)
			got = h.decide(tx, hold, args)
			return nil
		})
		switch {
		case err != nil:
		case got.overBudget:
			return nil, h.skip("the run's budget has no room for the call")
		case got.need == nil:
			return got.intent, nil
		case tries == maxLeases:
			err = errNoRoom
		default:
			granted, err = h.lease(ctx, got.tenant, *got.need)
		}
	}
	if errors.Is(err, errNoRoom) {
		err = h.skip(err.Error())
	}
	return nil, err
}

// admission is what one try at storing the intent came to. It is zero if no score is due.
type admission struct {
	intent     *schemas.StepIntent
	overBudget bool
	need       *replay.LeaseNeed
	tenant     string
}

func (h hearing) decide(tx *journal.TreeTx, hold schemas.Usage, args journal.Packed) admission {
	r := h.due(tx.State)
	if r == nil {
		return admission{}
	}
	if r.Fits(guards.Draw{Hold: hold, Model: true}, h.store.Fleet(), tx.Now).Action != guards.Allow {
		return admission{overBudget: true}
	}
	if need := r.Tree.NeedsLease(hold, tx.Now); need != nil {
		return admission{need: need, tenant: r.Tree.Tenant}
	}
	intent := judgeIntent(r)
	intent.Hold, intent.Args = hold, args.Add(tx)
	tx.Add(intent)
	return admission{intent: intent}
}

var errNoRoom = errors.New("the tenant's daily ceiling has no room for the call")

// lease looks before it asks, since a refusal would be recorded as the ceiling stopping a run.
func (h hearing) lease(ctx context.Context, tenant string, need replay.LeaseNeed) (*schemas.LeaseTaken, error) {
	ledger, err := h.store.Ledger(ctx, h.run.Tenant)
	if err != nil {
		return nil, err
	}
	var v guards.Verdict
	if err := ledger.View(func(l *replay.Ledger) { _, v = journal.LeaseVerdict(l, tenant, need, h.store.Now()) }); err != nil {
		return nil, err
	}
	if v.Action != guards.Allow {
		return nil, errNoRoom
	}
	granted, _, err := ledger.Grant(tenant, h.run.TreeKey, need)
	return granted, err
}

// resultOf describes how a call ended, and returns the error that left it without a score.
func resultOf(intent *schemas.StepIntent, answer Answer, err error) (schemas.StepResult, error) {
	e := schemas.StepResult{On: intent.On, Step: intent.Step, Model: schemas.Clip(answer.Model, maxAnswer), Usage: intent.Hold, Estimated: true}
	if answer.Usage != nil && answer.Usage.Validate() == nil {
		e.Usage, e.Estimated = *answer.Usage, false
	}
	if answer.Text != "" {
		data := quote(schemas.Clip(answer.Text, maxAnswer))
		e.Result = schemas.Payload{Size: len(data), Data: data}
	}
	if err == nil {
		e.Score, err = parseScore(answer.Text)
	}
	if err != nil {
		e.Error = &schemas.Failure{Kind: schemas.FailureError, Message: schemas.Clip(secrets.MaskText(err.Error()), maxAnswer)}
		return e, errors.New(e.Error.Message)
	}
	return e, nil
}

// quote takes valid UTF-8.
func quote(text string) []byte {
	data, _ := jsontext.AppendQuote(nil, text)
	return data
}
