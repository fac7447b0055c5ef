//go:build linux

package main

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/reins/reins"
	"github.com/reins/reins/bench/chaos/check"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

const (
	agentName   = "chaos"
	stepTimeout = 4 * time.Second
	stepHold    = reins.Cent / 10
	maxDepth    = 2
	lanes       = 32
	// roundSteps is about how many steps a round of a root has, with its children.
	roundSteps = 100
)

// task is a run's input. The seed fixes everything that the run asks for.
type task struct {
	Tenant string
	Seed   uint64
	Rounds int
	Depth  int
}

// call is a step's argument.
type call struct {
	Op     string
	Effect reins.Effect
	Cost   reins.Money
	Pause  time.Duration
}

// actor plays one run, and keeps the outside record of it.
type actor struct {
	record check.Record
	task
	tree, path string
}

func play(ctx context.Context, record check.Record, t task) (int, error) {
	a := actor{record: record, task: t}
	a.tree, a.path, _ = strings.Cut(reins.RunID(ctx), "/")
	dice := rand.New(rand.NewPCG(t.Seed, 0))
	for round := range t.Rounds {
		var err error
		switch name, roll := fmt.Sprint(round), dice.IntN(100); {
		case roll < 15 && t.Depth < maxDepth:
			err = a.fork(ctx, dice, name, 2, a.child)
		case roll < 70:
			err = a.fork(ctx, dice, name, lanes, a.lane)
		default:
			err = a.lane(ctx, dice, name)
		}
		if err != nil {
			return round, err
		}
	}
	return t.Rounds, nil
}

// fork plays n branches at once, each with dice of its own.
func (a actor) fork(ctx context.Context, dice *rand.Rand, name string, n int, branch func(context.Context, *rand.Rand, string) error) error {
	seed, items := dice.Uint64(), make([]uint64, n)
	for i := range items {
		items[i] = uint64(i)
	}
	_, err := reins.Parallel(ctx, items, func(ctx context.Context, i uint64) (bool, error) {
		return true, branch(ctx, rand.New(rand.NewPCG(seed, i)), fmt.Sprintf("%s-%d", name, i))
	})
	return err
}

func (a actor) child(ctx context.Context, dice *rand.Rand, name string) (err error) {
	t, limits := task{a.Tenant, dice.Uint64(), 3, a.Depth + 1}, someLimits(dice, roundSteps)
	a.note(check.Entry{What: check.Limited, Run: strings.TrimPrefix(a.path+"/"+name, "/"), Steps: int64(limits.Steps), Cost: int64(limits.Cost)})
	if dice.IntN(4) == 0 {
		_, err = reins.Child(ctx, name, func(ctx context.Context) (int, error) { return play(ctx, a.record, t) }, reins.Cap(limits))
	} else {
		_, err = reins.Delegate[int](ctx, name, agentName, t, reins.Cap(limits))
	}
	return unlessForModel(err)
}

// someLimits returns, for a third of the runs, a limit that about steps steps reach.
func someLimits(dice *rand.Rand, steps int) reins.Limits {
	n := 1 + dice.Int64N(int64(steps))
	switch dice.IntN(6) {
	case 0:
		return reins.Limits{Steps: schemas.Count(n)}
	case 1:
		return reins.Limits{Cost: reins.Money(n) * stepHold}
	}
	return reins.Limits{}
}

func (a actor) lane(ctx context.Context, dice *rand.Rand, name string) error {
	for i := range 3 {
		if err := a.step(ctx, dice, fmt.Sprintf("%s:%s-%d", a.path, name, i)); err != nil {
			return err
		}
	}
	return nil
}

// The name of a step that can be in doubt holds its op, for the person who resolves it.
const blindPrefix, checkedPrefix = "post ", "write "

func (a actor) step(ctx context.Context, dice *rand.Rand, op string) error {
	c := call{op, reins.Read, stepHold/2 + reins.Money(dice.Int64N(int64(stepHold/2))), time.Duration(dice.IntN(40)) * time.Millisecond}
	name, step := "look", reins.Step[call, string]
	options := []reins.StepOption{reins.Estimate(reins.Usage{Cost: stepHold}), reins.Timeout(stepTimeout)}
	switch roll := dice.IntN(1000); {
	case roll < 2:
		name, c.Effect, options = checkedPrefix+op, reins.Irreversible, append(options, reins.ReadBack(a.readBack))
	case roll < 10:
		name, c.Effect = blindPrefix+op, reins.Write
	case roll < 150:
		name, c.Effect, options = checkedPrefix+op, reins.Write, append(options, reins.ReadBack(a.readBack))
	case roll < 400:
		name, c.Effect = "put", reins.Idempotent
	case roll < 700:
		name, step = "think", reins.Model[call, string]
	}
	value, err := step(ctx, name, c, a.tool, append(options, c.Effect)...)
	if err == nil {
		a.note(check.Entry{What: check.Returned, Op: op, Value: value})
	}
	return unlessForModel(err)
}

// unlessForModel carries on after a refusal or a step's error, as an agent's loop does.
func unlessForModel(err error) error {
	if _, ok := reins.ForModel(err); ok {
		return nil
	}
	return err
}

// tool has its effect halfway through its time. Like a network client, it does
// not begin once its deadline has passed, and now and then it loses the answer.
func (a actor) tool(ctx context.Context, c call) (string, error) {
	if err := journal.Pause(ctx, c.Pause); err != nil {
		return "", err
	}
	if deadline, _ := ctx.Deadline(); time.Now().After(deadline) {
		return "", context.DeadlineExceeded
	}
	value := cryptorand.Text()
	a.note(check.Entry{What: check.Called, Run: a.path, Op: c.Op, Effect: string(c.Effect), Key: reins.IdempotencyKey(ctx), Value: value, Cost: int64(c.Cost)})
	if rand.N(200) == 0 {
		return "", reins.Transient(errors.New("the answer was lost"))
	}
	time.Sleep(c.Pause)
	return value, reins.Charge(ctx, "", reins.Usage{Cost: c.Cost})
}

func (a actor) readBack(_ context.Context, c call) (value string, done bool, err error) {
	calls, err := a.record.Calls(a.tree, c.Op)
	if len(calls) == 0 {
		return "", false, err
	}
	return calls[0].Value, true, nil
}

func (a actor) note(e check.Entry) {
	e.Tenant, e.Tree = a.Tenant, a.tree
	mustAppend(a.record, e)
}

// mustAppend ends the process if the record cannot be kept, as the round could not be judged.
func mustAppend(record check.Record, e check.Entry) {
	if err := record.Append(e); err != nil {
		log.Fatal(err)
	}
}
