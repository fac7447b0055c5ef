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

	"github.com/reins/reins/consumers/index"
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
		if err := o.onRoot(ctx, key, do); err != nil {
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
	if err := checkNote(note); err != nil {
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
