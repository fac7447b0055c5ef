package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// ApprovalRequest is a call that waits for a person.
type ApprovalRequest struct {
	// ID names this request alone: the root run, the request's number in that
	// tree, and the start of the digest. A different call has a different ID.
	ID      string          `json:"id"`
	Run     string          `json:"run"`
	Tenant  string          `json:"tenant"`
	Step    int             `json:"step"`
	Name    string          `json:"name"`
	Effect  schemas.Effect  `json:"effect"`
	Args    json.RawMessage `json:"args"`
	Digest  string          `json:"digest"` // SHA-256 of name and arguments
	Why     string          `json:"why"`
	Asked   time.Time       `json:"asked"`
	Expires time.Time       `json:"expires,omitzero"`
}

// RequestOf describes a request, all but its arguments.
func RequestOf(a *replay.Ask) ApprovalRequest {
	r, e := a.Step.Run, a.Request
	return ApprovalRequest{
		ID: a.ID(), Run: r.ID(), Tenant: r.Tree.Tenant, Step: a.Step.Number, Name: e.Name,
		Effect: e.Effect, Digest: e.Digest, Why: e.Why, Asked: a.At, Expires: e.Expires,
	}
}

// Approvals lists the open requests, oldest first: those of a run and its
// descendants, or with an empty id those of every run.
func (o Operator) Approvals(ctx context.Context, id string) ([]ApprovalRequest, error) {
	var all []ApprovalRequest
	collect := func(tg target) error {
		found, err := o.openRequests(ctx, tg)
		all = append(all, found...)
		return err
	}
	var err error
	if id != "" {
		err = o.onRun(ctx, "read", id, collect)
	} else {
		err = o.onAskingTrees(ctx, collect)
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(all, func(a, b ApprovalRequest) int { return a.Asked.Compare(b.Asked) })
	return all, nil
}

// onAskingTrees calls do once on the root of each tree in which a run has an open request.
func (o Operator) onAskingTrees(ctx context.Context, do func(target) error) error {
	open := []schemas.Status{schemas.Pending, schemas.Running, schemas.Parked}
	runs, err := index.List(ctx, o.Store, index.Filter{Tenant: o.Tenant, Status: open})
	if err != nil {
		return err
	}
	seen := map[journal.TreeKey]bool{}
	for _, run := range runs {
		key := journal.KeyOf(run.Tenant, run.Root)
		if run.Approvals == 0 || run.Damaged != "" || seen[key] {
			continue
		}
		seen[key] = true
		err := o.Store.WithTree(ctx, key, func(w *journal.TreeWriter) error { return do(target{w, journal.RunKey{TreeKey: key}}) })
		if err != nil {
			return fmt.Errorf("read run %q: %w", run.Root, err)
		}
	}
	return nil
}

// openRequests returns those of the target and its descendants.
func (o Operator) openRequests(ctx context.Context, tg target) ([]ApprovalRequest, error) {
	var found []ApprovalRequest
	var args []schemas.Payload
	err := tg.view(func(r *replay.Run) error {
		for _, a := range r.Tree.Asks {
			asker, e := a.Step.Run, a.Request
			if a.Open() && !a.Expired(o.Store.Now()) && slices.Contains(slices.Collect(asker.Lineage()), r) {
				args = append(args, e.Args)
				found = append(found, RequestOf(a))
			}
		}
		return nil
	})
	fetcher := journal.NewFetcher(tg.TreeWriter)
	for i := range found {
		if err == nil {
			found[i].Args, err = fetcher.Fetch(ctx, args[i])
		}
	}
	return found, err
}

// ErrAnswered means that a request for approval, or a doubt, was settled before this answer came.
var ErrAnswered = errors.New("this answer came too late")

// Decide answers the request with the given ID. The first answer stands; a later one gets ErrAnswered.
func (o Operator) Decide(ctx context.Context, id string, approved bool, note string) error {
	at := strings.LastIndexByte(id, '@')
	number, _, _ := strings.Cut(id[at+1:], ".")
	n, err := strconv.Atoi(number)
	if at <= 0 || err != nil {
		return fmt.Errorf("%q is not the id of a request for approval, which looks like order-4711@1.Zm9vYmFy: list the approvals to get it", id)
	}
	if err := engine.CheckText("the note", note, maxNote, false); err != nil {
		return err
	}
	return o.onRun(ctx, "answer a request of", id[:at], func(tg target) error {
		var answer *schemas.ApprovalDecided
		check := func(r *replay.Run) error {
			if n < 1 || n > len(r.Tree.Asks) || r.Tree.Asks[n-1].ID() != id {
				return fmt.Errorf("it has no request %q", id)
			}
			a := r.Tree.Asks[n-1]
			if answer == nil && a.Open() {
				answer = a.Answer(approved, o.By(), note)
			} else if answer == nil || a.Decision != answer {
				return lateAnswer(a)
			}
			return nil
		}
		if err := tg.view(check); err != nil {
			return err
		}
		if err := tg.Signal(ctx, answer); err != nil {
			return err
		}
		if err := tg.view(check); err != nil {
			return err
		}
		return o.offer(tg)
	})
}

func lateAnswer(a *replay.Ask) error {
	switch d := a.Decision; {
	case d != nil && d.Approved:
		return fmt.Errorf("%w: %s has approved it", ErrAnswered, d.By)
	case d != nil && !d.Expired:
		return fmt.Errorf("%w: %s has denied it", ErrAnswered, d.By)
	case d != nil || a.Open():
		return fmt.Errorf("%w: the request has expired", ErrAnswered)
	case a.Step.Ask != a || a.Step.State != replay.Asking:
		return fmt.Errorf("%w: the run no longer wants to make that call", ErrAnswered)
	}
	return fmt.Errorf("%w: the run has been stopped", ErrAnswered)
}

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

// Resolve records what really became of a step that is in doubt.
func (o Operator) Resolve(ctx context.Context, id string, word Resolution) error {
	result := jsontext.Value(slices.Clone(word.Result))
	switch {
	case len(result) > 0 && !word.Done:
		return errors.New("a call that did not take effect has no result")
	case len(result) > 0:
		if err := errors.Join(result.Compact(), engine.CheckSize(result)); err != nil {
			return fmt.Errorf(`the result must be JSON, such as {"id":7} or "text" in its quotes: %w`, err)
		}
	case word.Done:
		result = jsontext.Value("null")
	}
	if err := engine.CheckText("the note", word.Note, maxNote, false); err != nil {
		return err
	}
	return o.onRun(ctx, "resolve a step of", id, func(tg target) error {
		packed, err := journal.Pack(tg.TreeWriter, result)
		if err != nil {
			return err
		}
		err = tg.Commit(func(tx *journal.TreeTx) error {
			r, err := tg.run(tx.State)
			if err != nil {
				return err
			}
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
