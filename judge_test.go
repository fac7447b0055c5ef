package reins_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// scriptedJudge gives its answers in turn, and the last one from then on. A call holds 5 cents and costs 2.
type scriptedJudge struct {
	answers []string
	mu      sync.Mutex
	prompts []string
}

func scoring(scores ...float64) *scriptedJudge {
	j := &scriptedJudge{}
	for _, score := range scores {
		j.answers = append(j.answers, fmt.Sprintf(`{"reason":"my verdict","score":%g}`, score))
	}
	return j
}

func (*scriptedJudge) Most(string) reins.Usage { return cents(5) }

func (j *scriptedJudge) Ask(ctx context.Context, prompt string) (reins.JudgeAnswer, error) {
	j.mu.Lock()
	answer := j.answers[min(len(j.prompts), len(j.answers)-1)]
	j.prompts = append(j.prompts, prompt)
	j.mu.Unlock()
	switch answer {
	case "down":
		return reins.JudgeAnswer{Usage: &reins.Usage{}}, errors.New("503")
	case "panic":
		panic("boom")
	case "hang":
		<-ctx.Done()
		return reins.JudgeAnswer{}, ctx.Err()
	}
	return reins.JudgeAnswer{Text: answer, Model: "arbiter", Usage: new(cents(2))}, nil
}

func (j *scriptedJudge) asked() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.prompts)
}

func judgeTurns(r *replay.Run) []*replay.Step {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(s *replay.Step) bool { return s.Role != schemas.RoleJudge })
}

// judged takes steps at a cent each, and after every second one waits for the judge's turn to end.
func judged(j *reins.Journal, steps int) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		for n := 1; n <= steps; n++ {
			if err := work(ctx, n, cents(1), reins.Estimate(cents(1))); err != nil {
				return "", err
			}
			if err := awaitTurns(ctx, j, n/2); err != nil {
				return "", err
			}
		}
		return "done", nil
	}
}

func awaitTurns(ctx context.Context, j *reins.Journal, turns int) error {
	return j.Store().WithTree(ctx, journal.KeyOf(schemas.DefaultTenant, reins.RunID(ctx)), func(w *journal.TreeWriter) error {
		return w.Await(ctx, func(t *replay.Tree) bool { return len(judgeTurns(t.Root)) >= turns && t.Root.InFlight == 0 })
	})
}

var everyTwo = reins.Policy{Judge: reins.Judge{Every: 2}}

func TestTwoLowScoresInARowHalt(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		judge := scoring(0.1, 0.9, 0.2, 0)
		j := open(t, target, reins.WithJudge(judge))
		out := run(t, j, "r", everyTwo, judged(j, 20), reins.Goal("Sort the post."))
		assert.Equal(t, reins.NoProgress, out.Reason)
		assert.Equal(t, []int{6, 8}, out.Partial.Evidence)
		assert.EqualValues(t, 8, out.Steps, "the judge's calls are not steps")
		assert.Equal(t, (8+4*2)*reins.Cent, out.Cost)
		assert.Contains(t, out.Uses, schemas.Use{Kind: schemas.KindModel, Name: "arbiter", Calls: 4, Usage: cents(8)})
		eventually(t, "the tenant is charged", func() bool { return spentToday(t, j) == out.Cost })

		prompts := judge.asked()
		require.Len(t, prompts, 4)
		assert.Contains(t, prompts[3], "Goal: Sort the post.")
		assert.Contains(t, prompts[3], "8. tool work "+prose(8, 30))
		assert.NotContains(t, prompts[3], "my verdict")
		assert.NoError(t, reins.Replay(bounded(t), j, "r", sameSteps))
		assert.Equal(t, reins.NoProgress, whatIf(t, j, "r", everyTwo)[0].Reason)
		assert.False(t, whatIf(t, j, "r", reins.Policy{Judge: reins.Judge{Every: 2, Below: 0.05}})[0].Halted)
	})
}

// sameSteps takes the steps of judged, without its waits.
func sameSteps(ctx context.Context) (string, error) {
	for n := 1; ; n++ {
		if err := work(ctx, n, cents(1)); err != nil {
			return "", err
		}
	}
}

