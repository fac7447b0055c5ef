// Package traces exports each run tree as one OpenTelemetry trace, over OTLP/HTTP.
//
// Spans are made from the journal, when a step or a run ends, so a trace holds
// together across processes and crashes. Export never holds up the guard
// consumer: when the receiver falls far behind, spans are dropped, and that is logged.
package traces

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

const (
	maxQueued = 1 << 16
	// gatherEvery is how often the queue is emptied. A tree's payloads are read once each time.
	gatherEvery  = 250 * time.Millisecond
	closeTimeout = 5 * time.Second
)

// Exporter is a guard.Observer that sends spans.
type Exporter struct {
	store    *journal.Store
	provider *sdk.TracerProvider
	tracer   trace.Tracer
	content  bool

	queue         chan *record
	dropped       atomic.Int64
	closing, done chan struct{}
}

func setting(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

// Wanted reports whether the OTEL_* variables ask for traces, or why they cannot be followed.
func Wanted() (bool, error) {
	exporter := setting("OTEL_TRACES_EXPORTER")
	endpoint := cmp.Or(setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), setting("OTEL_EXPORTER_OTLP_ENDPOINT"))
	switch protocol := cmp.Or(setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), setting("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf"); {
	case setting("OTEL_SDK_DISABLED") == "true" || exporter == "none" || exporter+endpoint == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q: Reins has otlp and none", exporter)
	case protocol != "http/protobuf" && protocol != "http/json":
		return false, fmt.Errorf("the OTLP protocol is %q, and Reins exports over HTTP: set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL "+
			"to http/protobuf with an endpoint to match (usually port 4318), or OTEL_TRACES_EXPORTER to none", protocol)
	case endpoint != "" && !strings.HasPrefix(endpoint, "http://") && !strings.HasPrefix(endpoint, "https://"):
		return false, fmt.Errorf("the OTLP endpoint %q must start with http:// or https://", display.Line(endpoint))
	}
	return true, nil
}

// Start returns an Exporter that is configured by the OTEL_* variables. Call Close when its consumer has stopped.
func Start(ctx context.Context, store *journal.Store) (*Exporter, error) {
	about, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "reins")), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	client, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("export traces: %w", err)
	}
	x := &Exporter{
		store: store, content: setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") == "true",
		queue: make(chan *record, maxQueued), closing: make(chan struct{}), done: make(chan struct{}),
		provider: sdk.NewTracerProvider(sdk.WithResource(about), sdk.WithIDGenerator(chosenIDs{}),
			sdk.WithBatcher(logged{client, store.Logger}, sdk.WithBlocking())),
	}
	x.tracer = x.provider.Tracer("github.com/reins/reins")
	go x.run()
	return x, nil
}

// Observe implements guard.Observer.
func (x *Exporter) Observe(t *replay.Tree, c *schemas.Commit) {
	for i := range c.Events {
		if r := recordOf(t, c, i); r != nil {
			select {
			case x.queue <- r:
			default:
				x.dropped.Add(1)
			}
		}
	}
}

// Close sends what is queued, as far as a few seconds allow.
func (x *Exporter) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	close(x.closing)
	select {
	case <-x.done:
	case <-ctx.Done():
	}
	if err := x.provider.Shutdown(ctx); err != nil {
		x.store.Logger.Warn("The last spans were not exported.", "error", err)
	}
}

func (x *Exporter) run() {
	defer close(x.done)
	for last := false; !last; {
		select {
		case <-time.After(gatherEvery):
		case <-x.closing:
			last = true
		}
		records := make([]*record, len(x.queue))
		for i := range records {
			records[i] = <-x.queue
		}
		content := x.contentOf(records)
		for _, r := range records {
			x.emit(r, content[r])
		}
		if n := x.dropped.Swap(0); n > 0 {
			x.store.Logger.Warn("Spans were dropped, because their receiver is too slow.", "spans", n)
		}
	}
}

func (x *Exporter) emit(r *record, content []attribute.KeyValue) {
	id := r.traceID()
	ctx := context.Background()
	if r.parentKey != "" {
		// The parent ends later, perhaps in another process. This stand-in is never
		// ended, so never sent; it gives the child the sampler's word on the trace.
		ctx, _ = x.tracer.Start(withIDs(ctx, id, r.parentKey), "")
	}
	s := r.span()
	_, made := x.tracer.Start(withIDs(ctx, id, r.key), s.name(),
		trace.WithSpanKind(s.kind), trace.WithTimestamp(r.start), trace.WithAttributes(append(s.attributes, content...)...))
	if s.errorType != "" {
		made.SetStatus(codes.Error, "")
	}
	made.End(trace.WithTimestamp(r.end))
}

// chosenIDs has the SDK use the ids that withIDs put in the context.
type chosenIDs struct {
	trace trace.TraceID
	span  trace.SpanID
}

type idsKey struct{}

func withIDs(ctx context.Context, in trace.TraceID, key string) context.Context {
	return context.WithValue(ctx, idsKey{}, chosenIDs{in, spanID(in, key)})
}

func (chosenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	ids := ctx.Value(idsKey{}).(chosenIDs)
	return ids.trace, ids.span
}

func (chosenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	return ctx.Value(idsKey{}).(chosenIDs).span
}

// logged sends failures to slog, where the SDK would print them itself.
type logged struct {
	sdk.SpanExporter
	logger *slog.Logger
}

func (l logged) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if err := l.SpanExporter.ExportSpans(ctx, spans); err != nil {
		l.logger.Warn("Spans could not be exported.", "spans", len(spans), "error", display.Short(err.Error(), 500))
	}
	return nil
}
