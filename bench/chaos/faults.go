//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/journal"
)

// fault is one thing that goes wrong for a process, for a time between least and most.
type fault struct {
	name        string
	weight      int
	least, most time.Duration
	do          func(ctx context.Context, p *process, d time.Duration) error
}

func kill(ctx context.Context, p *process, d time.Duration) error {
	return p.restart(ctx, syscall.SIGKILL, d)
}

func terminate(ctx context.Context, p *process, d time.Duration) error {
	return p.restart(ctx, syscall.SIGTERM, d)
}

func freeze(ctx context.Context, p *process, d time.Duration) error { return p.freeze(ctx, d) }
func outage(ctx context.Context, p *process, d time.Duration) error { return p.proxy.outage(ctx, d) }
func delay(ctx context.Context, p *process, d time.Duration) error  { return p.proxy.delay(ctx, d) }

func loseAnswers(ctx context.Context, p *process, d time.Duration) error {
	return p.proxy.loseAnswers(ctx, d)
}

const ms = time.Millisecond

// A worker loses its runs after about 2.5 s without a connection, or 6 s without an answer.
var (
	workerFaults = []fault{
		{"worker: kill -9", 16, 0, 200 * ms, kill},
		{"worker: SIGTERM", 3, 0, 0, terminate},
		{"worker: SIGSTOP, briefly", 14, 50 * ms, 600 * ms, freeze},
		{"worker: SIGSTOP, past its claims", 3, 6500 * ms, 9000 * ms, freeze},
		{"worker: connection cut", 36, 0, 0, outage},
		{"worker: connection cut, past its claims", 4, 3000 * ms, 5000 * ms, outage},
		{"worker: acknowledgements lost", 20, 20 * ms, 200 * ms, loseAnswers},
		{"worker: writes delayed past their time-out", 4, 2100 * ms, 3000 * ms, delay},
	}
	guardFaults = []fault{
		{"guard consumer: kill -9", 4, 0, 500 * ms, kill},
		{"guard consumer: SIGSTOP", 1, 1000 * ms, 6000 * ms, freeze},
		{"guard consumer: connection cut", 2, 0, 500 * ms, outage},
	}
	// These come in turn, one at a time, so that the cluster keeps its quorum.
	serverFaults = []struct {
		fault
		pastLeader int
	}{
		{fault{"stream leader: kill -9", 0, 1000 * ms, 6000 * ms, kill}, 0},
		{fault{"stream follower: kill -9", 0, 1000 * ms, 3000 * ms, kill}, 1},
		{fault{"stream leader: kill -9", 0, 0, 500 * ms, kill}, 0},
		{fault{"stream leader: SIGSTOP", 0, 9000 * ms, 12000 * ms, freeze}, 0},
	}
)

const (
	faultEvery       = 600 * ms
	guardShare       = 16 // one fault in this many is a guard consumer's
	firstServerFault = 4 * time.Second
	serverFaultEvery = 50 * time.Second
)

// nemesis injects faults. Its choices follow the seed; their timing does not.
type nemesis struct {
	fleet *fleet
	js    jetstream.JetStream
	diary io.Writer
	tasks sync.WaitGroup

	mu     sync.Mutex
	counts map[string]int
	total  int
}

// run injects faults until ctx ends, and returns once all are undone.
func (n *nemesis) run(ctx context.Context, seed uint64) {
	defer n.tasks.Wait()
	n.tasks.Go(func() { n.troubleServers(ctx, rand.New(rand.NewPCG(seed, 1))) })
	dice := rand.New(rand.NewPCG(seed, 2))
	for journal.Pause(ctx, time.Duration(dice.Int64N(int64(2*faultEvery)))) == nil {
		group, faults := n.fleet.workers, workerFaults
		if dice.IntN(guardShare) == 0 {
			group, faults = n.fleet.guards, guardFaults
		}
		f, first := choose(dice, faults), dice.IntN(len(group))
		d := f.length(dice)
		for _, p := range slices.Concat(group[first:], group[:first]) {
			if p.faulty.TryLock() {
				n.tasks.Go(func() {
					defer p.faulty.Unlock()
					n.inject(ctx, f, p, d)
				})
				break
			}
		}
	}
}

func (n *nemesis) troubleServers(ctx context.Context, dice *rand.Rand) {
	for turn, pause := 0, firstServerFault; journal.Pause(ctx, pause) == nil; {
		node, err := leader(ctx, n.js)
		if pause = time.Second; err == nil {
			f, servers := serverFaults[turn%len(serverFaults)], n.fleet.servers
			n.inject(ctx, f.fault, servers[(node+f.pastLeader)%len(servers)], f.length(dice))
			turn, pause = turn+1, serverFaultEvery
		}
	}
}

func choose(dice *rand.Rand, faults []fault) fault {
	var deck []fault
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	return deck[dice.IntN(len(deck))]
}

func (f fault) length(dice *rand.Rand) time.Duration {
	return f.least + time.Duration(dice.Int64N(int64(f.most-f.least)+1))
}

func (n *nemesis) inject(ctx context.Context, f fault, p *process, d time.Duration) {
	if p.cmd == nil {
		return // it could not be started again, which has ended the round
	}
	n.mu.Lock()
	n.counts[f.name]++
	n.total++
	fmt.Fprintf(n.diary, "%s %s, process %d, for %s\n", time.Now().Format("15:04:05.000"), f.name, p.cmd.Process.Pid, d.Round(ms))
	n.mu.Unlock()
	if err := f.do(ctx, p, d); err != nil {
		n.fleet.died(err)
	}
}

func (n *nemesis) injected() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.total
}
