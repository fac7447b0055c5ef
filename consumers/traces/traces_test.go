package traces_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/consumers/traces"
	"github.com/reins/reins/journal"
)

// clean keeps the machine's own settings from sending anything anywhere.
func clean(t *testing.T) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
}

// receiver decodes OTLP over HTTP with the protocol's own types.
type receiver struct {
	mu    sync.Mutex
	raw   string
	key   string
	spans []*otlp.Span
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	var export collector.ExportTraceServiceRequest
	if err = errors.Join(err, proto.Unmarshal(body, &export)); err != nil || request.URL.Path != "/v1/traces" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.raw, r.key = r.raw+string(body), request.Header.Get("X-Key")
	for _, resource := range export.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			r.spans = append(r.spans, scope.GetSpans()...)
		}
	}
}

// export returns what a receiver gets of the runs that work makes.
func export(t *testing.T, settings map[string]string, work func(*reins.Journal)) *receiver {
	clean(t)
	got := &receiver{}
	server := httptest.NewServer(got)
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	for name, value := range settings {
		t.Setenv(name, value)
	}
	dir := t.TempDir()
	store, err := journal.Open(t.Context(), dir, journal.Options{})
	require.NoError(t, err)
	defer store.Close()
	j, err := reins.Open(t.Context(), dir, reins.WithoutGuardConsumer())
	require.NoError(t, err)
	work(j)
	j.Close()

	exporter, err := traces.Start(t.Context(), store)
	require.NoError(t, err)
	consumer, err := guard.Start(store, guard.Options{Observers: []guard.Observer{exporter}})
	require.NoError(t, err)
	for status := (guard.Status{}); !status.Following || status.Lag > 0; index.Flush(t.Context(), store) {
		status, err = consumer.Status(t.Context())
		require.NoError(t, err)
	}
	consumer.Stop()
	exporter.Close()
	return got
}

// outline draws the spans below a parent.
func (r *receiver) outline(parent []byte, indent string) (lines []string) {
	for _, s := range r.spans {
		if string(s.GetParentSpanId()) == string(parent) {
			lines = append(lines, strings.TrimRight(indent+s.GetName()+" "+attributes(s)["error.type"], " "))
			lines = append(lines, r.outline(s.GetSpanId(), indent+"  ")...)
		}
	}
	return lines
}

func attributes(s *otlp.Span) map[string]string {
	all := map[string]string{}
	for _, a := range s.GetAttributes() {
		_, value, _ := strings.Cut(a.GetValue().String(), ":")
		if all[a.GetKey()] = strings.TrimSpace(value); a.GetValue().GetStringValue() != "" {
			all[a.GetKey()] = a.GetValue().GetStringValue()
		}
	}
	return all
}

const private = "Zebediah"

func support(t *testing.T) func(*reins.Journal) {
	agent := func(ctx context.Context) (string, error) {
		_, err := reins.Model(ctx, "plan", strings.Repeat(private+" ", 3000), func(ctx context.Context, _ string) (string, error) {
			used := reins.Tokens{InputUncached: 3, CacheRead: 10, CacheWrite: 100, Output: 5}
			return private, reins.Charge(ctx, "claude-sonnet-4-5", reins.Usage{Tokens: used, Cost: reins.Cent})
		})
		if err == nil {
			_, err = reins.Child(ctx, "finder", func(ctx context.Context) (string, error) {
				return reins.Step(ctx, "search", map[string]string{"query": private + " sk-abcdefghijklmnopqrstuvwx"},
					func(context.Context, map[string]string) (string, error) { return "", errors.New(private) }, reins.Read)
			}, reins.Agent("research"))
		}
		if err != nil {
			return "", err
		}
		return reins.Step(ctx, "reply", private, func(context.Context, string) (string, error) { return "sent", nil })
	}
	return func(j *reins.Journal) {
		policy, options := reins.Policy{Limits: reins.Limits{Steps: 2}}, []reins.RunOption{reins.Agent("support"), reins.Goal("Help " + private)}
		_, err := reins.Run(t.Context(), j, "ticket", policy, agent, options...)
		require.NoError(t, err)
		require.NoError(t, j.As("ann").Resume(t.Context(), "ticket", reins.Resumption{Limits: reins.Limits{Steps: 9}}))
		_, err = reins.Run(t.Context(), j, "ticket", policy, agent, options...)
		require.NoError(t, err)
	}
}

