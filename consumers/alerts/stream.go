// Package alerts tells people what needs them: it raises alerts from the
// journal, keeps them in a stream of their own, and hands them to subscribers.
//
// The stream also holds what raising depends on: how far each partition of the
// journal has been looked at, the storms in progress and the agents' baselines.
// Alerts and that state change in one atomic batch, guarded by compare-and-set.
// So any process may raise alerts, and may be killed, and none is lost or
// raised twice. Delivery to a subscriber is at least once.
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

// firstLookBack is how far from the stream's end Recent first starts to read.
const firstLookBack = 4096

// Recent returns the stored alerts that match, the latest first: at most limit
// of them, or all if that is zero. It raises none; see CatchUp.
func Recent(ctx context.Context, store *journal.Store, filter Filter, limit int) ([]schemas.Alert, error) {
	stream, err := ensureStream(ctx, store)
	if err != nil {
		return nil, fmt.Errorf("list alerts: %w", err)
	}
	last := stream.CachedInfo().State.LastSeq
	for back := uint64(firstLookBack); ; back *= 16 {
		if limit == 0 || back > last {
			back = last
		}
		var found []schemas.Alert
		err := store.Read(ctx, Stream, alertPrefix+">", last-back, func(m journal.Message) bool {
			if a, err := decode(m.Data, m.Seq); err != nil {
				store.Logger.Warn("A message was skipped.", "error", err)
			} else if filter.match(&a) {
				found = append(found, a)
			}
			return true
		})
		if err != nil {
			return nil, fmt.Errorf("list alerts: %w", err)
		}
		if slices.Reverse(found); limit > 0 && len(found) >= limit {
			return found[:limit], nil
		} else if back == last {
			return found, nil
		}
	}
}
