// Package metrics gives Prometheus the counts of what a guard consumer reads,
// and the state of the journal's consumers, tenants and subscribers.
//
// Names from users become labels masked, escaped and cut short, and only the
// first maxNames of each sort get series of their own.
package metrics

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

const (
	maxNames  = 200
	labelSize = 64
	others    = "(others)"
)

func label(name string) string { return display.Short(name, labelSize) }

// Metrics is a guard.Observer that counts.
type Metrics struct {
	registry *prometheus.Registry

	started, finished, tokens, cost, steps, interventions *prometheus.CounterVec
	runSteps, stepSeconds                                 *prometheus.HistogramVec

	owners map[[2]string]*owner
	calls  map[[2]string]*call
	guards map[schemas.Guard]string
}

// owner holds the series of one agent of one tenant, so that a step need not look them up.
type owner struct {
	tenant, agent string
	tokens        [len(tokenTypes)]prometheus.Counter
	cost          map[bool]prometheus.Counter // by whether it is an estimate
}

var tokenTypes = [...]string{"input_uncached", "cache_read", "cache_write", "output"}

// call holds the series of one model or tool.
type call struct {
	ok, failed prometheus.Counter
	seconds    prometheus.Observer
}

// New returns Metrics at zero.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	return &Metrics{
		registry: registry, owners: map[[2]string]*owner{}, calls: map[[2]string]*call{}, guards: map[schemas.Guard]string{},

		started:       counter("reins_runs_started_total", "Runs started. level is root or child.", "tenant", "agent", "level"),
		finished:      counter("reins_runs_finished_total", "Runs that ended, by reason.", "tenant", "agent", "level", "reason"),
		tokens:        counter("reins_tokens_total", "Tokens in the results of steps.", "tenant", "agent", "type"),
		cost:          counter("reins_cost_usd_total", "Dollars in the results of steps.", "tenant", "agent", "estimated"),
		steps:         counter("reins_steps_total", "Attempts at model and tool calls that have a result.", "kind", "name", "outcome"),
		interventions: counter("reins_interventions_total", "Notices, refusals and halts, by guard.", "guard", "action"),
		runSteps: histogram("reins_run_steps", "Steps of each root run that ended, with its descendants'.",
			[]float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000}, "tenant", "agent"),
		stepSeconds: histogram("reins_step_duration_seconds", "Time in model and tool calls.",
			[]float64{0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300}, "kind", "name"),
	}
}

// Observe implements guard.Observer. It is for one goroutine at a time.
func (m *Metrics) Observe(t *replay.Tree, c *schemas.Commit) {
	for _, e := range c.Events {
		if e, ok := e.(schemas.RunEvent); ok && !schemas.IsCopy(e) {
			m.observe(t.Run(e.RunPath()), e)
		}
	}
}

func (m *Metrics) observe(r *replay.Run, e schemas.RunEvent) {
	switch e := e.(type) {
	case *schemas.RunStarted:
		o := m.owner(r)
		m.started.WithLabelValues(o.tenant, o.agent, level(r)).Inc()
	case *schemas.RunFinished:
		o := m.owner(r)
		if m.finished.WithLabelValues(o.tenant, o.agent, level(r), reason(e.Reason)).Inc(); r.Parent == nil {
			m.runSteps.WithLabelValues(o.tenant, o.agent).Observe(float64(r.StepCount))
		}
	case *schemas.RunHalted:
		if r.Halt == e {
			m.intervened(e.Guard, "halt")
		}
	case *schemas.StepRefused:
		m.intervened(e.Guard, "refusal")
	case *schemas.StepIntent:
		m.noticed(e.Notices)
	case *schemas.StepResult:
		if s, _ := r.Settled(e); s != nil {
			m.noticed(e.Notices)
			m.result(s, e)
		}
	}
}

func level(r *replay.Run) string {
	if r.Parent == nil {
		return "root"
	}
	return "child"
}

// reason keeps a code that an agent made up from becoming a series.
func reason(code schemas.Reason) string {
	if slices.Contains(schemas.Reasons, code) {
		return string(code)
	}
	return others
}

func (m *Metrics) result(s *replay.Step, e *schemas.StepResult) {
	o, used := m.owner(s.Run), e.Usage.Tokens
	for i, n := range [...]int64{used.InputUncached, used.CacheRead, used.CacheWrite, used.Output} {
		if n > 0 {
			o.tokens[i].Add(float64(n))
		}
	}
	if e.Usage.Cost > 0 {
		o.cost[e.Estimated].Add(e.Usage.Cost.Float())
	}
	name := s.Name
	if s.Kind == schemas.KindModel {
		name = cmp.Or(e.Model, name)
	}
	c := m.call(s.Kind, name)
	if c.seconds.Observe(float64(e.LatencyUS) / 1e6); e.Error == nil {
		c.ok.Inc()
	} else {
		c.failed.Inc()
	}
}

func (m *Metrics) noticed(notices []schemas.Notice) {
	for _, n := range notices {
		m.intervened(n.Guard, "notice")
	}
}

func (m *Metrics) intervened(guard schemas.Guard, action string) {
	if guard != "" {
		name := bounded(m.guards, guard, others, func(g schemas.Guard) string { return label(string(g)) })
		m.interventions.WithLabelValues(name, action).Inc()
	}
}

// bounded returns what is kept for a key, and makes it if there is room. Keys that come too late share overflow's.
func bounded[K comparable, V any](kept map[K]V, key, overflow K, create func(K) V) V {
	v, ok := kept[key]
	if !ok && len(kept) >= maxNames {
		key = overflow
		v, ok = kept[key]
	}
	if !ok {
		v = create(key)
		kept[key] = v
	}
	return v
}

func (m *Metrics) owner(r *replay.Run) *owner {
	return bounded(m.owners, [2]string{r.Tree.Tenant, r.Agent()}, [2]string{others, others}, func(key [2]string) *owner {
		o := &owner{tenant: label(key[0]), agent: label(key[1]), cost: map[bool]prometheus.Counter{}}
		for i, kind := range tokenTypes {
			o.tokens[i] = m.tokens.WithLabelValues(o.tenant, o.agent, kind)
		}
		for _, estimated := range []bool{false, true} {
			o.cost[estimated] = m.cost.WithLabelValues(o.tenant, o.agent, strconv.FormatBool(estimated))
		}
		return o
	})
}

func (m *Metrics) call(kind schemas.Kind, name string) *call {
	return bounded(m.calls, [2]string{string(kind), name}, [2]string{string(kind), others}, func(key [2]string) *call {
		kind, name := label(key[0]), label(key[1])
		return &call{m.steps.WithLabelValues(kind, name, "ok"), m.steps.WithLabelValues(kind, name, "error"), m.stepSeconds.WithLabelValues(kind, name)}
	})
}
