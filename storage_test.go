package reins_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/reinstest"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

func console(j *reins.Journal) operator.Operator {
	return operator.Operator{Store: j.Store(), Name: "test"}
}

// populate makes a journal that holds every type of event that a run, a ledger or a limit can have.
func populate(t *testing.T, j *reins.Journal) {
	t.Helper()
	ctx, op := bounded(t), j.As("ada")
	s := script{3, &world{effects: map[string]int{}, keys: map[string]bool{}}, new(atomic.Bool)}
	_, err := s.drive(ctx, j, j, "acme")
	require.NoError(t, err)

	v := &versions{t: t, j: j}
	v.interrupt(v.code("refund:a"))
	v.run(v.code("mail:a", "refund:a"))
	require.NoError(t, op.In("default").Resume(ctx, "r", reins.Resumption{AcceptDivergence: true}))
	v.run(v.code("mail:a", "refund:a"))

	run(t, j, "chat", reins.Policy{Limits: reins.Limits{Steps: 1}, Observe: []reins.GuardName{"budget"}}, func(ctx context.Context) (string, error) {
		_, err := reins.Listen(ctx, func(context.Context) (string, error) { return "hi", nil })
		_ = reins.CheckDone(ctx, func(context.Context) error { return errors.New("not yet") })
		_, doubt := reins.Step(ctx, "pay", 1, func(context.Context, int) (int, error) { return 0, reins.Transient(errors.New("502")) })
		return "", errors.Join(err, doubt)
	})
	require.NoError(t, op.Resolve(ctx, "chat", reins.Resolution{Done: true}))

	require.NoError(t, op.SetCeiling(ctx, "poor", reins.Ceiling{Cost: reins.Cent, Zone: "Asia/Tokyo"}))
	run(t, j, "refused", reins.Policy{}, spending(cents(2)), reins.Tenant("poor"))
	require.NoError(t, console(j).Acknowledge(ctx, "refused", "seen"))
	_, err = console(j).Erase(ctx, []reins.Summary{run(t, j, "erased", reins.Policy{}, spending(cents(1))).Summary})
	require.NoError(t, err)
	ledger, err := j.Store().Ledger(ctx, "acme")
	require.NoError(t, err)
	limit, err := reins.NewToolLimit(j, reins.ToolLimitConfig{Name: "l", PerDay: reins.ToolCap{Amount: 1}})
	require.NoError(t, err)
	require.ErrorIs(t, limit.Take(ctx, reins.ToolUse{Run: "r", Key: "k", Amount: 2}), reins.ErrToolLimit)
	require.NoError(t, errors.Join(ledger.Compact(ctx), op.Disable(t.Context(), reins.TargetTool, "x", ""), op.SetFleetLimits(t.Context(), reins.Limits{Steps: 500})))
}

func exportAll(t *testing.T, j *reins.Journal) []byte {
	t.Helper()
	subjects, err := j.Store().Subjects(bounded(t), ">")
	require.NoError(t, err)
	var out bytes.Buffer
	for _, subject := range subjects {
		_, err := console(j).Export(bounded(t), &out, subject)
		require.NoError(t, err)
	}
	return out.Bytes()
}

func restore(t *testing.T, j *reins.Journal, export []byte) (errs error) {
	t.Helper()
	require.NoError(t, console(j).Restore(bounded(t), "export", bytes.NewReader(export), func(_ schemas.Place, _ bool, err error) { errs = errors.Join(errs, err) }))
	return errs
}

func allRuns(t *testing.T, j *reins.Journal) []reins.Summary {
	t.Helper()
	runs, err := j.Runs(bounded(t), reins.Filter{})
	require.NoError(t, err)
	return runs
}

func TestARealJournalMatchesThePublishedSchemas(t *testing.T) {
	t.Parallel()
	j, _ := reinstest.Open(t)
	populate(t, j)
	validated := map[string]bool{}
	validate := func(name string, line []byte) {
		var value map[string]any
		require.NoError(t, json.Unmarshal(line, &value))
		if name == "" {
			name, _ = value["type"].(string)
		}
		text, err := os.ReadFile(filepath.Join("schemas", "json", name+".json"))
		require.NoError(t, err)
		var schema jsonschema.Schema
		require.NoError(t, json.Unmarshal(text, &schema))
		resolved, err := schema.Resolve(nil)
		require.NoError(t, err)
		assert.NoError(t, resolved.Validate(value), "%s", line)
		value["unheard_of"] = true
		assert.Error(t, resolved.Validate(value), "a field that the schema lacks must be noticed")
		validated[name] = true
	}
	require.NoError(t, j.Store().Read(bounded(t), journal.Stream, ">", 0, func(m journal.Message) bool {
		lines := bytes.Split(m.Data, []byte("\n"))
		validate("commit", lines[0])
		for _, line := range lines[1 : len(lines)-len(schemas.PayloadLines(m.Data))] {
			validate("", line)
		}
		return true
	}))
	for line := range bytes.Lines(exportAll(t, j)) {
		validate("", line)
	}
	for _, summary := range allRuns(t, j) {
		line, err := schemas.Marshal(summary)
		require.NoError(t, err)
		validate("summary", line)
	}
	policy, err := schemas.Marshal(load(t, j, "chat").Policy)
	require.NoError(t, err)
	validate("policy", policy)

	for _, name := range schemas.EventTypes() {
		assert.True(t, validated[name], "the journal has no %s to validate", name)
	}
}

