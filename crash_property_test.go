package reins_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/race"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
)

// world is what a scripted tree acts on. It honours idempotency keys only for the tool that declares so.
type world struct {
	mu      sync.Mutex
	effects map[string]int
	keys    map[string]bool
	spent   reins.Money
}

var errDead = errors.New("this process is dead")

// script is a seeded tree with every kind of position in it. It ends on a budget, so that a halt is crashed too.
type script struct {
	seed  uint64
	world *world
	dead  *atomic.Bool
}

func (s script) step(ctx context.Context, name string, effect reins.Effect) (string, error) {
	w := s.world
	return reins.Step(ctx, name, name, func(ctx context.Context, name string) (string, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if s.dead.Load() || ctx.Err() != nil {
			return "", errDead
		}
		if key := reins.IdempotencyKey(ctx); effect != reins.Read && (effect != reins.Idempotent || !w.keys[key]) {
			w.effects[name]++
			w.keys[key] = true
		}
		w.spent += reins.Cent
		return "did " + name, reins.Charge(ctx, "", cents(1))
	}, effect, reins.Estimate(cents(2)), reins.ReadBack(func(_ context.Context, name string) (string, bool, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		return "did " + name, w.effects[name] > 0, nil
	}))
}

func (s script) agent(ctx context.Context) (said []string, _ error) {
	random := rand.New(rand.NewPCG(s.seed, 0))
	effects := []reins.Effect{reins.Read, reins.Idempotent, reins.Write}
	random.Shuffle(len(effects), func(i, j int) { effects[i], effects[j] = effects[j], effects[i] })
	parts := []func() (string, error){
		func() (string, error) { return s.step(ctx, "wire", reins.Irreversible) },
		func() (string, error) {
			answer, err := reins.Model(ctx, "chat", prose(int(s.seed), 6000), func(context.Context, string) (string, error) { return prose(1, 6000), nil })
			return answer[:min(len(answer), 10)], err
		},
		func() (string, error) {
			both, err := reins.Parallel(ctx, effects[:2], func(ctx context.Context, e reins.Effect) (string, error) { return s.step(ctx, "lane-"+string(e), e) })
			return strings.Join(both, "+"), err
		},
		func() (string, error) {
			child, err := reins.Child(ctx, "child", func(ctx context.Context) (string, error) { return s.step(ctx, "child-"+string(effects[2]), effects[2]) })
			return child.Value, err
		},
		func() (string, error) { return reins.Value(ctx, "id", func() string { return "fixed" }) },
	}
	random.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	for _, part := range append(parts, func() (string, error) { return s.step(ctx, "one too many", reins.Write) }) {
		text, err := part()
		if err != nil {
			return said, err
		}
		said = append(said, text)
	}
	return said, nil
}

// drive calls Run, and approves what it asks, until the run has ended or the journal fails.
func (s script) drive(ctx context.Context, j, console *reins.Journal, tenant string) (reins.Outcome[[]string], error) {
	operator := console.As("test").In(tenant)
	for {
		out, err := reins.Run(ctx, j, "r", limited(reins.Limits{Steps: 5}), s.agent, reins.Tenant(tenant))
		if err != nil || out.Status == reins.Finished {
			return out, err
		}
		open, err := operator.Approvals(ctx, "r")
		if err == nil && len(open) == 0 && out.Status == reins.Parked {
			err = out.Err()
		}
		if err == nil && len(open) > 0 {
			err = operator.Approve(ctx, open[0].ID, "")
		}
		if err != nil {
			return out, err
		}
	}
}

// fault is what happens to one append.
type fault struct {
	name         string
	stored, late bool // at once, or only after the writer has given up on it
	crash        bool
}

var faults = []fault{
	{name: "crash before", crash: true},
	{name: "crash after", stored: true, crash: true},
	{name: "crash, and it lands late", late: true, crash: true},
	{name: "acknowledgement lost", stored: true},
	{name: "acknowledgement late", late: true},
}

type trial struct {
	outcome reins.Outcome[[]string]
	world   *world
	appends int32
}

// try runs the script with a fault at its nth append, and after a crash finishes it in another worker.
func try(t *testing.T, target string, survivor *reins.Journal, clock reins.Clock, seed uint64, f fault, nth int32) trial {
	tenant := fmt.Sprintf("%s at %d", f.name, nth)
	s := script{seed, &world{effects: map[string]int{}, keys: map[string]bool{}}, new(atomic.Bool)}
	var appends atomic.Int32
	var stragglers sync.WaitGroup
	delay := time.Duration(rand.New(rand.NewPCG(seed, uint64(nth))).IntN(40)) * time.Millisecond
	victim := open(t, target, reins.WithClock(clock), reins.WithoutGuardConsumer(), reins.WithIntercept(func(_ string, send func() (uint64, error)) (uint64, error) {
		if s.dead.Load() {
			return 0, errDead
		}
		if appends.Add(1) != nth {
			return send()
		}
		if f.stored {
			_, _ = send() // its answer is what gets lost
		}
		if f.late {
			stragglers.Go(func() {
				time.Sleep(delay)
				_, _ = send()
			})
		}
		if s.dead.Store(f.crash); f.crash {
			return 0, errDead
		}
		return 0, context.DeadlineExceeded
	}))
	defer victim.Close()
	defer stragglers.Wait()
	out, err := s.drive(bounded(t), victim, survivor, tenant)
	if s.dead.Load() {
		s.dead = new(atomic.Bool)
		out, err = s.drive(bounded(t), survivor, survivor, tenant)
	}
	require.NoError(t, err, "seed %d: %s", seed, tenant)

	day := today(t, survivor, tenant)
	assert.GreaterOrEqual(t, out.Cost, s.world.spent, "seed %d: %s: every attempt is charged", seed, tenant)
	assert.GreaterOrEqual(t, day.Spent.Cost+day.Leased.Cost, out.Cost, "seed %d: %s: a crash never creates money", seed, tenant)
	return trial{out, s.world, appends.Load()}
}

func TestACrashAtEveryAppendGivesTheSameOutcomeInBulk(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		seed := uint64(1)
		if journal.IsServer(target) {
			seed = 2
		}
		clock := reinstest.NewClock(reinstest.Start.Add(-9 * time.Hour))
		survivor := open(t, target, reins.WithClock(clock), reins.WithoutGuardConsumer())
		want := try(t, target, survivor, clock, seed, fault{name: "no fault"}, 0)
		require.Equal(t, []any{reins.BudgetSteps, 5, 3}, []any{want.outcome.Reason, len(want.outcome.Value), len(want.world.effects)})
		require.Greater(t, want.appends, int32(15))
		for i, f := range faults {
			clock.Advance(today(t, survivor, "default").Until.Sub(clock.Now())) // read-backs take time, and the ledger's check needs one day
			stride := int32(race.Scaled(1, len(faults)))                        // reduced, each append still meets one of the faults
			for nth := 1 + int32(i)%stride; nth <= want.appends; nth += stride {
				got := try(t, target, survivor, clock, seed, f, nth)
				o := got.outcome
				assert.Equal(t, []any{want.outcome.Reason, want.outcome.Value, want.outcome.Steps, reins.Money(0), 0, want.world.effects},
					[]any{o.Reason, o.Value, o.Steps, o.Held, o.InDoubt, got.world.effects}, "seed %d: %s at append %d", seed, f.name, nth)
			}
		}
	})
}
