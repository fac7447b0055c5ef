// Package importer turns the transcripts of runs made elsewhere into journal
// events. An imported run is a record: it is never halted, and is not spend.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/adapters/transcripts"
	"github.com/reins/reins/guards/loops"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Import journals a transcript for a tenant, whole or not at all. It reports
// false if the journal has it already.
func Import(ctx context.Context, store *journal.Store, tenant string, t *transcripts.Transcript) (added bool, err error) {
	tenant = cmp.Or(tenant, schemas.DefaultTenant)
	key := journal.KeyOf(tenant, t.ID)
	err = errors.Join(engine.CheckText("the id", t.ID, engine.MaxID, true), engine.CheckText("the tenant", tenant, engine.MaxName, true))
	var present bool
	if err == nil {
		present, err = stored(ctx, store, key, t)
	}
	if err == nil && !present {
		added, err = install(ctx, store, key, Events(t, tenant, store.Now()))
	}
	if errors.Is(err, journal.ErrExists) { // another import was first
		if present, err = stored(ctx, store, key, t); err == nil && !present {
			err = journal.ErrExists
		}
	}
	if err != nil {
		return false, fmt.Errorf("%s: run %q: %w", t.Place, schemas.Clip(t.ID, 100), err)
	}
	return added, nil
}

func install(ctx context.Context, store *journal.Store, key journal.TreeKey, events iter.Seq2[time.Time, schemas.Event]) (bool, error) {
	builder, err := journal.NewBuilder(key.Subject())
	if err != nil {
		return false, err
	}
	for at, e := range events {
		if err := builder.Add(at, e); err != nil {
			return false, err
		}
	}
	return store.Install(ctx, builder)
}

// stored reports whether the journal has the whole of a transcript, or why its id is taken.
func stored(ctx context.Context, store *journal.Store, key journal.TreeKey, t *transcripts.Transcript) (bool, error) {
	log, err := store.Load(ctx, key, nil)
	if err != nil {
		return false, err
	}
	switch tree := log.State; {
	case tree.Removed != nil:
		return true, nil // importing again must not undo an erasure
	case tree.Root == nil:
		return false, nil
	case !tree.Imported:
		return false, errors.New("a run of this journal has that id")
	case tree.Root.Start.Digest != digest(t):
		return false, errors.New("it was imported before with other content, and the journal keeps that; import this one under another tenant")
	default:
		return tree.Root.Finish != nil, nil
	}
}

func digest(t *transcripts.Transcript) string {
	var parts [][]byte
	for _, e := range t.Entries {
		parts = append(parts, fmt.Appendf(nil, "%d %q %d %d ", e.Kind, e.Name, len(e.Args), len(e.Text)), e.Args, []byte(e.Text))
	}
	return schemas.Digest(parts...)
}

const maxGoal = 4 << 10

// Events yields a transcript as the events of one run, each with its time and
// with the Data of its payload. Where the log has no times they are all now.
// A model call's arguments are left out: they are the entries before it.
func Events(t *transcripts.Transcript, tenant string, now time.Time) iter.Seq2[time.Time, schemas.Event] {
	return func(yield func(time.Time, schemas.Event) bool) {
		at := now
		if !t.Start.IsZero() {
			at = t.Start
		}
		if !yield(at, start(t, tenant)) || !yield(at, &schemas.RunClaimed{Worker: "import", Epoch: 1}) {
			return
		}
		conversation := 0 // bytes so far
		for i, entry := range t.Entries {
			if awaitsUser(t.Entries, i) && !yield(at, &schemas.WaitBegan{}) {
				return
			}
			if entry.At.After(at) {
				at = entry.At
			}
			first, result := convert(t, i, conversation)
			if !yield(at, first) {
				return
			}
			if end := entry.At.Add(entry.Latency); end.After(at) {
				at = end
			}
			if result != nil && !yield(at, result) {
				return
			}
			conversation += len(entry.Text) + len(entry.Args)
		}
		yield(at, &schemas.RunFinished{Reason: schemas.Completed})
	}
}

