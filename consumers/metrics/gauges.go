package metrics

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// scrapeTimeout is half of Prometheus's default, so that the counters arrive even when the journal does not answer.
const scrapeTimeout = 5 * time.Second

// Handler serves the metrics. consumer is the one that m observes.
func (m *Metrics) Handler(store *journal.Store, consumer *guard.Consumer) http.Handler {
	asked := prometheus.NewRegistry()
	asked.MustRegister(gauges{store, consumer})
	return promhttp.HandlerFor(prometheus.Gatherers{m.registry, asked}, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// gauges asks the journal at each scrape.
type gauges struct {
	store    *journal.Store
	consumer *guard.Consumer
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	journalUp  = describe("reins_journal_up", "1 if the journal answered all that this scrape asked.")
	lag        = describe("reins_consumer_lag_messages", "How far the guard consumer, and so the index, alerts, metrics and traces, are behind the journal.")
	partitions = describe("reins_consumer_partitions", "Partitions, of 16, that this process guards.")
	liveRuns   = describe("reins_runs", "Runs that have not finished.", "status")
	approvals  = describe("reins_approvals_waiting", "Calls that wait for a person.")
	spent      = describe("reins_tenant_spent_usd", "Dollars that a tenant has spent in its present day.", "tenant")
	ceiling    = describe("reins_tenant_ceiling_ratio", "The share that is used of the fullest part of a tenant's daily ceiling.", "tenant")
	raised     = describe("reins_alerts_total", "Alerts in the stream.", "kind")
	waiting    = describe("reins_subscriber_lag_alerts", "Alerts that a subscriber has not had.", "subscriber")
	failures   = describe("reins_subscriber_failed_tries", "Failed tries at a subscriber's next alert.", "subscriber")
)

// Describe implements prometheus.Collector. It sends nothing, as which series there are depends on the journal.
func (gauges) Describe(chan<- *prometheus.Desc) {}

type output chan<- prometheus.Metric

func (out output) gauge(d *prometheus.Desc, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
}

// Collect implements prometheus.Collector.
func (g gauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(g.store.Context(), scrapeTimeout)
	defer cancel()
	up := 1.0
	if err := errors.Join(g.guard(ctx, out), g.alerts(ctx, out), g.tenants(ctx, out)); err != nil {
		g.store.Logger.Warn("Some metrics could not be read.", "error", err)
		up = 0
	}
	output(out).gauge(journalUp, up)
}

func (g gauges) guard(ctx context.Context, out output) error {
	status, err := g.consumer.Status(ctx)
	if out.gauge(partitions, float64(len(status.Guarded))); err != nil || !status.Following {
		return err
	}
	out.gauge(lag, float64(status.Lag))
	out.gauge(approvals, float64(status.Approvals))
	for _, s := range schemas.Statuses {
		if s != schemas.Finished {
			out.gauge(liveRuns, float64(status.Runs[s]), string(s))
		}
	}
	return nil
}

func (g gauges) alerts(ctx context.Context, out output) error {
	counts, err := alerts.Counts(ctx, g.store)
	if err != nil {
		return err
	}
	for _, kind := range schemas.AlertKinds {
		out <- prometheus.MustNewConstMetric(raised, prometheus.CounterValue, float64(counts[kind]), string(kind))
	}
	subscribers, err := alerts.Subscribers(ctx, g.store)
	slices.SortStableFunc(subscribers, func(a, b alerts.Subscriber) int { return cmp.Compare(b.Waiting, a.Waiting) })
	shown := labelSet{}
	for _, s := range subscribers {
		if name, ok := shown.add(s.Name); ok {
			out.gauge(waiting, float64(s.Waiting), name)
			out.gauge(failures, float64(s.Tries), name)
		}
	}
	return err
}

// tenants shows those that are nearest their ceilings.
func (g gauges) tenants(ctx context.Context, out output) error {
	days, err := operator.Operator{Store: g.store}.Tenants(ctx)
	if err != nil {
		return err
	}
	used := func(d operator.TenantDay) float64 {
		ratio := max(float64(d.Spent.Cost)/float64(d.Ceiling.Cost), float64(d.Spent.Tokens)/float64(d.Ceiling.Tokens), float64(d.Spent.Runs)/float64(d.Ceiling.Runs))
		return math.Round(1e6*ratio) / 1e6
	}
	slices.SortStableFunc(days, func(a, b operator.TenantDay) int { return cmp.Compare(used(b), used(a)) })
	shown := labelSet{}
	for _, day := range days {
		if name, ok := shown.add(day.Tenant); ok {
			out.gauge(spent, day.Spent.Cost.Float(), name)
			out.gauge(ceiling, used(day), name)
		}
	}
	return nil
}

// labelSet admits maxNames labels, each once: two names may look the same once masked and cut.
type labelSet map[string]bool

func (s labelSet) add(name string) (string, bool) {
	if name = label(name); s[name] || len(s) == maxNames {
		return "", false
	}
	s[name] = true
	return name, true
}
