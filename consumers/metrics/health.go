package metrics

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/journal"
)

// Live answers 200 for as long as the process answers at all. A restart mends nothing that Ready finds.
func Live() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
}

const readyTimeout = 2 * time.Second

// Ready answers 200 if the journal answers and the guard consumer works, and
// otherwise 503. It shows nothing from the journal, so it needs no token.
func Ready(store *journal.Store, consumer *guard.Consumer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		if _, err := store.LastSeq(ctx, journal.Stream, journal.ControlsSubject); err != nil {
			http.Error(w, "the journal does not answer", http.StatusServiceUnavailable)
		} else if consumer.Failing() {
			http.Error(w, "the guard consumer is failing: see the log", http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
}
