package loops_test

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/internal/race"
	"github.com/reins/reins/schemas"
)

type recordedRun struct {
	ID       string `json:"id"`
	Success  bool   `json:"success"`
	Messages []struct {
		Role      string         `json:"role"`
		Content   string         `json:"content"`
		AnswersID string         `json:"tool_call_id"`
		Calls     []recordedCall `json:"tool_calls"`
	} `json:"messages"`
}

type recordedCall struct {
	ID       string `json:"id"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

type recordedStep struct {
	name, args, result string
	afterUser          bool
	input              int // characters sent to the model up to the turn that made the call
}

// steps pairs calls with their results, and counts input as if each turn re-sent all the messages before it.
func (r *recordedRun) steps() (steps []recordedStep, input int) {
	size, afterUser, byID := 0, false, map[string]int{}
	for _, m := range r.Messages {
		switch m.Role {
		case "user":
			afterUser = true
		case "assistant":
			input += size
		case "tool":
			steps[byID[m.AnswersID]].result = m.Content
		}
		for _, c := range m.Calls {
			byID[c.ID] = len(steps)
			steps = append(steps, recordedStep{name: c.Function.Name, args: c.Function.Arguments, afterUser: afterUser, input: input})
			size += utf8.RuneCountInString(c.Function.Name) + utf8.RuneCountInString(c.Function.Arguments)
			afterUser = false
		}
		size += utf8.RuneCountInString(m.Content)
	}
	return steps, input
}

// haltedAt returns the position of the call after which the default policy halts, or 0.
func haltedAt(steps []recordedStep) int {
	var h loops.History
	for i, s := range steps {
		if s.afterUser {
			h.UserSpoke()
		}
		call := loops.Call{Step: i + 1, Name: s.name, Effect: schemas.Write, Print: loops.PrintCall(s.name, []byte(s.args), nil)}
		o := loops.Observation{Call: call, Result: loops.PrintResult([]byte(s.args), []byte(quote(s.result)))}
		if h.Record(&schemas.Policy{}, o).Action == guards.Halt {
			return i + 1
		}
	}
	return 0
}

func readRuns(t *testing.T, path string, visit func(*recordedRun)) {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	for dec := jsontext.NewDecoder(unzipped, jsontext.AllowInvalidUTF8(true)); ; {
		var run recordedRun
		if err = json.UnmarshalDecode(dec, &run); errors.Is(err, io.EOF) {
			return
		}
		require.NoError(t, err)
		visit(&run)
	}
}

func TestDefaultPolicyMeetsItsTargetOnRecordedRunsInBulk(t *testing.T) {
	race.SkipBulk(t)
	t.Parallel()
	paths, err := filepath.Glob("../../../shared/trajectories/*.jsonl.gz")
	require.NoError(t, err)
	if len(paths) == 0 {
		t.Skip("the recorded runs in ../shared/trajectories are absent")
	}
	var successes, wrong, calls, callsSaved, input, inputSaved int
	for _, path := range paths {
		readRuns(t, path, func(run *recordedRun) {
			steps, sent := run.steps()
			at := haltedAt(steps)
			if run.Success {
				successes++
				wrong += min(at, 1)
				return
			}
			calls, input = calls+len(steps), input+sent
			if at > 0 {
				callsSaved, inputSaved = callsSaved+len(steps)-at, inputSaved+sent-steps[at-1].input
			}
		})
	}
	percent := func(part, whole int) float64 { return 100 * float64(part) / float64(whole) }
	t.Logf("halted %d of %d successful runs; saved %.1f%% of failed runs' steps and %.1f%% of their input",
		wrong, successes, percent(callsSaved, calls), percent(inputSaved, input))
	assert.LessOrEqual(t, percent(wrong, successes), 0.45)
	assert.GreaterOrEqual(t, percent(callsSaved, calls), 11.0)
	assert.GreaterOrEqual(t, percent(inputSaved, input), 23.0)
}
