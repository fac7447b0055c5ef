package transcripts

import (
	"cmp"
	"strings"
	"time"

	"github.com/reins/reins/schemas"
)

// A builder puts a run's messages in order and pairs calls with results.
// Its zero value is an empty run.
type builder struct {
	turns   []*turn
	waiting map[callKey]*queue
	entries int
	start   time.Time // of the first event that has a time
	latest  time.Time // of the latest
}

// A turn is a message or a model call, with the tool calls that it made.
// A log may deliver it in pieces, with results in between.
type turn struct {
	Entry
	texts []string
	calls []*Entry
}

// A callKey is what a result knows of its call: the id, else the name, else nothing.
type callKey struct{ id, name string }

// A queue holds the calls under one key from the last turn to use that key.
// So when ids are reused, a result never goes to an older call that had none.
type queue struct {
	turn  *turn
	calls []*Entry
}

func (b *builder) see(at time.Time) {
	if b.start.IsZero() {
		b.start = at
	}
	if at.After(b.latest) {
		b.latest = at
	}
}

// say adds a message.
func (b *builder) say(kind Kind, at time.Time, texts ...string) *turn {
	t := &turn{Entry: Entry{Kind: kind, At: at}, texts: texts}
	b.turns = append(b.turns, t)
	b.entries++
	b.see(at)
	return t
}

// ask adds a model call that first answered at the given time. Logs do not say
// when a call began, so it begins with the event before it.
func (b *builder) ask(model string, at time.Time) *turn {
	began := at
	if !b.latest.IsZero() && b.latest.Before(at) {
		began = b.latest
	}
	t := b.say(Model, began)
	t.Name = model
	return t
}

// answer adds a piece of a model's answer to its turn.
func (b *builder) answer(t *turn, at time.Time, texts []string, calls ...call) {
	b.see(at)
	t.lastUntil(at)
	t.texts = append(t.texts, texts...)
	for _, c := range calls {
		if c.args == nil {
			c.args = arguments("{}")
		}
		entry := &Entry{Kind: Tool, At: at, Name: c.name, Args: c.args, Unanswered: true}
		t.calls = append(t.calls, entry)
		b.entries++
		for _, key := range [...]callKey{{id: c.id}, {name: c.name}, {}} {
			b.await(key, t, entry)
		}
	}
}

func (b *builder) await(key callKey, t *turn, entry *Entry) {
	q := b.waiting[key]
	if q == nil || q.turn != t {
		if b.waiting == nil {
			b.waiting = map[callKey]*queue{}
		}
		q = &queue{turn: t}
		b.waiting[key] = q
	}
	q.calls = append(q.calls, entry)
}

// settle gives a result to its call, which it returns. A result without a call,
// as at the start of a trimmed history, is kept as a System entry.
func (b *builder) settle(at time.Time, r result) *Entry {
	key := callKey{id: r.id}
	if r.id == "" {
		key.name = r.name
	}
	for q := b.waiting[key]; q != nil && len(q.calls) > 0; {
		entry := q.calls[0]
		if q.calls = q.calls[1:]; entry.Unanswered {
			entry.Text, entry.Failed, entry.Unanswered = r.text, r.failed, false
			entry.lastUntil(at)
			b.see(at)
			return entry
		}
	}
	b.say(System, at, r.text)
	return nil
}

func (e *Entry) lastUntil(end time.Time) {
	if !e.At.IsZero() && end.After(e.At) {
		e.Latency = max(e.Latency, end.Sub(e.At))
	}
}

// use records a model call's usage. Repeated reports are cumulative, not additive.
func (t *turn) use(tokens *schemas.Tokens) {
	if t.Tokens == nil {
		t.Tokens = tokens
	} else if tokens != nil {
		*t.Tokens = larger(*t.Tokens, *tokens)
	}
}

func (b *builder) checkLength() error {
	if b.entries > maxEntries {
		return errTooLong
	}
	return nil
}

// transcript finishes the run. model may be empty.
func (b *builder) transcript(id, source, model string) *Transcript {
	run := &Transcript{
		ID: id, Source: source, Model: model, Start: b.start,
		Labels: map[string]string{}, Entries: make([]Entry, 0, b.entries),
	}
	for _, t := range b.turns {
		t.Text = strings.Join(t.texts, "\n")
		if t.Kind == Model {
			t.Name = cmp.Or(t.Name, model)
			run.Model = cmp.Or(run.Model, t.Name)
		}
		if t.Kind == User && run.Goal == "" {
			run.Goal = strings.TrimSpace(t.Text)
		}
		run.Entries = append(run.Entries, t.Entry)
		for _, c := range t.calls {
			run.Entries = append(run.Entries, *c)
		}
	}
	run.label("source", source)
	run.label("model", run.Model)
	return run
}
