package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/schemas"
)

// Pings and offers travel on core NATS. They are hints: they say whom to
// suspect and what to claim, and only a claim in the log decides anything.

// Silence is how long a worker may fail to answer before its runs are taken from it.
const Silence = 5 * time.Second

// GuardHeartbeat carries each guard consumer's id while it lives, and "-" before the id when it leaves.
const GuardHeartbeat = "reins.guards.alive"

// ErrNoWorker means that nothing on the network listens as that worker.
var ErrNoWorker = errors.New("the worker is not connected")

func pingSubject(tenant, worker string) string { return "reins.ping." + tenant + "." + Token(worker) }

func (s *Store) tenantFilter() string {
	if s.Confined != "" {
		return Token(s.Confined)
	}
	return "*"
}

// AnswerPings tells whoever asks which of some runs the worker holds.
func (s *Store) AnswerPings(worker string, holds func(RunKey) bool) (*nats.Subscription, error) {
	return s.Conn.Subscribe(pingSubject(s.tenantFilter(), worker), func(msg *nats.Msg) {
		var runs []RunKey
		if schemas.Unmarshal(msg.Data, &runs) == nil {
			if reply, err := schemas.Marshal(slices.DeleteFunc(runs, holds)); err == nil {
				_ = msg.Respond(reply) // to the asker, a lost answer is silence
			}
		}
	})
}

// MaxPing is the most runs that one Ping may ask about.
const MaxPing = 500

// Ping asks a worker about runs of one tenant, and returns those that it does not hold.
func (s *Store) Ping(ctx context.Context, worker string, runs []RunKey) (dropped []RunKey, err error) {
	request, err := schemas.Marshal(runs)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	reply, err := s.Conn.RequestWithContext(ctx, pingSubject(runs[0].Tenant, worker), request)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, ErrNoWorker
	} else if err != nil {
		return nil, err
	}
	err = schemas.Unmarshal(reply.Data, &dropped)
	return dropped, err
}

func workSubject(tenant, agent, version string) string {
	return "reins.work." + tenant + "." + Token(agent) + "." + Token(version)
}

// Offer tells one worker that declares the agent and version that a run can be claimed.
func (s *Store) Offer(run RunKey, agent, version string) {
	if data, err := schemas.Marshal(run); err == nil {
		_ = s.Conn.Publish(workSubject(run.Tenant, agent, version), data) // the guard consumer offers it again
	}
}

// TakeOffers passes the offers for an agent and version to take, which must not block.
func (s *Store) TakeOffers(agent, version string, take func(RunKey)) (*nats.Subscription, error) {
	return s.Conn.QueueSubscribe(workSubject(s.tenantFilter(), agent, version), "workers", func(msg *nats.Msg) {
		var run RunKey
		if schemas.Unmarshal(msg.Data, &run) == nil {
			take(run)
		}
	})
}
