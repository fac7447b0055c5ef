package web_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/reins/reins"
)

func TestAnOutsideSystemAnswersAnApproval(t *testing.T) {
	t.Parallel()
	s := open(t)
	paid := 0
	pay := calling("pay", map[string]int64{"account": 9007199254740993}, reins.Irreversible, func(context.Context) (string, error) {
		paid++
		return "paid", nil
	})
	for _, id := range []string{"../odd id?", "denied"} {
		require.Equal(t, reins.NeedsApproval, s.run(id, reins.Policy{}, pay).Reason)
	}
	requests := s.await("/api/v1/approvals", "approvals.#", "2").Get("approvals").Array()
	assert.Equal(t, `{"account":9007199254740993}`, requests[0].Get("args").Raw)
	assert.Equal(t, requests[1].Raw, gjson.Get(s.get("/api/v1/approvals?run=denied"), "approvals.0").Raw)
	first := `{"id":` + requests[0].Get("id").Raw

	status, text := s.call(http.MethodPost, "/api/v1/approve", first+`,"approved":false}`)
	assert.Equal(t, http.StatusBadRequest, status, text)
	status, _ = s.as("reader", true).call(http.MethodPost, "/api/v1/approve", first+"}")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Equal(t, "pending", s.as("billing-bot", false).post("approve", first+`,"note":"checked"}`).Get("status").String())
	status, text = s.call(http.MethodPost, "/api/v1/deny", first+"}")
	assert.Equal(t, http.StatusConflict, status)
	assert.Contains(t, text, "billing-bot has approved it")
	s.post("deny", `{"id":`+requests[1].Get("id").Raw+`,"note":"too much"}`)

	assert.Equal(t, reins.Completed, s.run("../odd id?", reins.Policy{}, pay).Reason)
	assert.Contains(t, s.run("denied", reins.Policy{}, pay).Message, "too much")
	assert.Equal(t, 1, paid)
	assert.Contains(t, s.get("/api/v1/run"+of("../odd id?")), "approved by billing-bot: checked")
	s.await("/api/v1/approvals", "approvals.#", "0")
}

func TestTheInboxEmptiesAsPeopleAct(t *testing.T) {
	t.Parallel()
	s := open(t)
	cut := calling("send", 1, reins.Write, returning("", reins.Transient(errors.New("cut"))))
	s.run("doubt", reins.Policy{}, cut)
	s.run("gave-up", reins.Policy{}, aborting(`{"reason":"locked out","attempted":[],"needs_human":"unlock it"}`))
	s.run("parent", reins.Policy{Repetition: reins.Repetition{Mode: reins.ModeEscalate}}, func(ctx context.Context) (string, error) {
		_, err := reins.Child(ctx, "loop", func(ctx context.Context) (_ string, err error) {
			for !errors.As(err, new(*reins.StopError)) {
				_, err = calling("search", "same", reins.Read, returning("nothing", nil))(ctx)
			}
			return "", err
		})
		return "", err
	})
	s.await("/api/v1/runs?status=parked", "total", "2")
	inbox := s.await("/api/v1/inbox", "handed_over.#.id", `["gave-up","parent/loop"]`)
	assert.Equal(t, `["doubt"]`, inbox.Get("in_doubt.#.id").Raw)
	assert.Contains(t, s.get("/view/inbox"), "unlock it")

	s.post("resolve", `{"run":"doubt","done":true,"result":"it went"}`)
	assert.Equal(t, reins.Completed, s.run("doubt", reins.Policy{}, cut).Reason)
	assert.Equal(t, "ana", s.post("acknowledge", `{"run":"gave-up"}`).Get("acknowledged_by").String())
	assert.Equal(t, "Cancelled by ana: stuck", s.post("cancel", `{"run":"parent","note":"stuck"}`).Get("message").String())
	s.await("/api/v1/inbox", "@ugly", `{"approvals":[],"in_doubt":[],"handed_over":[]}`)
	assert.Contains(t, s.get("/view/inbox"), "Nothing needs you")
	assert.False(t, s.post("resume", `{"run":"gave-up"}`).Get("acknowledged_by").Exists())
}

func TestControlsReachRuns(t *testing.T) {
	t.Parallel()
	s := open(t)
	policy := reins.Policy{Limits: reins.Limits{Steps: 2}}
	require.Equal(t, reins.BudgetSteps, s.run("short", policy, counting(4)).Reason)
	s.post("resume", `{"run":"short","limits":{"steps":"1,000","time":"2h","cost":0.5}}`)
	assert.Equal(t, reins.Completed, s.run("short", policy, counting(4)).Reason)

	assert.Equal(t, "ana", s.post("disable", `{"target":"agent","name":"bad"}`).Get("disabled.0.by").String())
	assert.Contains(t, s.get("/view/"), "<code>bad</code>")
	assert.Empty(t, s.post("enable", `{"target":"agent","name":"bad"}`).Get("disabled").Array())

	s.post("tenants", `{"tenant":"acme","runs":1,"zone":"Asia/Tokyo"}`)
	s.run("first", policy, counting(1), reins.Tenant("acme"))
	assert.Equal(t, reins.BudgetTenant, s.run("second", policy, counting(1), reins.Tenant("acme")).Reason)
	s.await("/api/v1/tenants?tenant=acme", "tenants.0.reached", "true")
}

