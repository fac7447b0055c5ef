package web_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

func TestHostileTextStaysTextAndSecretsStayMasked(t *testing.T) {
	t.Parallel()
	s := open(t)
	const key = "sk-abcdefghijklmnopqrstuvwxyz"
	const name = "\"><xss>\u202e"
	const text = name + "\x1b[2J " + key
	quoted, err := json.Marshal(text)
	require.NoError(t, err)
	options := []reins.RunOption{reins.Tenant(name), reins.Agent(name), reins.Version(name), reins.Goal(text), reins.Label(name, text)}
	ends := []agent{
		calling(name, text, reins.Irreversible, nil),
		calling(name, text, reins.Write, returning("", reins.Transient(errors.New(text)))),
		aborting(fmt.Sprintf(`{"reason":%s,"attempted":[%[1]s],"needs_human":%[1]s}`, quoted)),
		returning(text, errors.New(text)),
	}
	paths := []string{"/view/", "/view/runs?children=1", "/view/inbox", "/api/v1/runs", "/api/v1/approvals", "/api/v1/inbox", "/api/v1/fleet", "/api/v1/tenants"}
	for i, end := range ends {
		id := fmt.Sprint(name, i)
		s.run(id, reins.Policy{}, func(ctx context.Context) (string, error) {
			if _, err := reins.Child(ctx, name, calling(name, text, reins.Write, returning(text, nil))); err != nil {
				return "", err
			}
			return end(ctx)
		}, options...)
		paths = append(paths, "/view/run"+of(id)+"&open=1", "/view/run"+of(id+"/"+name)+"&step=1", "/api/v1/run"+of(id))
	}
	s.post("disable", fmt.Sprintf(`{"target":"tool","name":"\"><xss>\u202e","note":%s}`, quoted))
	s.await("/api/v1/runs?status=finished,parked", "total", "4")

	for _, path := range paths {
		answer := s.get(path)
		assert.Contains(t, html.UnescapeString(answer), `<xss>\u202e`, path)
		for _, raw := range []string{"\u202e", "\x1b", key} {
			assert.NotContains(t, answer, raw, path)
		}
		if strings.HasPrefix(path, "/view") {
			assert.NotContains(t, answer, "<xss", path)
		}
	}
	reader := s.as("reader", true)
	for _, path := range []string{"/view/inbox?", "/api/v1/approvals?", "/view/run" + of(name+"0") + "&", "/api/v1/run" + of(name+"0") + "&"} {
		assert.Contains(t, s.get(path+"reveal=1"), key, path)
		assert.NotContains(t, reader.get(path), "data-post", path)
		status, answer := reader.call(http.MethodGet, path+"reveal=1", "")
		assert.Equal(t, http.StatusForbidden, status, path)
		assert.NotContains(t, answer, key, path)
	}
}

func TestArgumentsMustBeSeenWholeToBeApproved(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.run("long", reins.Policy{}, calling("mail", []string{strings.Repeat("filler ", 20_000), "the sting"}, reins.Irreversible, nil))
	s.await("/api/v1/inbox", "approvals.#", "1")
	for _, path := range []string{"/view/inbox", "/view/run?id=long"} {
		page := s.get(path)
		assert.Contains(t, page, "Read all 140 kB")
		assert.NotContains(t, page, `data-post="approve"`)
	}
	page := s.get("/view/run?id=long&whole=1")
	assert.Contains(t, page, "the sting")
	assert.Contains(t, page, `data-post="approve"`)
}

func TestALongRunIsPagedAndCanBeSeenAtAnyStep(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.run("long", reins.Policy{}, counting(120))
	for query, want := range map[string][]string{
		"":        {"71–120 of 120", "$1.20"},
		"&from=0": {"1–50 of 120"},
		"&step=7": {"1–50 of 120", "$0.07 for the run"},
		"&at=60":  {"11–60 of 60", "$0.60", "after step 60 of 120"},
		"&at=0":   {"No step had begun"},
	} {
		page := s.get("/view/run?id=long" + query)
		assert.LessOrEqual(t, strings.Count(page, `class="entry`), 50)
		for _, text := range want {
			assert.Contains(t, page, text, query)
		}
	}
}

func TestTheEvidenceForAHaltIsMarked(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.run("stuck", reins.Policy{Repetition: reins.Repetition{SameCall: 3}}, func(ctx context.Context) (string, error) {
		_, err := counting(1)(ctx)
		for err == nil {
			_, err = calling("search", "same", reins.Read, returning("nothing", nil))(ctx)
		}
		return "", err
	})
	page := s.get("/view/run?id=stuck")
	assert.Equal(t, 3, strings.Count(page, `class="entry evidence"`))
	assert.Contains(t, page, `id="step-0" class="entry"`)
	assert.Contains(t, page, "It went wrong at step 2")
}

func TestAWideTreeStillLeadsToTheRunOnShow(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.run("wide", reins.Policy{}, func(ctx context.Context) (_ string, err error) {
		for i := 0; i < 70 && err == nil; i++ {
			_, err = reins.Child(ctx, fmt.Sprint("part-", i), returning("", nil))
		}
		return "", err
	})
	page := s.get("/view/run?id=wide/part-69")
	assert.Regexp(t, `aria-current="true">.*part-69`, page)
	assert.Contains(t, page, "10 more")
}

func TestADamagedRunIsShownUpToItsDamageAndOffersNoAction(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.run("torn", reins.Policy{}, calling("pay", 1, reins.Irreversible, nil))
	require.Contains(t, s.get("/view/run?id=torn"), `data-post="approve"`)
	_, err := s.store.JS.Publish(t.Context(), journal.KeyOf(schemas.DefaultTenant, "torn").Subject(), []byte("not a commit"))
	require.NoError(t, err)
	page := s.get("/view/run?id=torn")
	assert.Contains(t, page, "The log is damaged")
	assert.Contains(t, page, ">pay<")
	assert.NotContains(t, page+s.get("/view/inbox"), "data-post")
}

func TestAnErasedRunLeavesThePagesThatShowedIt(t *testing.T) {
	t.Parallel()
	s := open(t)
	assert.Contains(t, s.get("/view/"), "No runs yet")
	run := s.run("private", reins.Policy{}, calling("look", "confidential", reins.Read, returning("", nil)), reins.Goal("confidential"))
	s.await("/api/v1/runs", "runs.0.status", "finished")
	paths := []string{"/view/runs", "/view/run?id=private", "/api/v1/run?id=private"}
	for _, path := range paths {
		assert.Contains(t, s.get(path), "confidential")
	}
	_, err := operator.Operator{Store: s.store}.Erase(t.Context(), []schemas.Summary{run})
	require.NoError(t, err)
	for _, path := range paths {
		assert.NotContains(t, s.get(path), "confidential")
	}
	assert.Contains(t, s.get("/view/run?id=private"), "Only its summary is kept")
}
