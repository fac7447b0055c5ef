package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
)

// job is a run of the demo's fleet: an agent, and the turn that its story takes.
type job struct {
	agent, tenant, goal string
	plot                plot
}

var (
	answered  = job{"support", "acme", "Tell the customer where order %d is.", smooth}
	refunded  = job{"refunds", "acme", "Refund the shipping on order %d, which came late.", smooth}
	fixed     = job{"coder", "globex", "Make the checkout tests pass for build %d.", smooth}
	looping   = job{"support", "acme", "Find the refund policy that applies to order %d.", loops}
	sprawling = job{"research", "initech", "Compare every supplier's refund terms for tender %d.", overspends}
	broken    = job{"support", "globex", "Send the invoice for order %d again.", fails}
)

// usual is what the fleet does all day. None of it needs a person.
var usual = []job{answered, answered, answered, answered, answered, refunded, refunded, refunded, fixed, fixed, fixed, looping, sprawling, broken}

// opening is what the fleet is doing when the page is opened.
var opening = []job{
	{"refunds", "acme", "Refund order %d: the espresso machine arrived broken.", asks},
	{"refunds", "globex", "Refund the shipping on order %d, which came late.", doubts},
	{"coder", "globex", "Rotate the staging database's password for release %d.", aborts},
	{"support", "initech", "Find the warranty terms for order %d.", escalates},
	looping,
	{"research", "acme", "Survey the market for recycled packaging, for tender %d.", lingers},
}

func (j job) policy() reins.Policy {
	p := reins.Policy{Limits: reins.Limits{Steps: 40, Cost: reins.Dollar, Time: 30 * time.Minute}}
	switch j.plot {
	case overspends:
		p.Cost = 25 * reins.Cent
	case lingers:
		p.Steps, p.Cost = 1000, 15*reins.Dollar
	case escalates:
		p.Repetition.Mode = reins.ModeEscalate
	}
	if j.agent == "refunds" {
		p.Approval.When = []string{"amount > 100"}
	}
	return p
}

func (j job) describe(order int) (id string, options []reins.RunOption) {
	return fmt.Sprintf("%s-%d", j.agent, order), []reins.RunOption{
		reins.Tenant(j.tenant), reins.Goal(fmt.Sprintf(j.goal, order)), reins.Label("ticket", fmt.Sprint("T-", order+1000)),
	}
}

// Opener opens the demo's journal.
type Opener func(context.Context, ...reins.Option) (*reins.Journal, error)

const firstOrder, pastRuns = 4600, 110

// PlayPast fills an empty journal with a day of runs, on a clock that is set
// back. No guard consumer may be running, as it would find them all overdue.
func PlayPast(ctx context.Context, op operator.Operator, open Opener) error {
	clock := &pastClock{}
	clock.behind.Store(int64(24 * time.Hour))
	j, err := open(ctx, reins.WithClock(clock))
	if err != nil {
		return err
	}
	defer j.Close()
	dice := rand.New(rand.NewPCG(1, 2))
	for i := range pastRuns {
		left := time.Duration(clock.behind.Load()) / time.Duration(pastRuns-i+1)
		clock.skip(time.Duration(dice.ExpFloat64()*0.5*float64(left))%left + left/2)
		next, order := usual[dice.IntN(len(usual))], firstOrder+i
		id, options := next.describe(order)
		agent := actor{clock}.agents()[next.agent]
		_, err := reins.Run(ctx, j, id, next.policy(), func(ctx context.Context) (string, error) {
			return agent(ctx, task{order, next.plot})
		}, append(options, reins.Agent(next.agent))...)
		if err != nil {
			return err
		}
	}
	for tenant, dollars := range map[string]reins.Money{"acme": 25, "globex": 10, "initech": 4} {
		if err := op.SetCeiling(ctx, tenant, operator.Ceiling{Cost: dollars * reins.Dollar}); err != nil {
			return err
		}
	}
	return nil
}

// pastClock runs behind the machine's, and catches up in skips.
type pastClock struct {
	journal.SystemClock
	behind atomic.Int64
}

func (c *pastClock) Now() time.Time { return time.Now().Add(-time.Duration(c.behind.Load())) }

func (c *pastClock) skip(d time.Duration) { c.behind.Add(-int64(d)) }

const newRunEvery = 8 * time.Second

// PlayFleet works on the opening runs and then on a steady trickle of others,
// until ctx ends. Its worker takes up whatever a person approves, resolves or resumes.
func PlayFleet(ctx context.Context, j *reins.Journal) error {
	worker := reins.Worker{Drain: time.Millisecond}
	for name, agent := range (actor{}).agents() {
		reins.Register(&worker, name, agent)
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return worker.Run(ctx, j) })
	tasks.Go(func() error {
		for i := 0; ; i++ {
			next := usual[rand.N(len(usual))]
			if i < len(opening) {
				next = opening[i]
			} else if err := journal.Pause(ctx, newRunEvery); err != nil {
				return err
			}
			order := firstOrder + pastRuns + 1 + i
			id, options := next.describe(order)
			err := reins.Submit(ctx, j, id, next.policy(), next.agent, task{order, next.plot}, options...)
			if err != nil && !errors.As(err, new(*reins.StopError)) {
				return err
			}
		}
	})
	return tasks.Wait()
}
