package alerts_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/schemas"
)

// private stands wherever a person, a model or a tool can put text.
const private = "Zebediah-Quux"

// troubles runs one agent for each kind of alert that a run can raise by itself, and some that must raise none.
func troubles(t *testing.T, j *reins.Journal) {
	about := []reins.RunOption{reins.Agent("support"), reins.Goal("Help " + private), reins.Label("customer", private)}
	say := func(_ context.Context, text string) (string, error) { return text, nil }
	calls := func(name string, times int, options ...reins.StepOption) func(context.Context) (int, error) {
		return func(ctx context.Context) (_ int, err error) {
			for i := 0; i < times && err == nil; i++ {
				_, err = reins.Step(ctx, name, private, say, options...)
			}
			return 0, err
		}
	}
	run(t, j, "fine", reins.Policy{}, calls("search", 1, reins.Read), about...)
	run(t, j, "long", steps(5), endless, about...)
	run(t, j, "stuck", reins.Policy{Repetition: reins.Repetition{SameCall: 3}}, calls("search", 9, reins.Read), about...)
	run(t, j, "handed", reins.Policy{Repetition: reins.Repetition{SameCall: 3, Mode: reins.ModeEscalate}}, calls("search", 9, reins.Read), about...)
	run(t, j, "asks", reins.Policy{}, calls("refund", 1, reins.Irreversible), about...)
	run(t, j, "broken", reins.Policy{}, func(context.Context) (int, error) { return 0, errors.New(private) }, about...)
	run(t, j, "gives-up", reins.Policy{}, func(ctx context.Context) (int, error) {
		return 0, reins.Abort(ctx, fmt.Appendf(nil, `{"reason":%q,"attempted":[%[1]q],"needs_human":%[1]q}`, private))
	}, about...)
	run(t, j, "unsure", reins.Policy{}, func(ctx context.Context) (int, error) {
		_, err := reins.Child(ctx, "payer", func(ctx context.Context) (int, error) {
			return reins.Step(ctx, "pay", 1, func(ctx context.Context, _ int) (int, error) {
				<-ctx.Done()
				return 0, ctx.Err()
			}, reins.Timeout(200*time.Millisecond))
		})
		return 0, err
	}, about...)
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := reins.Run(ctx, j, "changed", reins.Policy{}, func(ctx context.Context) (int, error) {
		_, _ = calls("old", 1, reins.Read)(ctx)
		interrupt()
		return 0, ctx.Err()
	}, about...)
	require.Error(t, err)
	run(t, j, "changed", reins.Policy{}, calls("new", 1, reins.Read))
}

func TestEachTroubleRaisesItsAlert(t *testing.T) {
	t.Parallel()
	j := open(t, t.TempDir())
	troubles(t, j)
	require.NoError(t, j.As("ann").Cancel(t.Context(), "unsure", private))
	all := listed(t, j)
	slices.Reverse(all)
	assert.Equal(t, []string{
		`budget_near: Run "long" has used 4 of its 5 steps.`,
		`halted: Run "long" was halted (budget_steps): it had used 5 of its 5 steps.`,
		`halted: Run "stuck" was halted (repetition_detected) at step 3 ("search").`,
		`escalated: Run "handed" is parked: a guard has handed it to a person at step 3 ("search").`,
		`approval_needed: Run "asks" needs approval for step 1 ("refund").`,
		`failed: Run "broken" ended with an error (failed).`,
		`halted: Run "gives-up" was halted (aborted_by_model), and the model asks for a person.`,
		`in_doubt: Run "unsure/payer" does not know whether step 1 ("pay") took effect.`,
		`diverged: Run "changed" is parked: its code no longer matches what it recorded at step 1 ("old").`,
	}, each(all, func(a schemas.Alert) string { return string(a.Kind) + ": " + a.Message }))

	generated, err := schemas.JSONSchemas()
	require.NoError(t, err)
	schema, err := generated["alert"].Resolve(nil)
	require.NoError(t, err)
	for _, a := range all {
		data, err := schemas.Marshal(a)
		require.NoError(t, err)
		var value any
		require.NoError(t, json.Unmarshal(data, &value))
		assert.NoError(t, schema.Validate(value))
		assert.Equal(t, "support", a.Agent)
	}
	assert.NoError(t, j.As("ann").Approve(t.Context(), listed(t, j, schemas.AlertApprovalNeeded)[0].Approval, ""))
}

func TestEraseLeavesNoTextAndRaisesNothingAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	holds := func() (files []string) {
		require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(private)) {
				files = append(files, path)
			}
			return nil
		}))
		return files
	}
	store := openStore(t, dir, journal.Options{})
	j := open(t, dir)
	troubles(t, j)
	for _, id := range []string{"handed", "asks", "unsure", "changed"} {
		require.NoError(t, j.As("ann").Cancel(t.Context(), id, private))
	}
	before := listed(t, j)
	runs, err := j.Runs(t.Context(), reins.Filter{})
	require.NoError(t, err)
	require.NotEmpty(t, holds())

	_, err = operator.Operator{Store: store}.Erase(t.Context(), runs)
	require.NoError(t, err)
	assert.Equal(t, before, listed(t, j))
	eventually(t, "the server has deleted the old index", func() bool { return len(holds()) == 0 })
}