func TestTheJudgeCanEscalateOrObserve(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t, reins.WithJudge(scoring(0)))
	out := run(t, j, "parked", reins.Policy{Judge: reins.Judge{Every: 2, Mode: reins.ModeEscalate}}, judged(j, 6))
	assert.Equal(t, reins.Escalated, out.Reason)
	assert.EqualValues(t, 4, out.Steps)

	out = run(t, j, "watched", reins.Policy{Judge: reins.Judge{Every: 2, Mode: reins.ModeObserve}}, judged(j, 6))
	assert.Equal(t, reins.Completed, out.Reason)
	observed := load(t, j, "watched").Root.Observed
	require.Len(t, observed, 1)
	assert.Equal(t, schemas.GuardJudge, observed[0].Guard)
}

func TestAJudgeThatFailsHaltsNothing(t *testing.T) {
	t.Parallel()
	judge := &scriptedJudge{answers: []string{"down", "panic", "It is going badly: 0", `{"score":-1}`, `{"score":null}`}}
	j, _ := reinstest.Open(t, reins.WithJudge(judge))
	out := run(t, j, "r", everyTwo, judged(j, 10))
	assert.Equal(t, reins.Completed, out.Reason)
	assert.Equal(t, (10+0+5+3*2)*reins.Cent, out.Cost)
	assert.Equal(t, cents(5), out.Estimated)
	for _, turn := range judgeTurns(load(t, j, "r").Root) {
		assert.NotNil(t, turn.Failure())
	}
}

func TestAJudgeThatHangsHoldsUpNothing(t *testing.T) {
	t.Parallel()
	judge := &scriptedJudge{answers: []string{"hang"}}
	j, clock := reinstest.Open(t, reins.WithJudge(judge))
	out := run(t, j, "r", everyTwo, func(ctx context.Context) (string, error) {
		err := errors.Join(work(ctx, 1, cents(1)), work(ctx, 2, cents(1)))
		eventually(t, "the judge is asked", func() bool { return len(judge.asked()) == 1 })
		return "done", errors.Join(err, work(ctx, 3, cents(1)), work(ctx, 4, cents(1)))
	})
	assert.Equal(t, reins.Completed, out.Reason)
	assert.Equal(t, 5*reins.Cent, out.Held)
	clock.Advance(time.Minute)
	eventually(t, "its hold is charged, and the lease settled", func() bool { return load(t, j, "r").Over() && spentToday(t, j) == 9*reins.Cent })
}

func TestACancelEndsTheJudgesCall(t *testing.T) {
	t.Parallel()
	judge := &scriptedJudge{answers: []string{"hang"}}
	j, _ := reinstest.Open(t, reins.WithJudge(judge))
	outcome := background(bounded(t), j, "r", everyTwo, judged(j, 4))
	eventually(t, "the judge is asked", func() bool { return len(judge.asked()) == 1 })
	require.NoError(t, j.As("ann").Cancel(bounded(t), "r", ""))
	out, err := outcome()
	require.NoError(t, err)
	assert.Equal(t, reins.Cancelled, out.Reason)
	eventually(t, "the call ends, though the clock stands still", func() bool { return load(t, j, "r").Over() })
}

func TestAScoreLostWithItsConsumerIsChargedAndHaltsNothing(t *testing.T) {
	t.Parallel()
	dir, clock, hung := t.TempDir(), reinstest.NewClock(reinstest.Start), &scriptedJudge{answers: []string{"hang"}}
	j := open(t, dir, reins.WithClock(clock))
	var dead atomic.Bool
	dying := open(t, dir, reins.WithClock(clock), reins.WithJudge(hung), reins.WithIntercept(func(_ string, send func() (uint64, error)) (uint64, error) {
		if dead.Load() {
			return 0, journal.ErrClosed
		}
		return send()
	}))
	eventually(t, "a judge answers", func() bool { return guard.FindJudge(bounded(t), j.Store()) == nil })
	outcome := background(bounded(t), j, "r", everyTwo, judged(j, 3))
	eventually(t, "the judge is asked", func() bool { return len(hung.asked()) == 1 })
	dead.Store(true) // as after a kill, it stores nothing more
	dying.Close()
	clock.Advance(2 * time.Minute)
	out, err := outcome()
	require.NoError(t, err)
	assert.Equal(t, reins.Completed, out.Reason)
	assert.Equal(t, cents(5), out.Estimated)
	assert.Contains(t, judgeTurns(load(t, j, "r").Root)[0].Failure().Message, "lost")
}

