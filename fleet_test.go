package reins_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/race"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func today(t *testing.T, j *reins.Journal, tenant string) reins.TenantDay {
	t.Helper()
	day, err := j.As("test").TenantDay(bounded(t), tenant)
	require.NoError(t, err)
	return day
}

// spending takes one step of the given cost.
func spending(cost reins.Usage) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) { return "", work(ctx, 1, cost, reins.Estimate(cost)) }
}

// crowd starts n runs of a tenant, atOnce at a time, through two connections, and counts their reasons.
func crowd(t *testing.T, journals [2]*reins.Journal, tenant string, n, atOnce int, agent func(context.Context) (string, error)) map[reins.Reason]int {
	t.Helper()
	var mu sync.Mutex
	reasons := map[reins.Reason]int{}
	var all errgroup.Group
	all.SetLimit(atOnce)
	for i := range n {
		all.Go(func() error {
			out, err := reins.Run(t.Context(), journals[i%2], strconv.Itoa(i), reins.Policy{}, agent, reins.Tenant(tenant))
			mu.Lock()
			defer mu.Unlock()
			reasons[out.Reason]++
			return err
		})
	}
	require.NoError(t, all.Wait())
	return reasons
}

// twoWorkers share a clock that stands still, so that no test meets a real midnight.
func twoWorkers(t *testing.T, target string) [2]*reins.Journal {
	clock := reins.WithClock(reinstest.NewClock(reinstest.Start))
	return [2]*reins.Journal{open(t, target, clock), open(t, target, clock, reins.WithoutGuardConsumer())}
}

func TestB2SixtyFourFirstStepsWithRoomForThree(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		journals := twoWorkers(t, target)
		used := reins.Usage{Cost: reins.Dollar, Tokens: reins.Tokens{Output: 100}}
		for tenant, ceiling := range map[string]reins.Ceiling{"money": {Cost: 3 * reins.Dollar}, "tokens": {Tokens: 350}, "runs": {Runs: 3}} {
			require.NoError(t, journals[0].As("test").SetCeiling(bounded(t), tenant, ceiling))
			reasons := crowd(t, journals, tenant, 64, 64, spending(used))
			assert.Equal(t, map[reins.Reason]int{reins.Completed: 3, reins.BudgetTenant: 61}, reasons, tenant)
			assert.Equal(t, 3*reins.Dollar, today(t, journals[0], tenant).Spent.Cost)
		}
	})
}

func TestB8TheDayIsTheTenants(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		clock := reinstest.NewClock(time.Date(2030, time.March, 9, 14, 59, 0, 0, time.UTC)) // 23:59 in Tokyo
		j := open(t, target, reins.WithClock(clock))
		require.NoError(t, j.As("test").SetCeiling(bounded(t), "tokyo", reins.Ceiling{Cost: 10 * reins.Cent, Zone: "Asia/Tokyo"}))
		var before reins.TenantDay
		out := run(t, j, "overnight", reins.Policy{}, func(ctx context.Context) (string, error) {
			if _, err := reins.Step(ctx, "across midnight", "", func(ctx context.Context, _ string) (string, error) {
				before = today(t, j, "tokyo")
				clock.Advance(2 * time.Minute)
				return "", reins.Charge(ctx, "", cents(8))
			}, reins.Read, reins.Estimate(cents(9))); err != nil {
				return "", err
			}
			return forever(cents(5))(ctx)
		}, reins.Tenant("tokyo"))
		assert.GreaterOrEqual(t, before.Leased.Cost, 9*reins.Cent)
		assert.Equal(t, []any{reins.BudgetTenant, 18 * reins.Cent}, []any{out.Reason, out.Cost})
		day := today(t, j, "tokyo")
		assert.Equal(t, []any{before.Until, 10 * reins.Cent, schemas.Count(0)}, []any{day.From, day.Spent.Cost, day.Spent.Runs})
		assert.Equal(t, time.Date(2030, time.March, 9, 15, 0, 0, 0, time.UTC), day.From)

		require.NoError(t, j.As("test").SetCeiling(bounded(t), "york", reins.Ceiling{Cost: reins.Cent, Zone: "America/New_York"}))
		clock.Advance(today(t, j, "york").Until.Sub(clock.Now())) // to the start of the day on which the clocks go forward
		for i, step := range []struct {
			after  time.Duration
			reason reins.Reason
		}{{0, reins.Completed}, {23*time.Hour - time.Second, reins.BudgetTenant}, {time.Second, reins.Completed}} {
			clock.Advance(step.after)
			assert.Equal(t, step.reason, run(t, j, strconv.Itoa(i), reins.Policy{}, spending(cents(1)), reins.Tenant("york")).Reason, i)
		}
	})
}

