package reins

import (
	"context"
	"errors"
	"time"

	"github.com/reins/reins/consumers/guard"
)

type (
	// JudgeModel is the model that gives those scores. The package adapters/judge
	// has one for any OpenAI-compatible endpoint.
	JudgeModel = guard.Judge
	// JudgeAnswer is what a JudgeModel said.
	JudgeAnswer = guard.Answer
)

// WithJudge gives this process's guard consumer a model with which to score the
// runs whose policy asks for a judge, in whichever process they are. With a NATS
// URL it makes Open start that consumer.
func WithJudge(model JudgeModel) Option { return func(c *config) { c.guard.Judge = model } }

// judgeCheckEvery bounds how often a Journal looks for a judge, and so how often it warns.
const judgeCheckEvery = time.Minute

// warnIfUnjudged speaks up even for a run that no consumer will see in time. It
// does not refuse the run: a judge that is away must halt nothing.
func (j *Journal) warnIfUnjudged(ctx context.Context, id string, policy Policy) {
	store := j.engine.Store
	if policy.Judge.Every <= 0 || policy.Judge.Mode == ModeOff || store.Confined != "" {
		return
	}
	j.mu.Lock()
	due := time.Since(j.judgeChecked) > judgeCheckEvery
	if due {
		j.judgeChecked = time.Now()
	}
	j.mu.Unlock()
	if due && errors.Is(guard.FindJudge(ctx, store), guard.ErrNoJudge) {
		store.Logger.Warn("The run will not be judged.", "run", id, "error", guard.ErrNoJudge)
	}
}
