package importer

import (
	"iter"
	"time"

	"github.com/reins/reins/adapters/prices"
	"github.com/reins/reins/schemas"
)

// Priced gives the model calls among Events the cost of their tokens at the time.
// A model that the table does not know keeps no cost.
func Priced(events iter.Seq2[time.Time, schemas.Event], table *prices.Table) iter.Seq2[time.Time, schemas.Event] {
	return func(yield func(time.Time, schemas.Event) bool) {
		var intent *schemas.StepIntent // kept back, since only its result names the model
		var began time.Time
		unknown := map[string]bool{}
		for at, e := range events {
			switch e := e.(type) {
			case *schemas.StepIntent:
				if e.Kind == schemas.KindModel {
					intent, began = e, at
					continue
				}
			case *schemas.StepResult:
				if intent == nil {
					break
				}
				if !unknown[e.Model] {
					cost, err := table.Cost(e.Model, e.Usage.Tokens, at)
					intent.Hold.Cost, e.Usage.Cost, unknown[e.Model] = cost, cost, err != nil
				}
				if !yield(began, intent) {
					return
				}
				intent = nil
			}
			if !yield(at, e) {
				return
			}
		}
	}
}
