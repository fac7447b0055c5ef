package alerts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reins/reins/guards"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// ceilingNews is an alert about a tenant's ceiling that may have been raised already.
type ceilingNews struct {
	alert   schemas.Alert
	mark    time.Time // when the ceiling first refused a run, or else when the day began
	ceiling schemas.Spend
}

// ceilingMarks is what has been said of a tenant's ceiling.
type ceilingMarks struct {
	Reached time.Time     `json:"reached,omitzero"`
	NearDay time.Time     `json:"near_day,omitzero"`
	NearTo  schemas.Spend `json:"near_to,omitzero"`
}

// addCeiling raises each kind once per day and ceiling.
func (b *batch) addCeiling(n ceilingNews) {
	said := entry[ceilingMarks](b, ceilingPrefix+journal.Token(n.alert.Tenant))
	switch reached := n.alert.Kind == schemas.AlertCeilingReached; {
	case reached && n.mark.After(said.Reached):
		said.Reached = n.mark
	case !reached && (n.mark.After(said.NearDay) || (n.mark.Equal(said.NearDay) && n.ceiling != said.NearTo)):
		said.NearDay, said.NearTo = n.mark, n.ceiling
	default:
		return
	}
	b.alerts = append(b.alerts, n.alert)
}

// readCeiling looks at the ledger of a tenant that has been spending.
func readCeiling(ctx context.Context, store *journal.Store, tenant string, s *spender) (news []ceilingNews, err error) {
	ledger, err := store.Ledger(ctx, journal.Token(tenant))
	if err == nil && len(s.refused) > 0 {
		err = ledger.Sync(ctx)
	}
	if err == nil {
		err = ledger.View(func(l *replay.Ledger) { news = newsOfLedger(l, tenant, s) })
	}
	if errors.As(err, new(*replay.DamageError)) {
		return nil, nil // it stops that tenant's runs with its own error
	}
	return news, err
}

func newsOfLedger(l *replay.Ledger, tenant string, s *spender) (news []ceilingNews) {
	add := func(kind schemas.AlertKind, mark, at time.Time, predicate string) {
		id := newID(kind, tenant, mark.UTC().Format(time.RFC3339Nano), fmt.Sprint(l.Ceiling()))
		a := schemas.Alert{ID: id, Kind: kind, At: at, Tenant: tenant, Count: 1, Message: "Tenant " + quote(tenant) + " " + predicate}
		if kind == schemas.AlertCeilingReached {
			a.Reason = schemas.BudgetTenant
		}
		news = append(news, ceilingNews{a, mark, l.Ceiling()})
	}
	reached := func() {
		used, _ := fullest(l.Day(l.Reached, ""))
		add(schemas.AlertCeilingReached, l.Reached, l.Reached, "has reached its daily ceiling, having used "+used+". Its runs are being halted.")
	}
	for _, at := range s.refused {
		if from, until := l.Bounds(at); l.Reached.IsZero() || !l.Reached.Before(until) {
			// The ledger has moved on to another day or ceiling.
			add(schemas.AlertCeilingReached, from, at, "reached its daily ceiling on "+at.In(l.Zone()).Format(time.DateOnly)+".")
		} else if !l.Reached.Before(from) {
			reached()
		}
	}
	if from, until := l.Bounds(s.at); !l.Reached.Before(from) && l.Reached.Before(until) {
		reached()
	} else if used, share := fullest(l.Day(s.at, "")); share >= guards.WarnAt {
		add(schemas.AlertCeilingNear, from, s.at, "is near its daily ceiling: it has used "+used+".")
	}
	return news
}

// fullest describes the part of a ceiling of which the largest share is spent.
func fullest(d guards.Day) (used string, share float64) {
	share = -1
	consider := func(spent, ceiling int64, text string) {
		if s := float64(spent) / float64(ceiling); s > share {
			used, share = text, s
		}
	}
	consider(int64(d.Spent.Cost), int64(d.Ceiling.Cost), fmt.Sprintf("%s of %s", d.Spent.Cost, d.Ceiling.Cost))
	consider(int64(d.Spent.Tokens), int64(d.Ceiling.Tokens), fmt.Sprintf("%s of %s tokens", d.Spent.Tokens, d.Ceiling.Tokens))
	consider(int64(d.Spent.Runs), int64(d.Ceiling.Runs), fmt.Sprintf("%s of %s runs", d.Spent.Runs, d.Ceiling.Runs))
	return used, share
}