func TestB11ThreeThousandRunsUnderADailyCeilingInBulk(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		journals := twoWorkers(t, target)
		runs := race.Scaled(3000, 300)
		ceiling := reins.Money(runs) * reins.Cent / 3
		require.NoError(t, journals[0].As("test").SetCeiling(bounded(t), "cron", reins.Ceiling{Cost: ceiling}))
		var made atomic.Int64
		reasons := crowd(t, journals, "cron", runs, 200, func(ctx context.Context) (string, error) {
			return reins.Model(ctx, "chat", "", func(ctx context.Context, _ string) (string, error) {
				made.Add(1)
				return "", reins.Charge(ctx, "", cents(3))
			}, reins.Estimate(cents(5)))
		})
		assert.Equal(t, runs, reasons[reins.Completed]+reasons[reins.BudgetTenant])
		spent := reins.Money(made.Load()) * 3 * reins.Cent
		assert.LessOrEqual(t, spent, ceiling)
		assert.GreaterOrEqual(t, spent, ceiling*95/100)
		day := today(t, journals[0], "cron")
		assert.Equal(t, []any{spent, reins.Money(0), true}, []any{day.Spent.Cost, day.Leased.Cost, day.Reached})
	})
}

func TestACeilingSetAtNoonCountsTheMorning(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	assert.Equal(t, 1000*reins.Dollar, today(t, j, "default").Ceiling.Cost, "the default tenant has a ceiling")
	require.Equal(t, reins.Completed, run(t, j, "morning", reins.Policy{}, spending(cents(90))).Reason)
	clock.Advance(3 * time.Hour)
	require.NoError(t, j.As("test").SetCeiling(bounded(t), "default", reins.Ceiling{Cost: reins.Dollar, Zone: "Europe/Berlin"}))
	out := run(t, j, "afternoon", reins.Policy{}, forever(cents(4)))
	assert.Equal(t, []any{reins.BudgetTenant, 8 * reins.Cent}, []any{out.Reason, out.Cost})
	assert.ErrorContains(t, j.As("test").SetCeiling(bounded(t), "default", reins.Ceiling{Zone: "Mars/Olympus"}), "unknown time zone")

	ledger, err := j.Store().Ledger(bounded(t), "default")
	require.NoError(t, err)
	before := today(t, j, "default")
	require.NoError(t, ledger.Compact(bounded(t)))
	assert.Equal(t, before, today(t, j, "default"))
	counts, err := j.Store().Counts(bounded(t), journal.AllLedgers)
	require.NoError(t, err)
	assert.Equal(t, map[string]uint64{"reins.ledger.default": 1}, counts)
}

func TestALeaseThatACrashStrandsIsGivenBack(t *testing.T) {
	t.Parallel()
	j, clock := reinstest.Open(t)
	require.Equal(t, reins.Completed, run(t, j, "r", reins.Policy{}, spending(cents(1))).Reason)
	granted, _, err := j.Store().Lease(bounded(t), "default", journal.KeyOf("default", "r"), replay.LeaseNeed{Amount: cents(500).Spend()})
	require.NoError(t, err)
	require.GreaterOrEqual(t, today(t, j, "default").Leased.Cost, 5*reins.Dollar)
	clock.Advance(time.Minute)
	eventually(t, "the guard consumer settles it", func() bool { return today(t, j, "default").Leased.Cost == 0 })
	assert.Equal(t, reins.Cent, today(t, j, "default").Spent.Cost)
	assert.True(t, load(t, j, "r").Leases[granted.Lease].Returned, "a frozen worker cannot take it now")
}

