//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins"
	"github.com/reins/reins/bench/chaos/check"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/journal"
)

// round is one experiment: faults until both counts are reached, then calm until all has ended.
type round struct {
	seed           uint64
	faults, steps  int
	trees, rounds  int
	limit, calm    time.Duration
	dir            string
	server, member string // programs
}

type result struct {
	check.Report
	faults map[string]int
	took   time.Duration
}

// run returns what the checker found. Beside a result, an error says why the round was cut short.
func (r round) run(parent context.Context) (*result, error) {
	ctx, abort := context.WithCancelCause(parent)
	defer abort(nil)
	f := &fleet{dir: r.dir, died: abort}
	defer f.stop()
	diary, err := os.Create(filepath.Join(r.dir, "round.log"))
	if err != nil {
		return nil, err
	}
	defer diary.Close()
	c := &clerk{record: check.Record(filepath.Join(r.dir, "record")), logger: slog.New(slog.NewTextHandler(diary, nil)), seed: r.seed, rounds: r.rounds}
	if err := errors.Join(os.Mkdir(string(c.record), 0o700), f.startServers(r.server)); err != nil {
		return nil, err
	}
	nc, err := r.connect(ctx, f, c)
	if err != nil {
		return nil, err
	}
	defer nc.Close()
	defer c.journal.Close()
	js, err := jetstream.New(nc)
	if err = errors.Join(err, f.startMembers(r.member, c.record)); err != nil {
		return nil, err
	}

	began, n := time.Now(), &nemesis{fleet: f, js: js, diary: diary, counts: map[string]int{}}
	settled, stormErr := r.storm(ctx, c, n)
	report, err := judge(parent, js, c.record, settled)
	if err != nil {
		return nil, errors.Join(context.Cause(ctx), err)
	}
	return &result{report, n.counts, time.Since(began)}, errors.Join(context.Cause(ctx), stormErr)
}

// connect waits for the cluster, gives the clerk its journal, and returns a plain connection.
func (r round) connect(ctx context.Context, f *fleet, c *clerk) (*nats.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, r.calm)
	defer cancel()
	url := testnats.TLSURL("operator", f.Clients)
	var err error
	if !c.persist(ctx, "open the journal", func() error {
		c.journal, err = reins.Open(ctx, url, reins.WithNATS(nats.RootCAs(f.CA)), reins.WithLogger(c.logger))
		return err
	}) {
		return nil, errors.Join(context.Cause(ctx), err)
	}
	// This checks that the servers fsync, and the journal keeps the answer for the fleet.
	c.persist(ctx, "ask the system account", func() error {
		store, err := journal.Open(ctx, url, journal.Options{NATS: []nats.Option{nats.RootCAs(f.CA)}, System: testnats.TLSURL("system", f.Clients)})
		if err == nil {
			store.Close()
		}
		return err
	})
	if !c.setCeiling(ctx, raiseBy) {
		return nil, context.Cause(ctx)
	}
	return nats.Connect(url, nats.RootCAs(f.CA), nats.MaxReconnects(-1), nats.ReconnectWait(100*ms), nats.Timeout(r.calm))
}

// storm keeps trees going under faults, then lets them end. It returns the time by which all must have.
func (r round) storm(ctx context.Context, c *clerk, n *nemesis) (settled time.Time, err error) {
	stormCtx, subside := context.WithTimeout(ctx, r.limit)
	clerkCtx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var trouble, work sync.WaitGroup
	trouble.Go(func() { n.run(stormCtx, r.seed) })
	trouble.Go(func() { c.ration(stormCtx) })
	for range r.trees {
		work.Go(func() {
			for stormCtx.Err() == nil {
				c.seeThrough(clerkCtx)
			}
		})
	}
	for tick := 1; err == nil && (n.injected() < r.faults || c.steps.Load() < int64(r.steps)); tick++ {
		if journal.Pause(stormCtx, time.Second) != nil {
			err = fmt.Errorf("the round stopped short of %d faults and %d steps", r.faults, r.steps)
		} else if tick%30 == 0 {
			log.Printf("%d faults, %d trees submitted, %d steps in trees that have ended", n.injected(), c.trees.Load(), c.steps.Load())
		}
	}
	subside()
	trouble.Wait()
	settled = time.Now().Add(r.calm)
	defer time.AfterFunc(r.calm, giveUp).Stop()
	work.Wait()
	return settled, err
}

const readTime = 2 * time.Minute

// judge checks the journal, again and again while something hangs that has until settled to end.
func judge(ctx context.Context, js jetstream.JetStream, record check.Record, settled time.Time) (check.Report, error) {
	var messages []check.Message
	for {
		last := time.Now().After(settled)
		// The record comes first: all that it shows was in the journal by then.
		entries, err := record.All()
		if err != nil {
			return check.Report{}, err
		}
		readCtx, cancel := context.WithTimeout(ctx, readTime)
		messages, err = check.ReadMore(readCtx, js, messages)
		cancel()
		if err == nil {
			if report := check.Check(messages, entries); last || len(report.Violations[check.Hanging]) == 0 {
				return report, nil
			}
		}
		if pauseErr := journal.Pause(ctx, 2*time.Second); last || pauseErr != nil {
			return check.Report{}, errors.Join(err, pauseErr)
		}
	}
}