func TestAnExportRestoresTheSameState(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		from, clock := reinstest.Open(t)
		populate(t, from)
		export := exportAll(t, from)
		to := open(t, target, reins.WithClock(clock))
		require.NoError(t, restore(t, to, export))
		assert.Equal(t, allRuns(t, from), allRuns(t, to))
		assert.Equal(t, today(t, from, "poor"), today(t, to, "poor"))
		assert.Equal(t, today(t, from, "acme"), today(t, to, "acme"))

		require.NoError(t, to.As("test").In("acme").Resume(bounded(t), "r", reins.Resumption{Limits: reins.Limits{Steps: 6}}))
		s := script{3, &world{effects: map[string]int{}, keys: map[string]bool{}}, new(atomic.Bool)}
		out, err := s.drive(bounded(t), to, to, "acme")
		require.NoError(t, err)
		assert.Equal(t, []any{reins.Completed, map[string]int{"one too many": 1}}, []any{out.Reason, s.world.effects}, "a restored run carries on")
	})
}

func TestABrokenExportLeavesOutWholeLogs(t *testing.T) {
	t.Parallel()
	from, _ := reinstest.Open(t)
	for _, id := range []string{"a", "b"} {
		run(t, from, id, reins.Policy{}, spending(cents(1)))
	}
	lines := slices.Collect(bytes.Lines(exportAll(t, from)))
	inA := slices.IndexFunc(lines, func(line []byte) bool { return bytes.Contains(line, []byte(`"root":"a","commit":3`)) })
	for want, broken := range map[string][][]byte{
		"does not follow":  slices.Delete(slices.Clone(lines), inA, inA+1),
		"unexpected EOF":   slices.Replace(slices.Clone(lines), inA, inA+1, append(lines[inA][:30:30], '\n')),
		"format version 2": slices.Replace(slices.Clone(lines), inA, inA+1, bytes.Replace(lines[inA], []byte(`"v":1`), []byte(`"v":2`), 1)),
		"has no intent":    slices.Replace(slices.Clone(lines), inA, inA+1, bytes.Replace(lines[inA], []byte(`"step":"1"`), []byte(`"step":"9"`), 1)),
		"is cut short":     slices.DeleteFunc(slices.Clone(lines), func(line []byte) bool { return bytes.Contains(line, []byte(`"root":"a","commit":4`)) }),
	} {
		to, _ := reinstest.Open(t)
		err := restore(t, to, bytes.Join(broken, nil))
		assert.ErrorContains(t, err, want)
		assert.Regexp(t, `^export:\d+: `, err.Error())
		runs := allRuns(t, to)
		require.Len(t, runs, 1, want)
		assert.Equal(t, "b", runs[0].ID)
	}
}

// filesWith returns the files under dir that hold text.
func filesWith(t *testing.T, dir, text string) (found []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if data, err := os.ReadFile(path); err == nil && bytes.Contains(data, []byte(text)) {
			found = append(found, path)
		}
		return nil
	}))
	return found
}

func TestEraseLeavesNoPayloadOnDiskAndKeepsTheCosts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := open(t, dir)
	agent := func(marker string) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) {
			child, err := reins.Child(ctx, "child", func(ctx context.Context) (string, error) {
				return reins.Step(ctx, "lookup", marker, func(ctx context.Context, in string) (string, error) {
					allRuns(t, j) // the index gets a summary that a later one replaces
					return strings.Repeat(in+prose(1, 900), 1500), reins.Charge(ctx, "", cents(3))
				}, reins.Read)
			})
			return child.Value[:100], errors.Join(err, errors.New(marker))
		}
	}
	for _, marker := range []string{"marker-gone", "marker-kept"} {
		run(t, j, marker[7:], reins.Policy{}, agent(marker), reins.Goal(marker), reins.Label("customer", marker))
	}
	selected, err := j.Runs(bounded(t), reins.Filter{Labels: map[string]string{"customer": "marker-gone"}})
	require.NoError(t, err)
	require.NotEmpty(t, filesWith(t, dir, "marker-gone"))
	_, err = console(j).Erase(bounded(t), selected)
	require.NoError(t, err)

	for _, s := range allRuns(t, j) {
		assert.Equal(t, []any{3 * reins.Cent, s.Root == "gone"}, []any{s.Cost, s.Removed}, s.ID)
	}
	_, err = reins.Run(bounded(t), j, "gone", reins.Policy{}, agent("again"))
	assert.ErrorIs(t, err, reins.ErrRemoved)
	j.Close()
	assert.Empty(t, filesWith(t, dir, "marker-gone"))
	assert.NotEmpty(t, filesWith(t, dir, "marker-kept"))
	assert.Len(t, allRuns(t, open(t, dir)), 4)
}