func TestIncidentControlsReachRunsInFlightAndSurviveARestart(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		console, j := open(t, target, reins.WithoutGuardConsumer()), open(t, target, reins.WithoutGuardConsumer())
		operator := console.As("ada")
		for id, c := range map[string]struct {
			act    func() error
			reason reins.Reason
		}{
			"agent":  {func() error { return operator.Disable(t.Context(), reins.TargetAgent, "agent", "") }, reins.Disabled},
			"tenant": {func() error { return operator.Disable(t.Context(), reins.TargetTenant, "tenant", "") }, reins.Disabled},
			"fleet":  {func() error { return operator.SetFleetLimits(t.Context(), reins.Limits{Cost: 5 * reins.Cent}) }, reins.BudgetCost},
		} {
			started := make(chan struct{}, 1)
			result := background(bounded(t), j, id, reins.Policy{}, func(ctx context.Context) (string, error) {
				if err := work(ctx, 1, cents(map[bool]int{true: 10}[id == "fleet"])); err != nil {
					return "", err
				}
				return reins.Step(ctx, "slow", "", blocking(started), reins.Read)
			}, reins.Agent(id), reins.Tenant(id))
			receive(t, started)
			require.NoError(t, c.act())
			out, err := result()
			require.NoError(t, err)
			assert.Equal(t, c.reason, out.Reason, id)
		}
		require.NoError(t, operator.Disable(t.Context(), reins.TargetTool, "work", "it double-counts"))
		j.Close()
		console.Close()

		j = open(t, target)
		refused := func(ctx context.Context) (string, error) {
			text, _ := reins.ForModel(work(ctx, 1, cents(1)))
			return text, nil
		}
		assert.Equal(t, `An operator disabled the tool "work" (it double-counts).`, run(t, j, "tool", reins.Policy{}, refused).Value)
		assert.Equal(t, reins.Disabled, run(t, j, "new", reins.Policy{}, refused, reins.Agent("agent")).Reason)
		require.NoError(t, j.As("ada").Enable(t.Context(), reins.TargetTool, "work"))
		assert.Equal(t, 5*reins.Cent, run(t, j, "capped", limited(reins.Limits{Cost: reins.Unlimited}), forever(cents(1))).Cost)
		opted := reins.Policy{Observe: []reins.GuardName{"budget"}}
		assert.Equal(t, 5*reins.Cent, run(t, j, "observing", opted, forever(cents(1))).Cost, "a run cannot opt out of the fleet's limits")
	})
}

func TestALimitAtTheToolHoldsWithoutAnOrchestrator(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		clock := reinstest.NewClock(reinstest.Start)
		var limits [2]*reins.ToolLimit
		for i := range limits {
			var err error
			limits[i], err = reins.NewToolLimit(open(t, target, reins.WithClock(clock)), reins.ToolLimitConfig{
				Name: "refunds", PerRun: reins.ToolCap{Calls: 2}, PerDay: reins.ToolCap{Amount: 1000},
			})
			require.NoError(t, err)
		}
		take := func(i int, run, key string, amount int64) error {
			return limits[i%2].Take(bounded(t), reins.ToolUse{Run: run, Key: key, Amount: amount})
		}
		require.NoError(t, errors.Join(take(0, "a", "1", 100), take(1, "a", "1", 100), take(0, "a", "2", 100)))
		assert.ErrorIs(t, take(1, "a", "3", 100), reins.ErrToolLimit)
		assert.ErrorContains(t, take(0, "a", "1", 900), "was used for the amount 100")
		assert.ErrorContains(t, take(0, "b", "1", -5), "negative")

		var allowed atomic.Int32
		var racers sync.WaitGroup
		for i := range 30 {
			racers.Go(func() {
				if err := take(i, fmt.Sprint("racer ", i), "the same key", 100); err == nil {
					allowed.Add(1)
				} else {
					assert.ErrorIs(t, err, reins.ErrToolLimit)
				}
			})
		}
		racers.Wait()
		assert.EqualValues(t, 8, allowed.Load())

		clock.Advance(24 * time.Hour)
		assert.NoError(t, errors.Join(take(0, "a", "1", 100), take(1, "c", "1", 1000)), "yesterday's retry is not counted today")
	})
}

func TestTheLimitsMiddleware(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	limit, err := reins.NewToolLimit(j, reins.ToolLimitConfig{Name: "refunds", PerRun: reins.ToolCap{Amount: 100}})
	require.NoError(t, err)
	amount := func(r *http.Request) (int64, error) { return strconv.ParseInt(r.URL.Query().Get("cents"), 10, 64) }
	service := httptest.NewServer(limit.Middleware(amount, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	defer service.Close()
	post := func(ctx context.Context, cents string) (int, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, service.URL+"?cents="+cents, nil)
		if err != nil {
			return 0, err
		}
		reins.SetHeaders(ctx, req.Header)
		resp, err := service.Client().Do(req)
		if err != nil {
			return 0, err
		}
		return resp.StatusCode, resp.Body.Close()
	}
	out := run(t, j, "a\r\nb", reins.Policy{}, func(ctx context.Context) (statuses []int, _ error) {
		for _, cents := range []string{"60", "41", "40", "many"} {
			status, err := reins.Step(ctx, "refund", cents, post, reins.Idempotent)
			if statuses = append(statuses, status); err != nil {
				return nil, err
			}
		}
		return statuses, nil
	})
	assert.Equal(t, []int{200, 403, 200, 400}, out.Value)
	status, err := post(bounded(t), "1")
	require.NoError(t, err)
	assert.Equal(t, http.StatusBadRequest, status, "a call from outside any step cannot be counted")
}