func TestATreeIsOneTraceWithoutPayloads(t *testing.T) {
	got := export(t, map[string]string{"OTEL_SERVICE_NAME": "our-agents", "OTEL_EXPORTER_OTLP_HEADERS": "x-key=abc"}, support(t))
	require.Equal(t, []string{
		"invoke_agent support budget_steps",
		"  chat claude-sonnet-4-5",
		"  invoke_agent research tool_error_unrecoverable",
		"    execute_tool search error",
		"  invoke_agent support",
		"    execute_tool reply",
	}, got.outline(nil, ""))
	assert.Len(t, got.spans, 6)
	for _, s := range got.spans {
		assert.Equal(t, got.spans[0].GetTraceId(), s.GetTraceId())
		assert.Less(t, s.GetStartTimeUnixNano(), s.GetEndTimeUnixNano())
	}
	chat := got.spans[0]
	assert.Equal(t, otlp.Span_SPAN_KIND_CLIENT, chat.GetKind())
	assert.Subset(t, attributes(chat), map[string]string{
		"gen_ai.operation.name": "chat", "gen_ai.provider.name": "anthropic", "gen_ai.request.model": "claude-sonnet-4-5",
		"gen_ai.usage.input_tokens": "113", "gen_ai.usage.output_tokens": "5", "gen_ai.usage.cache_read.input_tokens": "10",
		"gen_ai.usage.cache_creation.input_tokens": "100", "reins.cost_usd": "0.01", "reins.run.id": "ticket",
	})
	assert.Subset(t, attributes(got.spans[1]), map[string]string{"gen_ai.tool.name": "search", "gen_ai.agent.name": "research", "reins.run.id": "ticket/finder"})
	assert.Equal(t, otlp.Status_STATUS_CODE_ERROR, got.spans[1].GetStatus().GetCode())
	assert.Equal(t, "abc", got.key)
	assert.Contains(t, got.raw, "our-agents")
	assert.NotContains(t, got.raw, private)
}

func TestPayloadsGoMaskedWhenAskedFor(t *testing.T) {
	got := export(t, map[string]string{"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}, support(t))
	require.Len(t, got.spans, 6)
	assert.Contains(t, attributes(got.spans[0])["reins.model.request"], private)
	assert.Less(t, len(attributes(got.spans[0])["reins.model.request"]), 17<<10)
	assert.JSONEq(t, `{"query":"Zebediah [secret]"}`, attributes(got.spans[1])["gen_ai.tool.call.arguments"])
	assert.Equal(t, `"sent"`, attributes(got.spans[4])["gen_ai.tool.call.result"])
	assert.Equal(t, "Help Zebediah", attributes(got.spans[5])["reins.run.goal"])
}

func TestSamplingKeepsTreesWhole(t *testing.T) {
	const runs = 40
	got := export(t, map[string]string{"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}, func(j *reins.Journal) {
		for i := range runs {
			_, err := reins.Run(t.Context(), j, fmt.Sprint(i), reins.Policy{}, func(ctx context.Context) (int, error) {
				return reins.Step(ctx, "look", i, func(_ context.Context, n int) (int, error) { return n, nil })
			})
			require.NoError(t, err)
		}
	})
	sizes := map[string]int{}
	for _, s := range got.spans {
		sizes[string(s.GetTraceId())]++
	}
	assert.InDelta(t, runs/2, len(sizes), runs/2-1)
	assert.Len(t, got.spans, 2*len(sizes))
}

func TestWanted(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 "
	for settings, want := range map[string]string{
		"":                                     "false <nil>",
		endpoint:                               "true <nil>",
		"OTEL_TRACES_EXPORTER=OTLP":            "true <nil>",
		endpoint + "OTEL_SDK_DISABLED=TRUE":    "false <nil>",
		endpoint + "OTEL_TRACES_EXPORTER=none": "false <nil>",
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc": "Reins exports over HTTP",
		"OTEL_TRACES_EXPORTER=zipkin":                 "Reins has otlp and none",
		"OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:4318":  "must start with http",
	} {
		clean(t)
		for pair := range strings.FieldsSeq(settings) {
			name, value, _ := strings.Cut(pair, "=")
			t.Setenv(name, value)
		}
		wanted, err := traces.Wanted()
		assert.Contains(t, fmt.Sprint(wanted, " ", err), want, settings)
	}
}