// awaitsUser reports whether the time before an entry was spent waiting for the
// user: it is the user's message, or the first of the system's that come with one.
func awaitsUser(entries []transcripts.Entry, i int) bool {
	if entries[i].At.IsZero() || (i > 0 && entries[i-1].Kind == transcripts.System) {
		return false
	}
	for i < len(entries) && entries[i].Kind == transcripts.System {
		i++
	}
	return i < len(entries) && entries[i].Kind == transcripts.User
}

func start(t *transcripts.Transcript, tenant string) *schemas.RunStarted {
	labels := map[string]string{}
	for key, value := range t.Labels {
		labels[key] = schemas.Clip(value, engine.MaxLabelValue)
	}
	return &schemas.RunStarted{
		ID: t.ID, Tenant: tenant, Agent: schemas.Clip(t.Source, engine.MaxName), Goal: schemas.Clip(t.Goal, maxGoal),
		Labels: labels, Policy: &schemas.Policy{Limits: schemas.NoLimits()}, Imported: true, Digest: digest(t),
	}
}

// convert returns an entry's event and, for a call, its result.
func convert(t *transcripts.Transcript, i, conversation int) (schemas.Event, *schemas.StepResult) {
	entry := &t.Entries[i]
	text, _ := jsontext.AppendQuote(nil, entry.Text) // a transcript's text is valid UTF-8
	call := schemas.Call{Step: strconv.Itoa(i + 1), Name: schemas.Clip(entry.Name, engine.MaxName)}
	result := &schemas.StepResult{Step: call.Step, LatencyUS: entry.Latency.Microseconds(), Result: schemas.Payload{Data: text}}
	switch entry.Kind {
	case transcripts.Model:
		call.Kind, call.Name, result.Model = schemas.KindModel, "model", cmp.Or(call.Name, schemas.Clip(t.Model, engine.MaxName))
		if result.Estimated = entry.Tokens == nil; result.Estimated {
			result.Usage.Tokens = schemas.Tokens{InputUncached: schemas.EstimateTokens(conversation), Output: schemas.EstimateTokens(said(t.Entries[i:]))}
		} else {
			result.Usage.Tokens = *entry.Tokens
		}
		return &schemas.StepIntent{Call: call, Effect: schemas.Read, Hold: result.Usage}, result
	case transcripts.Tool:
		call.Kind, call.Name = schemas.KindTool, cmp.Or(call.Name, "unnamed")
		call.Digest, result.Print = schemas.CallDigest(call.Name, entry.Args), loops.PrintResult(entry.Args, text)
		switch {
		case entry.Unanswered:
			result.Error, result.Result = &schemas.Failure{Kind: schemas.FailureInterrupted, Message: "the log has no result"}, schemas.Payload{}
		case entry.Failed:
			result.Error = &schemas.Failure{Kind: schemas.FailureError, Message: schemas.Clip(entry.Text, 200), Clipped: true}
		}
		return &schemas.StepIntent{
			Call: call, Effect: schemas.Write, Print: loops.PrintCall(call.Name, entry.Args, nil),
			Args: schemas.Payload{Data: secrets.MaskFields(entry.Args)},
		}, result
	case transcripts.User:
		call.Kind, call.Name = schemas.KindMessage, "message"
	default:
		call.Kind, call.Name = schemas.KindValue, "system"
	}
	return &schemas.ValueRecorded{Call: call, Value: result.Result}, nil
}

// said returns the bytes of the first entry, a model's message, with its tool calls.
func said(entries []transcripts.Entry) int {
	size := len(entries[0].Text)
	for _, e := range entries[1:] {
		if e.Kind != transcripts.Tool {
			break
		}
		size += len(e.Name) + len(e.Args)
	}
	return size
}
