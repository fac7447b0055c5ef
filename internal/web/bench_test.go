package web_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reins/reins"
)

func (s site) measure(b *testing.B, paths map[string]string) {
	for name, path := range paths {
		b.Run(name, func(b *testing.B) {
			s.TB = b
			s.get(path)
			for b.Loop() {
				s.get(path)
			}
		})
	}
}

func BenchmarkPagesOf100000Runs(b *testing.B) {
	s := open(b)
	var runs errgroup.Group
	runs.SetLimit(256)
	for i := range 100_000 {
		runs.Go(func() error {
			_, err := reins.Run(b.Context(), s.journal, fmt.Sprint("order-", i), reins.Policy{}, counting(i%2),
				reins.Tenant(fmt.Sprint("tenant-", i%50)), reins.Agent(fmt.Sprint("agent-", i%7)), reins.Label("ticket", fmt.Sprint(i)),
				reins.Goal(fmt.Sprint("Tell the customer what has become of order ", i)))
			return err
		})
	}
	require.NoError(b, runs.Wait())
	s.await("/api/v1/runs?status=finished&limit=0", "total", "100000")
	s.measure(b, map[string]string{
		"fleet": "/view/", "runs": "/view/runs", "search": "/view/runs?q=Order+4711", "by cost": "/view/runs?sort=cost",
		"inbox": "/view/inbox", "run": "/view/run?id=order-1&tenant=tenant-1",
	})
}

func BenchmarkPagesOf10000Steps(b *testing.B) {
	s := open(b)
	s.run("long", reins.Policy{Limits: reins.Limits{Steps: 20_000, Cost: 200 * reins.Dollar}}, counting(10_000))
	s.await("/api/v1/runs?status=finished", "total", "1")
	b.Run("first look", func(b *testing.B) {
		s.TB = b
		for b.Loop() {
			s.mounted.Forget()
			s.get("/view/run?id=long")
		}
	})
	s.measure(b, map[string]string{"refresh": "/view/run?id=long", "slider": "/view/run?id=long&at=9000"})
}
