package traces

import (
	"cmp"
	"crypto/sha256"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// record is what a span is made from. It shares only events with the fold, and those never change.
type record struct {
	tenant, root, path, agent string
	rootStarted               time.Time
	key, parentKey            string // tell a span from the others of its tree; a root's parentKey is empty
	start, end                time.Time

	run *runEnd // or else it is a step:

	call    schemas.Call
	number  int
	effect  schemas.Effect
	args    *schemas.Payload
	result  *schemas.StepResult
	refusal *schemas.StepRefused
}

type runEnd struct {
	start  *schemas.RunStarted
	reason schemas.Reason
	steps  int64
	spent  schemas.Usage
}

// runKey names a run's span. One that is resumed after it ended gets another.
func runKey(r *replay.Run, reopened time.Time) string {
	return r.Path + "\x00" + strconv.FormatInt(reopened.UnixMicro(), 36)
}

// recordOf returns the span that an event ends, or nil. i is its place in the commit.
func recordOf(t *replay.Tree, c *schemas.Commit, i int) *record {
	if schemas.IsCopy(c.Events[i]) {
		return nil
	}
	begin := func(r *replay.Run) *record {
		return &record{
			tenant: t.Tenant, root: t.ID, rootStarted: t.Root.Started, path: r.Path, agent: r.Agent(),
			key: c.Sum + strconv.Itoa(i), parentKey: runKey(r, r.Reopened), start: c.At, end: c.At,
		}
	}
	switch e := c.Events[i].(type) {
	case *schemas.StepResult:
		if s, attempt := t.Run(e.Run).Settled(e); s != nil {
			rec := begin(s.Run)
			rec.start, rec.call, rec.number, rec.effect, rec.args, rec.result = attempt.Began, s.Call, s.Number, s.Effect, s.Args, e
			return rec
		}
	case *schemas.StepRefused:
		if r := t.Run(e.Run); e.Kind.IsCall() {
			rec := begin(r)
			rec.call, rec.number, rec.args, rec.refusal = e.Call, r.Step(e.Step).Number, &e.Args, e
			return rec
		}
	case *schemas.RunFinished:
		r := t.Run(e.Run)
		rec := begin(r)
		rec.key, rec.parentKey, rec.start, rec.run = rec.parentKey, "", r.Started, &runEnd{r.Start, e.Reason, r.StepCount, r.Spent}
		if r.Parent != nil {
			rec.parentKey = runKey(r.Parent, r.Parent.Reopened)
		} else if !r.Reopened.IsZero() {
			rec.parentKey = runKey(r, time.Time{}) // so that the trace keeps one root
		}
		if !r.Reopened.IsZero() {
			rec.start = r.Reopened
		}
		return rec
	}
	return nil
}

func (r *record) tree() journal.TreeKey { return journal.KeyOf(r.tenant, r.root) }

// Ids come from the journal, so that every process gives a tree the same trace.

func (r *record) traceID() trace.TraceID {
	sum := sha256.Sum256([]byte(r.tenant + "\x00" + r.root + "\x00" + strconv.FormatInt(r.rootStarted.UnixMicro(), 36)))
	return trace.TraceID(sum[:16])
}

func spanID(in trace.TraceID, key string) trace.SpanID {
	sum := sha256.Sum256(append(in[:], key...))
	return trace.SpanID(sum[:8])
}

const nameSize = 256

func text(key, value string) attribute.KeyValue {
	return attribute.String(key, display.Short(value, nameSize))
}

// span is a record in the words of the GenAI semantic conventions, version 1.41.
type span struct {
	operation, subject string
	kind               trace.SpanKind
	attributes         []attribute.KeyValue
	errorType          string
}

func (s *span) add(attributes ...attribute.KeyValue) {
	s.attributes = append(s.attributes, attributes...)
}

func (s *span) name() string {
	return strings.TrimSpace(s.operation + " " + display.Short(s.subject, nameSize))
}

func (r *record) span() span {
	s := span{kind: trace.SpanKindInternal}
	if s.add(text("reins.tenant", r.tenant), text("reins.run.id", strings.TrimSuffix(r.root+"/"+r.path, "/"))); r.agent != "" {
		s.add(text("gen_ai.agent.name", r.agent))
	}
	if r.run != nil {
		r.describeRun(&s)
	} else {
		r.describeStep(&s)
	}
	if s.add(attribute.String("gen_ai.operation.name", s.operation)); s.errorType != "" {
		s.add(text("error.type", s.errorType))
	}
	return s
}

// describeRun gives totals under names of its own, so that a sum over gen_ai.usage counts each token once.
func (r *record) describeRun(s *span) {
	s.operation, s.subject = "invoke_agent", r.agent
	s.add(text("reins.run.reason", string(r.run.reason)), attribute.Int64("reins.run.steps", r.run.steps),
		attribute.Int64("reins.run.tokens", r.run.spent.Tokens.Total()),
		attribute.Float64("reins.run.cost_usd", r.run.spent.Cost.Float()))
	if version := r.run.start.Version; version != "" {
		s.add(text("gen_ai.agent.version", version))
	}
	if r.run.reason != schemas.Completed {
		s.errorType = string(r.run.reason)
	}
}

func (r *record) describeStep(s *span) {
	e := cmp.Or(r.result, &schemas.StepResult{})
	s.add(attribute.Int("reins.step.number", r.number), attribute.Int("reins.step.attempt", e.Attempt+1), attribute.Float64("reins.cost_usd", e.Usage.Cost.Float()))
	if e.Estimated {
		s.add(attribute.Bool("reins.usage.estimated", true))
	}
	if e.Error != nil {
		s.errorType = string(e.Error.Kind)
	} else if r.refusal != nil {
		s.errorType = "refused"
		s.add(text("reins.guard", string(r.refusal.Guard)))
	}
	if r.call.Kind != schemas.KindModel {
		s.operation, s.subject = "execute_tool", r.call.Name
		if s.add(text("gen_ai.tool.name", r.call.Name)); r.effect != "" {
			s.add(text("reins.step.effect", string(r.effect)))
		}
		return
	}
	s.operation, s.subject, s.kind = "chat", cmp.Or(e.Model, r.call.Name), trace.SpanKindClient
	provider, used := providerOf(s.subject), e.Usage.Tokens
	if provider == gemini {
		s.operation = "generate_content"
	}
	s.add(attribute.String("gen_ai.provider.name", provider), text("gen_ai.request.model", s.subject), text("reins.step.name", r.call.Name),
		attribute.Int64("gen_ai.usage.input_tokens", used.Input()), attribute.Int64("gen_ai.usage.output_tokens", used.Output),
		attribute.Int64("gen_ai.usage.cache_read.input_tokens", used.CacheRead),
		attribute.Int64("gen_ai.usage.cache_creation.input_tokens", used.CacheWrite))
}

const gemini = "gcp.gemini"

var openAIModel = regexp.MustCompile(`^(gpt-|chatgpt-|o\d)`)

// providerOf goes by the model's name, since the journal does not record who served it.
func providerOf(model string) string {
	switch model = strings.ToLower(model[strings.LastIndexByte(model, '/')+1:]); {
	case strings.HasPrefix(model, "claude"):
		return "anthropic"
	case strings.HasPrefix(model, "gemini"):
		return gemini
	case openAIModel.MatchString(model):
		return "openai"
	}
	return "unknown"
}
