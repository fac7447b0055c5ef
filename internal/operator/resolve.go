package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Resolution is a person's word on a step that is in doubt.
type Resolution struct {
	// Step is the step's number. It may be left out if the run has only one in doubt.
	Step int
	// Done says that the call took effect. Otherwise it runs again.
	Done bool
	// Result is what the agent is told the call returned, as JSON. It defaults to null.
	Result json.RawMessage
	Note   string
}

func (word Resolution) result() (jsontext.Value, error) {
	switch {
	case len(word.Result) > 0 && !word.Done:
		return nil, errors.New("a call that did not take effect has no result")
	case len(word.Result) > 0:
		return checkResult(word.Result)
	case word.Done:
		return jsontext.Value("null"), nil
	}
	return nil, nil
}

// Resolve records what really became of a step that is in doubt.
func (o Operator) Resolve(ctx context.Context, id string, word Resolution) error {
	result, err := word.result()
	if err = errors.Join(err, checkNote(word.Note)); err != nil {
		return err
	}
	return o.onRun(ctx, "resolve a step of", id, func(tg target) error {
		packed, err := journal.Pack(tg.TreeWriter, result)
		if err != nil {
			return err
		}
		err = tg.commit(func(tx *journal.TreeTx, r *replay.Run) error {
			s, err := doubted(r, word)
			if err == nil {
				tx.Add(&schemas.StepResolved{
					On: s.Run.On(), Step: s.Step, Attempt: len(s.Attempts) - 1,
					Done: word.Done, By: o.By(), Note: word.Note, Result: packed.Add(tx),
				})
			}
			return err
		})
		if err != nil {
			return err
		}
		return o.offer(tg)
	})
}

// doubted finds the step that a resolution is about: by its number in the run,
// or as the only one in doubt in the run and its descendants.
func doubted(r *replay.Run, word Resolution) (*replay.Step, error) {
	var found []*replay.Step
	var names []string
	for m := range r.Family() {
		for _, s := range m.Steps {
			named := m == r && word.Step > 0 && s.Number == word.Step
			switch {
			case s.Resolvable(word.Done) && (named || word.Step == 0):
				found, names = append(found, s), append(names, fmt.Sprintf("%s of run %q", s.Label(), m.ID()))
			case named && s.Resolution != nil:
				return nil, fmt.Errorf("%w: %s has been resolved", ErrAnswered, s.Label())
			case named:
				return nil, fmt.Errorf("%s is not in doubt: it is %s", s.Label(), s.State)
			}
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("name the run and the step, as several are in doubt: %s", strings.Join(names, ", "))
	case word.Step > 0:
		return nil, fmt.Errorf("it has no step %d", word.Step)
	}
	return nil, errors.New("it has no step in doubt")
}
