//go:build linux

package main

import (
	"context"
	"encoding/json"
	"log"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins"
	"github.com/reins/reins/bench/chaos/check"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/journal"
)

// memberVariable makes this program a worker or a guard consumer. It holds a member as JSON.
const memberVariable = "REINS_CHAOS_MEMBER"

// member describes one process of the fleet.
type member struct {
	Guard    bool
	Confined string
	URL, CA  string
	Record   check.Record
}

// serve works until ctx ends. It keeps trying to open the journal, as a supervisor would.
func serve(ctx context.Context, description string) error {
	var m member
	if err := json.Unmarshal([]byte(description), &m); err != nil {
		return err
	}
	run := m.work
	if m.Guard {
		run = m.guard
	}
	for ctx.Err() == nil {
		// The servers' own addresses would lead around the proxy.
		if err := run(ctx, nats.RootCAs(m.CA), nats.IgnoreDiscoveredServers()); err != nil {
			log.Print(err)
			time.Sleep(200 * time.Millisecond)
		}
	}
	return nil
}

func (m member) work(ctx context.Context, options ...nats.Option) error {
	open := []reins.Option{reins.WithNATS(options...), reins.WithoutGuardConsumer()}
	if m.Confined != "" {
		open = append(open, reins.ConfinedTo(m.Confined))
	}
	j, err := reins.Open(ctx, m.URL, open...)
	if err != nil {
		return err
	}
	defer j.Close()
	var w reins.Worker
	reins.Register(&w, agentName, func(ctx context.Context, t task) (int, error) { return play(ctx, m.Record, t) })
	return w.Run(ctx, j)
}

func (m member) guard(ctx context.Context, options ...nats.Option) error {
	store, err := journal.Open(ctx, m.URL, journal.Options{NATS: options})
	if err != nil {
		return err
	}
	defer store.Close()
	consumer, err := guard.Start(store, guard.Options{})
	if err != nil {
		return err
	}
	defer consumer.Stop()
	<-ctx.Done()
	return nil
}
