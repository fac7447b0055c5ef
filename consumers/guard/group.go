package guard

import (
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"

	"github.com/reins/reins/journal"
)

// The first letter of a member's id says whether it has observers.
const plainMember, observingMember = "g", "o"

const (
	beatEvery = 500 * time.Millisecond
	// memberTimeout is how long after its last heartbeat a consumer's share passes to the others.
	memberTimeout = 2500 * time.Millisecond
)

// group divides the partitions among the live consumers. Members may disagree
// for a moment; two on one partition only do the same work twice.
type group struct {
	conn         *nats.Conn
	id           string
	subscription *nats.Subscription
	stop, done   chan struct{}

	mu    sync.Mutex
	heard map[string]time.Time
}

func join(conn *nats.Conn, kind string) (g *group, err error) {
	g = &group{conn: conn, id: kind + journal.Nonce(), heard: map[string]time.Time{}, stop: make(chan struct{}), done: make(chan struct{})}
	if g.subscription, err = conn.Subscribe(journal.GuardHeartbeat, g.hear); err != nil {
		return nil, err
	}
	go func() {
		defer close(g.done)
		for {
			g.announce(g.id)
			select {
			case <-time.After(beatEvery):
			case <-g.stop:
				return
			}
		}
	}()
	return g, nil
}

func (g *group) announce(text string) {
	_ = g.conn.Publish(journal.GuardHeartbeat, []byte(text)) // silence is an answer too
}

func (g *group) hear(msg *nats.Msg) {
	id, left := strings.CutPrefix(string(msg.Data), "-")
	g.mu.Lock()
	defer g.mu.Unlock()
	_, known := g.heard[id]
	if g.heard[id] = time.Now(); left {
		delete(g.heard, id)
	} else if !known && id != g.id {
		g.announce(g.id) // so that the newcomer need not wait for the next beat
	}
}

func (g *group) leave() {
	close(g.stop)
	<-g.done
	_ = g.subscription.Unsubscribe() // fails only once the connection is closed
	g.announce("-" + g.id)
}

// share returns the partitions that this member guards.
func (g *group) share() []int { return g.won("") }

// observed returns the partitions that this member's observers see. They include its share.
func (g *group) observed() []int {
	if !strings.HasPrefix(g.id, observingMember) {
		return nil
	}
	return g.won(observingMember)
}

// won returns the partitions for which this member's hash is the highest among the ids with a prefix.
func (g *group) won(prefix string) (mine []int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.heard, func(_ string, at time.Time) bool { return time.Since(at) > memberTimeout })
	for p := range journal.Partitions {
		rank := func(id string) uint64 { return xxhash.Sum64String(id + "." + strconv.Itoa(p)) }
		highest := true
		for id := range g.heard {
			highest = highest && (rank(id) <= rank(g.id) || !strings.HasPrefix(id, prefix))
		}
		if highest {
			mine = append(mine, p)
		}
	}
	return mine
}
