package alerts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Stream is the name of the alerts' stream.
const Stream = "REINS_ALERTS"

const (
	alertPrefix = "reins_alerts."
	statePrefix = "reins_alerting."
	// everyTenant stands in the subject of an alert about the whole journal. No tenant has this token.
	everyTenant = "~all"
)

func subjectOf(a *schemas.Alert) string {
	if a.Tenant == "" {
		return alertPrefix + everyTenant + "." + string(a.Kind)
	}
	return alertPrefix + journal.Token(a.Tenant) + "." + string(a.Kind)
}

func ensureStream(ctx context.Context, store *journal.Store) (jetstream.Stream, error) {
	if store.Confined != "" {
		return nil, fmt.Errorf("alerts need credentials for the whole journal, and these are confined to the tenant %q", store.Confined)
	}
	return store.EnsureStream(ctx, jetstream.StreamConfig{
		Name: Stream, Description: "Reins alerts, on reins_alerts.TENANT.KIND.",
		Subjects: []string{alertPrefix + ">", statePrefix + ">"}, Storage: jetstream.FileStorage, Replicas: store.Replicas,
		Discard: jetstream.DiscardNew, MaxConsumers: 100_000, AllowAtomicPublish: true, AllowRollup: true,
	})
}

// Filter selects alerts. Those about the whole journal match every tenant.
type Filter struct {
	Tenant string
	Kinds  []schemas.AlertKind // any of these
	Since  time.Time           // caused at or after
}

func (f *Filter) match(a *schemas.Alert) bool {
	return (f.Tenant == "" || a.Tenant == "" || f.Tenant == a.Tenant) &&
		(len(f.Kinds) == 0 || slices.Contains(f.Kinds, a.Kind)) && !a.At.Before(f.Since)
}

// subjects returns, sorted, the subjects of the filter's tenant and kinds.
func (f *Filter) subjects() (subjects []string) {
	if f.Tenant == "" && len(f.Kinds) == 0 {
		return []string{alertPrefix + ">"}
	}
	tenants, kinds := []string{"*"}, f.Kinds
	if f.Tenant != "" {
		tenants = []string{journal.Token(f.Tenant), everyTenant}
	}
	if len(kinds) == 0 {
		kinds = []schemas.AlertKind{"*"}
	}
	for _, tenant := range tenants {
		for _, kind := range kinds {
			subjects = append(subjects, alertPrefix+tenant+"."+string(kind))
		}
	}
	slices.Sort(subjects)
	return slices.Compact(subjects)
}

func decode(data []byte, seq uint64) (a schemas.Alert, err error) {
	if err = schemas.Unmarshal(data, &a); err != nil || a.ID == "" {
		return a, fmt.Errorf("message %d of the stream %s is not an alert: %q", seq, Stream, schemas.Clip(strings.TrimSpace(string(data)), 40))
	}
	return a, nil
}
