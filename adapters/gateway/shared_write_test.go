package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/scripted"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func TestAnAnswerAndItsCallShareAWriteUnlessACancelComesFirst(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		var r *rig
		var cancelNext atomic.Bool
		elsewhere := operator.Operator{Store: openStore(t, target, journal.Options{}), Name: "ana"}
		store := openStore(t, target, journal.Options{Intercept: func(subject string, send func() (uint64, error)) (uint64, error) {
			if strings.HasPrefix(subject, "reins.tree.") && cancelNext.Swap(false) {
				assert.NoError(t, elsewhere.Cancel(t.Context(), r.id, "enough"))
			}
			return send()
		}})
		r = rigOn(t, store, gated, func(req scripted.Request) scripted.Answer {
			cancelNext.Store(req.Number == 2)
			return scripted.Answer{Calls: []scripted.Call{edit}, Input: 20, Output: 10}
		})
		c := r.client("chat", false)
		assert.Contains(t, c.loop().raw, "Cancelled by ana: enough")
		assert.Equal(t, []string{"edit"}, c.ran)

		steps := r.tree().Root.Steps
		var tools []*replay.Step
		for i, s := range steps {
			if s.Kind == schemas.KindTool {
				tools = append(tools, s)
				assert.Equal(t, steps[i-1].Result.Result.Seq, s.Args.Seq)
			}
		}
		assert.Len(t, tools, 1)
		s := r.summary()
		assert.Zero(t, s.Held)
		assert.EqualValues(t, 20, s.Tokens.Output, "the second answer is paid for")
	})
}

func TestAnOverdraftReachesTheLedgerWhileTheNextStepWaits(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{}, inTurn())
	ctx := t.Context()
	run, err := r.Host.Open(ctx, r.key, "")
	require.NoError(t, err)
	defer run.Close()
	ledger, err := r.store.Ledger(ctx, r.key.Tenant)
	require.NoError(t, err)
	_, err = run.Begin(ctx, "model", &engine.Call{Kind: schemas.KindModel, Name: "m", Args: []byte("1"), Estimate: &schemas.Usage{Cost: schemas.Cent}})
	require.NoError(t, err)

	const cost = 90 * schemas.Dollar
	known := func() {
		require.NoError(t, ledger.View(func(l *replay.Ledger) { assert.Equal(t, cost, l.Day(r.store.Now(), "").Spent.Cost) }))
	}
	_, err = run.FinishWith(ctx, "model", 0, []byte("1"), engine.Report{Usage: &schemas.Usage{Cost: cost}, Final: true}, func() {
		_, err := run.Check(ctx, "tool", &engine.Call{Kind: schemas.KindTool, Name: "search", Args: []byte("1")})
		require.NoError(t, err)
		known() // from here on a step may wait for room, and other trees are admitted meanwhile
	})
	require.NoError(t, err)
	known()
}

func TestAResultAndTheNextModelCallShareAWriteUnlessTheResultHalts(t *testing.T) {
	t.Parallel()
	r := newRig(t, schemas.Policy{}, func(req scripted.Request) scripted.Answer {
		return scripted.Answer{Calls: []scripted.Call{{Name: "search", Args: fmt.Sprintf(`{"q":"topic %c"}`, 'a'+req.Number)}}}
	})
	assert.Contains(t, r.client("chat", false).loop().raw, "no_progress")

	steps := slices.DeleteFunc(r.tree().Root.Steps, func(s *replay.Step) bool { return s.Number == 0 })
	assert.Equal(t, steps[1].Result.Result.Seq, steps[2].Args.Seq)
	last := steps[len(steps)-1]
	assert.Equal(t, schemas.KindTool, last.Kind, "no model call follows the result that halts")
	assert.Empty(t, last.Notices, "so only the loop guards' verdict kept it apart")
}