func TestATreeIsWarnedOncePerBudget(t *testing.T) {
	t.Parallel()
	j := open(t, t.TempDir())
	parent := func(ctx context.Context) (int, error) {
		_, err := reins.Parallel(ctx, []string{"a", "b", "c"}, func(ctx context.Context, name string) (int, error) {
			_, err := reins.Child(ctx, name, endless)
			return 0, err
		})
		return 0, err
	}
	run(t, j, "tree", steps(40), parent)
	kindAndRun := func(a schemas.Alert) string { return string(a.Kind) + " " + a.Run }
	assert.Equal(t, []string{"halted tree", "budget_near tree"}, each(listed(t, j), kindAndRun))

	require.NoError(t, j.As("ann").Resume(t.Context(), "tree", reins.Resumption{Limits: reins.Limits{Steps: 60}}))
	run(t, j, "tree", steps(40), parent)
	all := listed(t, j)
	assert.Equal(t, []string{"halted tree", "budget_near tree", "halted tree", "budget_near tree"}, each(all, kindAndRun))
	assert.NotEqual(t, all[0].ID, all[2].ID)
}

func TestNamesAreMaskedAndEscaped(t *testing.T) {
	t.Parallel()
	j := open(t, t.TempDir())
	run(t, j, "key sk-abcdefghijklmnopqrstuvwx", reins.Policy{}, func(ctx context.Context) (int, error) {
		return reins.Step(ctx, "pay\u202e", 1, echo, reins.Irreversible)
	}, reins.Tenant("acme inc.>"))
	all, err := j.Alerts(t.Context(), reins.AlertFilter{Tenant: "acme inc.>"})
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.Equal(t, `Run "key [secret]" needs approval for step 1 ("pay\u202e").`, all[0].Message)
	assert.NotContains(t, fmt.Sprint(all), "abcdefgh")
}

func spend(cost reins.Money) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		return reins.Step(ctx, "buy", 1, func(ctx context.Context, n int) (int, error) {
			return n, reins.Charge(ctx, "", reins.Usage{Cost: cost})
		}, reins.Read, reins.Estimate(reins.Usage{Cost: cost}))
	}
}

func noon() *reinstest.Clock { return reinstest.NewClock(time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)) }

// Scenario B11.
func TestOneAlertSaysThatTheCeilingIsReached(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		clock := noon()
		j := open(t, target, reins.WithClock(clock))
		startGuard(t, openStore(t, target, journal.Options{Clock: clock}))
		require.NoError(t, j.As("ann").SetCeiling(t.Context(), "batch", reins.Ceiling{Cost: 40 * reins.Cent}))
		var job errgroup.Group
		job.SetLimit(16)
		for i := range 100 {
			job.Go(func() error {
				_, err := reins.Run(t.Context(), j, fmt.Sprint("job-", i), reins.Policy{}, spend(reins.Cent), reins.Tenant("batch"))
				return err
			})
		}
		require.NoError(t, job.Wait())
		day, err := j.As("ann").TenantDay(t.Context(), "batch")
		require.NoError(t, err)
		assert.GreaterOrEqual(t, day.Spent.Cost, 38*reins.Cent)
		assert.LessOrEqual(t, day.Spent.Cost, 40*reins.Cent)
		assert.Len(t, listed(t, j, schemas.AlertCeilingReached, schemas.AlertHalted, schemas.AlertFailed), 1)
		assert.Len(t, listed(t, j, schemas.AlertCeilingReached), 1)
	})
}

func TestCeilingAlertsComeOncePerDayAndCeiling(t *testing.T) {
	t.Parallel()
	clock := noon()
	j := open(t, t.TempDir(), reins.WithClock(clock), reins.WithoutGuardConsumer())
	count := 0
	buy := func(times int) {
		for range times {
			count++
			clock.Advance(time.Second)
			run(t, j, fmt.Sprint(count), reins.Policy{}, spend(2*reins.Cent))
		}
	}
	said := func() []string {
		return each(listed(t, j, schemas.AlertCeilingNear, schemas.AlertCeilingReached), message)
	}
	require.NoError(t, j.As("ann").SetCeiling(t.Context(), "default", reins.Ceiling{Cost: 10 * reins.Cent}))
	buy(3)
	assert.Empty(t, said())
	buy(1)
	assert.Equal(t, []string{`Tenant "default" is near its daily ceiling: it has used $0.08 of $0.10.`}, said())
	buy(1)
	assert.Len(t, said(), 1)
	buy(2)
	assert.Equal(t, `Tenant "default" has reached its daily ceiling, having used $0.10 of $0.10. Its runs are being halted.`, said()[0])
	buy(1)
	assert.Len(t, said(), 2)

	require.NoError(t, j.As("ann").SetCeiling(t.Context(), "default", reins.Ceiling{Cost: 12 * reins.Cent}))
	buy(2)
	assert.Len(t, said(), 3, "a raised ceiling can be reached again")
	for range 2 { // with nobody looking in between
		clock.Advance(24 * time.Hour)
		buy(7)
	}
	assert.Len(t, said(), 5)
	assert.Equal(t, `Tenant "default" reached its daily ceiling on 2027-01-02.`, said()[1])
}

func TestAShiftIsFoundAcrossRestarts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var shifts []schemas.Alert
	for part, cost := range []reins.Money{reins.Cent, reins.Cent, 2 * reins.Cent, 2 * reins.Cent} {
		j := open(t, dir)
		var job errgroup.Group
		for i := range []int{55, 55, 4, 20}[part] {
			job.Go(func() error {
				_, err := reins.Run(t.Context(), j, fmt.Sprint(part, "-", i), reins.Policy{}, spend(cost), reins.Agent("buyer"))
				return err
			})
		}
		require.NoError(t, job.Wait())
		shifts = listed(t, j)
		assert.Equal(t, part == 3, len(shifts) > 0)
		j.Close()
	}
	require.Len(t, shifts, 2)
	assert.Regexp(t, `^Agent "buyer": spend per run has risen from \$0.01 to \$0.02 over the last \d+ runs.$`, shifts[1].Message)
}