func TestPruneRemovesOnlyWholeTreesThatEndedLongAgo(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		clock := reinstest.NewClock(reinstest.Start)
		j := open(t, target, reins.WithClock(clock))
		run(t, j, "old", reins.Policy{}, spending(cents(2)))
		run(t, j, "parked", reins.Policy{}, (&wires{}).to(1))
		clock.Advance(48 * time.Hour)
		run(t, j, "new", reins.Policy{}, spending(cents(1)))
		roots, err := console(j).Prunable(bounded(t), clock.Now().Add(-24*time.Hour))
		require.NoError(t, err)
		pruned, err := console(j).Prune(bounded(t), roots, nil)
		require.NoError(t, err)
		require.Len(t, pruned, 1)

		counts, err := j.Store().Counts(bounded(t), journal.AllTrees)
		require.NoError(t, err)
		assert.EqualValues(t, 1, counts[journal.KeyOf("default", "old").Subject()])
		kept, err := j.As("test").Summary(bounded(t), "old")
		require.NoError(t, err)
		assert.Equal(t, []any{true, 2 * reins.Cent}, []any{kept.Removed, kept.Cost})
		_, err = reins.Run(bounded(t), j, "old", reins.Policy{}, spending(cents(2)))
		assert.ErrorIs(t, err, reins.ErrRemoved)
		assert.Len(t, requests(t, j, ""), 1)
	})
}

// closedStore stores a run and then another, and closes the journal. It returns the block file that holds them.
func closedStore(t *testing.T, dir string, agent func(context.Context) ([]string, error)) (block string) {
	j := open(t, dir)
	run(t, j, "r", reins.Policy{}, agent)
	run(t, j, "later", reins.Policy{}, spending(cents(1)))
	allRuns(t, j)
	j.Close()
	blocks := slices.DeleteFunc(filesWith(t, dir, "second-write"), func(path string) bool { return strings.Contains(path, "INDEX") })
	require.Len(t, blocks, 1)
	return blocks[0]
}

func TestDamageIsReportedAndNeverFoldedOver(t *testing.T) {
	for name, c := range map[string]struct{ flip, want string }{
		"in the middle":   {"second-write", `commit \d+ is missing`},
		"the last commit": {`"type":"run_parked"`, `commit \d+: the store has a last commit that it cannot read`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, v := t.TempDir(), &versions{t: t}
			agent := func(ctx context.Context) ([]string, error) {
				_, err := v.code("first-write:1", "second-write:2", "third-write:3")(ctx)
				_, parked := (&wires{}).send(ctx, 1)
				return nil, errors.Join(err, parked)
			}
			block := closedStore(t, dir, agent)
			data, err := os.ReadFile(block)
			require.NoError(t, err)
			data[bytes.Index(data, []byte(c.flip))] ^= 1
			require.NoError(t, os.WriteFile(block, data, 0o600))

			j := open(t, dir, reins.WithTimeout(3*time.Second), reins.WithoutGuardConsumer())
			found, err := console(j).Verify(bounded(t), nil)
			require.NoError(t, err)
			require.Len(t, found.Damage, 1)
			assert.Equal(t, "r", found.Damage[0].Run)
			assert.Regexp(t, c.want, found.Damage[0].Problem)
			_, err = reins.Run(bounded(t), j, "r", reins.Policy{}, agent)
			assert.ErrorAs(t, err, new(*replay.DamageError))
			assert.Len(t, v.made, 3)
		})
	}
}

func TestAStoreThatHasLostItsTailDoesNotOpen(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	block := closedStore(t, dir, (&versions{t: t}).code("first-write:1", "second-write:2"))
	data, err := os.ReadFile(block)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(block, int64(bytes.Index(data, []byte("second-write")))))
	for range 2 {
		_, err = reins.Open(bounded(t), dir)
		require.ErrorIs(t, err, journal.ErrLostTail)
	}
	require.NoError(t, os.Remove(filepath.Join(dir, "mark")))
	found, err := console(open(t, dir, reins.WithoutGuardConsumer())).Verify(bounded(t), nil)
	require.NoError(t, err)
	assert.Len(t, found.Damage, 2, "verify names both runs that lost commits")
}
