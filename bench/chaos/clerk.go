//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins"
	"github.com/reins/reins/bench/chaos/check"
	"github.com/reins/reins/journal"
)

// clerk does what people do: it submits, cancels, approves, resolves and resumes.
// It never takes a run over, so recovery is left to the fleet.
type clerk struct {
	journal *reins.Journal
	record  check.Record
	logger  *slog.Logger
	seed    uint64
	rounds  int

	trees atomic.Uint64 // submitted
	steps atomic.Int64  // in trees that have ended
}

// persist repeats do until it succeeds or ctx ends, and reports which.
func (c *clerk) persist(ctx context.Context, what string, do func() error) bool {
	for err := do(); err != nil; err = do() {
		if journal.Pause(ctx, 500*ms) != nil {
			return false
		}
		c.logger.Info("trying again", "what", what, "error", err)
	}
	return true
}

const (
	raiseEvery = 3 * time.Second
	raiseBy    = 60 * stepHold
)

// setCeiling gives the tenant a day whose midnight is far away.
func (c *clerk) setCeiling(ctx context.Context, cost reins.Money) bool {
	mustAppend(c.record, check.Entry{What: check.Ceiling, Tenant: underCeiling, Tree: "ceilings", Cost: int64(cost)})
	zone := fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()/6*6-9)
	return c.persist(ctx, "set the ceiling", func() error {
		return c.journal.As("clerk").SetCeiling(ctx, underCeiling, reins.Ceiling{Cost: cost, Zone: zone})
	})
}

// ration raises the ceiling more slowly than its tenant spends, so that it binds throughout.
func (c *clerk) ration(ctx context.Context) {
	for cost := 2 * raiseBy; journal.Pause(ctx, raiseEvery) == nil && c.setCeiling(ctx, cost); {
		cost += raiseBy
	}
}

// errand is one tree in the clerk's care.
type errand struct {
	*clerk
	op         reins.Operator
	tenant, id string
	dice       *rand.Rand
}

func (e errand) note(entry check.Entry) {
	entry.Tenant, entry.Tree = e.tenant, e.id
	mustAppend(e.record, entry)
}

// seeThrough submits the next tree and attends to it until it ends.
func (c *clerk) seeThrough(ctx context.Context) {
	n := c.trees.Add(1)
	e := errand{clerk: c, tenant: amplyFunded, id: "t" + strconv.FormatUint(n, 10), dice: rand.New(rand.NewPCG(c.seed, 100+n))}
	if n%4 == 0 {
		e.tenant = underCeiling
	}
	e.op = c.journal.As("clerk").In(e.tenant)
	policy := reins.Policy{
		Limits:     someLimits(e.dice, roundSteps*c.rounds).Or(reins.Limits{Steps: 100_000}),
		Repetition: reins.Repetition{Mode: reins.ModeOff}, Progress: reins.Progress{Mode: reins.ModeOff}, // the results are noise
	}
	e.note(check.Entry{What: check.Limited, Steps: int64(policy.Steps), Cost: int64(policy.Cost)})
	t := task{Tenant: e.tenant, Seed: e.dice.Uint64(), Rounds: c.rounds}
	if !c.persist(ctx, "submit "+e.id, func() error { return reins.Submit(ctx, c.journal, e.id, policy, agentName, t, reins.Tenant(e.tenant)) }) {
		return
	}
	e.note(check.Entry{What: check.Submitted})

	var cancelling sync.WaitGroup
	defer cancelling.Wait()
	treeCtx, over := context.WithCancel(ctx)
	defer over()
	if n%3 == 0 {
		after, pick := time.Duration(e.dice.IntN(1000*c.rounds))*ms, e.dice.Int()
		cancelling.Go(func() { e.cancel(treeCtx, after, pick) })
	}
	for ended := false; !ended && ctx.Err() == nil; {
		c.persist(ctx, "attend to "+e.id, func() (err error) {
			ended, err = e.attend(ctx)
			return err
		})
	}
}

// cancel stops the root, or a run that has lately made a call.
func (e errand) cancel(ctx context.Context, after time.Duration, pick int) {
	if journal.Pause(ctx, after) != nil {
		return
	}
	var path string
	if calls, _ := e.record.Calls(e.id, ""); len(calls) > 0 && pick%2 == 0 {
		path = calls[len(calls)-1].Run
	}
	if e.op.Cancel(ctx, strings.TrimSuffix(e.id+"/"+path, "/"), "") == nil {
		e.note(check.Entry{What: check.Cancelled, Run: path})
	}
}

// attend waits until the tree has ended or is parked, and does what it is parked for.
func (e errand) attend(ctx context.Context) (ended bool, err error) {
	out, err := reins.Wait[int](ctx, e.journal, e.id, reins.Tenant(e.tenant))
	switch {
	case err != nil:
		return false, err
	case out.Status == reins.Finished:
		e.steps.Add(out.Steps)
		return true, nil
	case out.Reason == reins.CrashLoop:
		return false, e.op.Resume(ctx, e.id, reins.Resumption{})
	case out.Reason == reins.InDoubt:
		return false, e.resolve(ctx, out.Partial.InDoubt)
	case out.Reason == reins.NeedsApproval:
		return false, e.decide(ctx)
	}
	return false, fmt.Errorf("it is parked (%s): %s", out.Reason, out.Message)
}

func (e errand) decide(ctx context.Context) error {
	requests, err := e.op.Approvals(ctx, e.id)
	if err == nil && len(requests) == 0 {
		return errors.New("it is parked for an approval, and has asked for none")
	}
	for _, request := range requests {
		answer, what := e.op.Approve, check.Approved
		if e.dice.IntN(4) == 0 {
			answer, what = e.op.Deny, check.Denied
		}
		if err := answer(ctx, request.ID, ""); err != nil {
			return err
		}
		e.note(check.Entry{What: what, Op: strings.TrimPrefix(request.Name, checkedPrefix)})
	}
	return err
}

// resolve looks up what became of the writes that have no read-back. Like a
// read-back, it believes "not done" only once no frozen worker can still act.
func (e errand) resolve(ctx context.Context, doubts []reins.StepReport) error {
	safe, errs := time.Now().Add(stepTimeout+2*time.Second), []error{errors.New("it is parked in doubt, and nothing could be resolved")}
	resolved := false
	for _, doubt := range doubts {
		op, blind := strings.CutPrefix(doubt.Name, blindPrefix)
		if !blind {
			continue
		}
		calls, err := e.record.Calls(e.id, op)
		if err == nil && len(calls) == 0 {
			if err = journal.Pause(ctx, time.Until(safe)); err == nil {
				calls, err = e.record.Calls(e.id, op)
			}
		}
		if err != nil {
			return err
		}
		word := reins.Resolution{Step: doubt.Number, Done: len(calls) > 0}
		if word.Done {
			word.Result = json.RawMessage(strconv.Quote(calls[0].Value))
		}
		err = e.op.Resolve(ctx, doubt.Run, word)
		if resolved, errs = resolved || err == nil, append(errs, err); err == nil && !word.Done {
			break // the run goes on, and the other doubts may be newer than this list
		}
	}
	if resolved {
		return nil
	}
	return errors.Join(errs...)
}