func TestRunsAreFilteredSortedAndPaged(t *testing.T) {
	t.Parallel()
	s := open(t)
	for i, steps := range []int{2, 3, 1} {
		s.run(fmt.Sprint("run-", i), reins.Policy{}, counting(steps), reins.Label("odd", fmt.Sprint(i%2)), reins.Goal(fmt.Sprint("Count to ", steps, " password=hunter2")))
	}
	s.await("/api/v1/runs?status=finished", "total", "3")
	for query, want := range map[string]string{
		"":                           `["run-2","run-1","run-0"]`,
		"sort=cost&offset=1&limit=1": `["run-0"]`,
		"label=odd%3D0&agent=":       `["run-2","run-0"]`,
		"q=COUNT+TO+3":               `["run-1"]`,
		"q=hunter":                   `[]`,
		"offset=9":                   `[]`,
	} {
		assert.Equal(t, want, gjson.Get(s.get("/api/v1/runs?"+query), "runs.#.id").Raw, query)
	}
	page := gjson.Parse(s.get("/api/v1/run?id=run-1&offset=1"))
	assert.Equal(t, `[3,[2,3],[0.02,0.03]]`, page.Get("[positions,timeline.#.number,timeline.#.total.cost_usd]").Raw)
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.run("done", reins.Policy{}, counting(1))
	for _, c := range []struct {
		path, body string
		status     int
		says       string
	}{
		{"runs?staus=parked", "", 400, `no filter "staus"`},
		{"runs?reason=budget", "", 400, "budget_cost"},
		{"runs?limit=-1", "", 400, "0 to 1000"},
		{"run", "", 400, "id"},
		{"run?id=nobody", "", 404, "no such run"},
		{"run?id=done/nobody", "", 404, "no such run"},
		{"run?id=done&whole=1", "", 400, "limit=1"},
		{"cancel", "run=done", 400, "JSON object"},
		{"cancel", "{}", 400, `"run"`},
		{"cancel", `{"run":7}`, 400, "run must be a JSON string"},
		{"cancel", `{"run":"a","run":"done"}`, 400, "duplicate"},
		{"cancel", `{"run":"done"}`, 409, "already ended"},
		{"cancel", `{"note":"` + strings.Repeat("x", 2<<20) + `"}`, 413, "1048576 bytes"},
		{"approve", `{"id":"done"}`, 400, "request's id"},
		{"approve", `{"id":"done@1.abcdefgh"}`, 422, "no request"},
		{"resolve", `{"run":"done"}`, 400, "took effect"},
		{"resolve", `{"run":"done","done":"yes"}`, 400, "done must be a JSON bool"},
		{"resume", `{"run":"done","limits":{"steps":0}}`, 400, "above zero"},
		{"resume", `{"run":"done","limits":{"attempts":9}}`, 400, "only limits"},
		{"resume", `{"run":"done"}`, 422, "completed"},
		{"disable", `{"target":"model","name":"x"}`, 422, "tool, agent, tenant"},
		{"tenants", `{"tenant":"acme","cost_usd":0}`, 400, "disable it"},
		{"tenants", `{"tenant":"acme","cost_usd":"lots"}`, 400, "not an amount"},
	} {
		method := http.MethodGet
		if c.body != "" {
			method = http.MethodPost
		}
		status, text := s.call(method, "/api/v1/"+c.path, c.body)
		assert.Equal(t, c.status, status, "%s: %s", c.path, text)
		assert.Contains(t, gjson.Get(text, "error").String(), c.says, c.path)
	}
}

func TestNothingFromTheJournalIsServedWithoutAToken(t *testing.T) {
	t.Parallel()
	s := open(t)
	require.NoError(t, s.tokens.Revoke(t.Context(), "ana"))
	for method, paths := range map[string]string{
		http.MethodGet:  "/view/ /view/runs /view/run /view/inbox runs run approvals inbox tenants fleet",
		http.MethodPost: "approve deny resolve cancel resume acknowledge disable enable tenants",
	} {
		for path := range strings.FieldsSeq(paths) {
			if path[0] != '/' {
				path = "/api/v1/" + path
			}
			status, _ := s.call(method, path, "")
			assert.Equal(t, http.StatusUnauthorized, status, path)
		}
	}
	assert.Equal(t, s.get("/"), s.get("/run?id=any"))
}

func FuzzSearch(f *testing.F) {
	s := open(f)
	s.run("order-1", reins.Policy{}, counting(1), reins.Goal("Refund İ <marquee>"), reins.Label("ticket", "7"))
	s.await("/api/v1/runs?status=finished", "total", "1")
	f.Add("REFUND i̇", "label", "ticket=7")
	f.Add("<marquee>", "since", "1d")
	f.Add("\xff", "offset", "2147483647")
	f.Add("", "status", "finished,Parked")
	short := func(text string) string { return text[:min(len(text), 500)] } // a longer address is the server's to refuse
	f.Fuzz(func(t *testing.T, text, name, value string) {
		s := s
		s.TB = t
		query := "/runs?" + url.Values{"q": {short(text)}, short(name): {short(value)}}.Encode()
		status, body := s.call(http.MethodGet, "/api/v1"+query, "")
		require.Contains(t, []int{http.StatusOK, http.StatusBadRequest}, status, body)
		require.True(t, gjson.Valid(body), body)
		pageStatus, page := s.call(http.MethodGet, "/view"+query, "")
		require.Equal(t, status, pageStatus, page)
		require.NotContains(t, page, "<marquee>")
	})
}