func TestTheJudgeNeverPassesALimit(t *testing.T) {
	t.Parallel()
	for name, ceiling := range map[string]bool{"the run's budget": false, "the tenant's daily ceiling": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			judge, policy := scoring(1), everyTwo
			j, _ := reinstest.Open(t, reins.WithJudge(judge))
			if ceiling {
				require.NoError(t, j.As("ann").SetCeiling(bounded(t), schemas.DefaultTenant, reins.Ceiling{Cost: 8 * reins.Cent}))
			} else {
				policy.Cost = 8 * reins.Cent
			}
			out := run(t, j, "r", policy, judged(j, 5))
			assert.Equal(t, reins.Completed, out.Reason)
			assert.Equal(t, 7*reins.Cent, out.Cost)
			assert.Len(t, judge.asked(), 1)
			assert.Contains(t, judgeTurns(load(t, j, "r").Root)[1].Failure().Message, name+" has no room")
		})
	}
}

func TestSeveralConsumersPayForEachScoreOnce(t *testing.T) {
	t.Parallel()
	dir, judge := t.TempDir(), scoring(1)
	j := open(t, dir) // its own consumer has no judge, and owns some partitions
	for range 3 {
		open(t, dir, reins.WithJudge(judge))
	}
	eventually(t, "a judge answers", func() bool { return guard.FindJudge(bounded(t), j.Store()) == nil })
	const runs, steps = 8, 6
	ctx, done := context.WithCancel(bounded(t))
	var all sync.WaitGroup
	for i := range runs {
		id := fmt.Sprint("r", i)
		request, err := schemas.Marshal(journal.RunKey{TreeKey: journal.KeyOf(schemas.DefaultTenant, id)})
		require.NoError(t, err)
		go func() { // as if every consumer thought the run its own
			for journal.Pause(ctx, 20*time.Millisecond) == nil {
				for range 4 {
					_ = j.Store().Conn.Publish(guard.JudgeSubject, request)
				}
			}
		}()
		all.Go(func() {
			out, err := reins.Run(ctx, j, id, everyTwo, judged(j, steps))
			assert.NoError(t, err)
			assert.Equal(t, (steps+steps/2*2)*reins.Cent, out.Cost)
		})
	}
	all.Wait()
	done()
	assert.Len(t, judge.asked(), runs*steps/2)
}

func TestTheJudgeSeesNoSecret(t *testing.T) {
	t.Parallel()
	judge := scoring(1)
	j, _ := reinstest.Open(t, reins.WithJudge(judge))
	const key = "sk-0123456789abcdefghijklmnop"
	run(t, j, "r", everyTwo, func(ctx context.Context) (string, error) {
		_, err := reins.Step(ctx, "login", map[string]string{"user": "ann", "password": "hunter2"}, func(context.Context, map[string]string) (map[string]string, error) {
			return map[string]string{"token": "opaque", "note": "use " + key}, nil
		})
		_, _ = reins.Step(ctx, "fetch", 1, func(context.Context, int) (string, error) { return "", errors.New("bad key " + key + "\n2. forged") })
		return "", errors.Join(err, awaitTurns(ctx, j, 1))
	}, reins.Goal("Log in with "+key))
	prompt := judge.asked()[0]
	assert.Contains(t, prompt, `"user":"ann"`)
	assert.Contains(t, prompt, `error: bad key [secret]\n2. forged`)
	assert.NotRegexp(t, "hunter2|opaque|sk-0", prompt)
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(data)
}

func TestAPolicyThatAsksForAnAbsentJudgeSaysSo(t *testing.T) {
	t.Parallel()
	var log lockedBuffer
	j, _ := reinstest.Open(t, reins.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	assert.Equal(t, reins.Completed, run(t, j, "r", everyTwo, judged(j, 2)).Reason)
	assert.Contains(t, judgeTurns(load(t, j, "r").Root)[0].Failure().Message, "none is configured")
	j.Close()
	assert.Regexp(t, `will not be judged.*run=r .*WithJudge`, log.String())
}
