package web

import (
	"net/http"

	"github.com/reins/reins/schemas"
)

type runsPage struct {
	*page
	runList
	Pager    pager
	Filtered bool
	Statuses []schemas.Status
	Reasons  []schemas.Reason
}

func (s *Site) runsPage(r *http.Request, p *page) (runsPage, error) {
	p.Title = "Runs"
	list, err := s.search(r)
	return runsPage{
		page: p, runList: list, Pager: p.pager("offset", list.Offset, defaultLimit, list.Total),
		Filtered: len(p.query) > 0, Statuses: schemas.Statuses, Reasons: schemas.Reasons,
	}, err
}
