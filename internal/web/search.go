package web

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/reins/reins/consumers/index"
	"github.com/reins/reins/schemas"
)

// runList is one page of the runs that match a request.
type runList struct {
	Runs   []*schemas.Summary `json:"runs"`
	Total  int                `json:"total"`
	Offset int                `json:"offset"`
}

const defaultLimit, maxLimit = 50, 1000

var sortKeys = map[string]func(*schemas.Summary) int64{
	"cost":  func(s *schemas.Summary) int64 { return int64(s.Cost) },
	"steps": func(s *schemas.Summary) int64 { return s.Steps },
	"time":  func(s *schemas.Summary) int64 { return s.RunTimeMS },
}

func (s *Site) search(r *http.Request) (list runList, err error) {
	q := r.URL.Query()
	filter := index.Filter{Roots: !isSet(q.Get("children"))}
	for name, values := range q {
		for _, value := range values {
			if value != "" && !slices.Contains([]string{"q", "children", "sort", "offset", "limit"}, name) {
				if err := filter.Set(name, value); err != nil {
					return list, badRequestf("%s: %w", name, err)
				}
			}
		}
	}
	key := sortKeys[q.Get("sort")]
	if key == nil && q.Get("sort") != "" {
		return list, badRequestf("sort must be cost, steps or time; without it the newest come first")
	}
	limit, err := number(r, "limit", defaultLimit, maxLimit)
	if err == nil {
		list.Offset, err = number(r, "offset", 0, math.MaxInt32)
	}
	if err != nil {
		return list, err
	}
	text := strings.ToLower(strings.TrimSpace(q.Get("q")))
	runs, err := s.index.Runs(r.Context(), func(s *schemas.Summary) bool {
		return filter.Match(s) && (text == "" || strings.Contains(strings.ToLower(s.ID), text) || strings.Contains(strings.ToLower(s.Goal), text))
	})
	list.Total = len(runs)
	if key != nil {
		runs = largestFirst(runs, key)
	}
	list.Runs = window(runs, list.Offset, limit)
	return list, err
}

// largestFirst sorts keys that lie side by side, which is several times quicker than following pointers.
func largestFirst(runs []*schemas.Summary, key func(*schemas.Summary) int64) []*schemas.Summary {
	type ranked struct {
		key   int64
		place int
	}
	ranks := make([]ranked, len(runs))
	for i, s := range runs {
		ranks[i] = ranked{key(s), i}
	}
	slices.SortFunc(ranks, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.key, a.key), a.place-b.place) })
	sorted := make([]*schemas.Summary, len(runs))
	for i, r := range ranks {
		sorted[i] = runs[r.place]
	}
	return sorted
}
