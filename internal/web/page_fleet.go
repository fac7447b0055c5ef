package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/stats"
	"github.com/reins/reins/schemas"
)

type fleetPage struct {
	*page
	Periods []period
	Period  period
	Since   string // the period's start, for links to its runs

	Any      bool // the journal has a run, of whatever age
	Live     int
	Total    stats.Row
	Halted   int64
	Chart    chart
	Reasons  []reasonRow
	Agents   []stats.Row
	Tenants  []tenantRow
	Alerts   []schemas.Alert
	Controls operator.FleetState

	MoreAgents, MoreTenants int
}

type reasonRow struct {
	badge
	Runs  int64
	Share float64
}

// tenantRow is a tenant against whichever of its ceilings it is nearest to.
type tenantRow struct {
	operator.TenantDay
	Spent, Limit  string
	Share, Leased float64
}

const fleetRows = 8

func (s *Site) fleetPage(r *http.Request, p *page) (fleetPage, error) {
	p.Title, p.Refresh = "Fleet", 3
	f := fleetPage{page: p, Periods: periods}
	chosen := slices.IndexFunc(periods, func(each period) bool { return each.Name == cmp.Or(p.Get("period"), defaultPeriod) })
	if chosen < 0 {
		return f, badRequestf("period must be 1h, 24h, 7d or 30d")
	}
	f.Period = periods[chosen]
	roots, runsErr := s.index.Runs(r.Context(), func(run *schemas.Summary) bool { return run.Parent == "" })
	f.addRuns(roots)
	days, tenantsErr := s.operator(r, "").Tenants(r.Context())
	f.addTenants(days)
	var alertsErr, controlsErr error
	f.Alerts, alertsErr = alerts.Recent(r.Context(), s.store, alerts.Filter{}, fleetRows)
	f.Controls, controlsErr = s.getFleet(r)
	return f, errors.Join(runsErr, tenantsErr, alertsErr, controlsErr)
}

// addRuns takes in root runs, newest first. Their figures include their descendants.
func (f *fleetPage) addRuns(roots []*schemas.Summary) {
	edges := f.Period.edges(f.Now)
	f.Any, f.Since = len(roots) > 0, edges[0].Format(time.RFC3339)
	roots = slices.DeleteFunc(roots, func(run *schemas.Summary) bool {
		if run.Status == schemas.Running && !run.Imported {
			f.Live++
		}
		return run.Imported || run.Started.Before(edges[0])
	})
	f.Chart = newChart(roots, edges, f.Period.layout)

	report := stats.ComputeInPlace(roots, stats.Query{By: []stats.Dimension{stats.Agent}})
	slices.SortStableFunc(report.Rows, func(a, b stats.Row) int { return cmp.Compare(b.Cost, a.Cost) })
	f.Total, f.Agents, f.MoreAgents = report.Total, window(report.Rows, 0, fleetRows), max(len(report.Rows)-fleetRows, 0)
	for _, reason := range schemas.Reasons {
		if n := f.Total.Reasons[reason]; n > 0 {
			row := reasonRow{badgeOf(schemas.Finished, reason), n, float64(n) / float64(f.Total.Finished)}
			if f.Reasons = append(f.Reasons, row); row.Tone == "halted" {
				f.Halted += n
			}
		}
	}
	slices.SortStableFunc(f.Reasons, func(a, b reasonRow) int { return cmp.Compare(b.Runs, a.Runs) })
}

// Agent returns the name of a row's agent.
func (fleetPage) Agent(row stats.Row) string { return row.By[stats.Agent] }

func (f *fleetPage) addTenants(days []operator.TenantDay) {
	for _, d := range days {
		row := tenantRow{TenantDay: d, Share: -1}
		nearer := func(spent, leased, limit int64, spentText, limitText string) {
			if share := float64(spent) / float64(max(limit, 1)); share > max(row.Share, 0.5) || row.Share < 0 { // money, unless another is the worry
				row.Spent, row.Limit, row.Share, row.Leased = spentText, limitText, share, float64(leased)/float64(max(limit, 1))
			}
		}
		s, l, c := d.Spent, d.Leased, d.Ceiling
		nearer(int64(s.Cost), int64(l.Cost), int64(c.Cost), money(s.Cost), money(c.Cost))
		nearer(int64(s.Tokens), int64(l.Tokens), int64(c.Tokens), count(s.Tokens), count(c.Tokens)+" tokens")
		nearer(int64(s.Runs), int64(l.Runs), int64(c.Runs), count(s.Runs), count(c.Runs)+" runs")
		f.Tenants = append(f.Tenants, row)
	}
	slices.SortStableFunc(f.Tenants, func(a, b tenantRow) int { return cmp.Compare(b.Share, a.Share) })
	if f.Get("tenants") != "all" {
		f.Tenants, f.MoreTenants = window(f.Tenants, 0, fleetRows), max(len(days)-fleetRows, 0)
	}
}

// Caps returns the limits that cap every run, or "".
func (f fleetPage) Caps() (string, error) {
	if f.Controls.Limits == (schemas.Limits{}) {
		return "", nil
	}
	data, err := schemas.Marshal(f.Controls.Limits)
	return string(data), err
}
