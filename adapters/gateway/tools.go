package gateway

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// toolStep is a tool call that the client runs, as a step of a run.
type toolStep struct {
	run  *engine.Remote
	key  string       // from toolKey
	call *engine.Call // nil if an earlier request began the step
	engine.Standing
}

func (x *relay) toolStep(run *engine.Remote, key string, call providers.ToolCall) *toolStep {
	return &toolStep{run: run, key: key, call: &engine.Call{Kind: schemas.KindTool, Name: stepName(call.Name), Args: x.storable(call.Args)}}
}

func keysOf(steps []*toolStep) (keys []string) {
	for _, s := range steps {
		keys = append(keys, s.key)
	}
	return keys
}

// admitTools starts each step that is allowed. Those that are neither allowed nor
// refused go to await, and are asked for again when it returns. None is started
// before that, so that no call is in flight while the client cannot have it.
func admitTools(ctx context.Context, steps []*toolStep, await func(undecided []*toolStep) error) (err error) {
	defer func() {
		for _, s := range steps {
			if err != nil && s.Started {
				unsent := &schemas.Failure{Kind: schemas.FailureInterrupted, Message: "the call was never handed to the client"}
				_, _ = s.run.Finish(ctx, s.key, s.Attempt, nil, engine.Report{Failure: unsent, Final: true}, false) // failing that, it is left in doubt
			}
		}
	}()
	for begin := len(steps) == 1; len(steps) > 0; {
		undecided, err := askGuards(ctx, steps, begin)
		switch {
		case err == nil && undecided != nil:
			err = await(undecided)
		case begin:
			return err
		default:
			begin = true
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func askGuards(ctx context.Context, steps []*toolStep, begin bool) (undecided []*toolStep, err error) {
	for _, s := range steps {
		if s.Started || s.State == replay.Done {
			continue
		}
		ask := s.run.Check
		if begin {
			ask = s.run.Begin
		}
		if s.Standing, err = ask(ctx, s.key, s.call); err != nil {
			return nil, err
		}
		if !s.Started && s.State != replay.Refused && s.State != replay.Ready {
			undecided = append(undecided, s)
		}
	}
	return undecided, nil
}

// finishTools finishes the open steps whose results the request has, and returns
// them. Ids need not be unique, so the newest call of an id takes the last result of that id.
// next, if set, is called with the last one's key, unless the others have notices; what it stores shares that write.
func (x *relay) finishTools(ctx context.Context, open []*toolStep, next func(last string)) (answered []*toolStep, err error) {
	results, found := x.req.Results(len(open)), map[*toolStep]providers.ToolResult{}
	for _, s := range slices.Backward(open) {
		_, _, id := splitToolKey(s.key)
		if i := slices.IndexFunc(results, func(r providers.ToolResult) bool { return shortID(r.ID) == id }); i >= 0 {
			found[s] = results[i]
			results = slices.Delete(results, i, i+1)
		}
	}
	for _, s := range open {
		result, ok := found[s]
		if !ok {
			continue
		}
		report, data := engine.Report{Final: true}, x.storable(result.Result)
		if result.Failed {
			report.Failure = &schemas.Failure{Kind: schemas.FailureError, Message: schemas.Clip(gjson.ParseBytes(data).String(), maxFailure)}
		}
		s.Standing, err = s.run.FinishWith(ctx, s.key, s.Attempt, data, report, func() {
			if next != nil && len(answered) == len(found)-1 {
				next(s.key)
			}
		})
		if err != nil {
			return nil, err
		}
		if len(s.Notices) > 0 {
			next = nil
		}
		answered = append(answered, s)
	}
	return answered, nil
}
