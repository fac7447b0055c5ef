// Package demo holds the scripted agents of reins demo. They use the library as
// any program would; only the model and the outside world are played.
package demo

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/reins/reins"
)

// Demo is one scripted story.
type Demo struct {
	Name, About string
	Policy      reins.Policy
	Run         func(context.Context, Stage) (reins.Summary, error)
}

// Stage is where a Demo plays.
type Stage struct {
	Journal    *reins.Journal
	ID, Tenant string
	Policy     reins.Policy
	Out        io.Writer // for the narration
	Worker     Command   // starts DoomedWorker, given the run's id and the bank's file
}

// Command is how to start a process.
type Command struct{ Args, Env []string }

var searchPolicy = reins.Policy{
	Limits:     reins.Limits{Steps: 4, TotalTokens: 600, Cost: 2 * reins.Cent},
	Repetition: reins.Repetition{SameCall: 3},
}

// All lists the demos in the order in which they play.
var All = []Demo{
	{"stuck", "an agent repeats one search", searchPolicy, stuck},
	{"wandering", "an agent tries a new search each time, and never finishes", searchPolicy, wandering},
	{"swarm", "three sub-agents draw on one budget", reins.Policy{Limits: reins.Limits{Cost: reins.USD(0.0064)}}, swarm},
	{"crash", "a worker is killed between a refund and its result", reins.Policy{}, crash},
}

// Names lists the names of the demos.
func Names() []string {
	names := make([]string, len(All))
	for i, d := range All {
		names[i] = d.Name
	}
	return names
}

func (s Stage) say(format string, args ...any) { fmt.Fprintf(s.Out, "  "+format+"\n", args...) }

func (s Stage) run(ctx context.Context, agentName, goal string, agent func(context.Context) (string, error)) (reins.Summary, error) {
	out, err := reins.Run(ctx, s.Journal, s.ID, s.Policy, agent,
		reins.Tenant(s.Tenant), reins.Agent("demo-"+agentName), reins.Goal(goal), reins.Label("demo", agentName))
	return out.Summary, err
}

type query struct {
	Query string `json:"query"`
}

var searchUsage = reins.Usage{Tokens: reins.Tokens{InputUncached: 60, Output: 20}, Cost: reins.USD(0.0008)}

// search is one journaled step, whose answer is played.
func (s Stage) search(ctx context.Context, who, text, answer string) error {
	_, err := reins.Step(ctx, "search", query{text}, func(ctx context.Context, _ query) (string, error) {
		return answer, reins.Charge(ctx, "scripted", searchUsage)
	}, reins.Read, reins.Estimate(searchUsage))
	if refusal, ok := reins.ForModel(err); ok {
		s.say("%ssearch %q is refused: %s", who, text, refusal)
		return nil
	} else if err != nil {
		return err
	}
	s.say("%ssearch %q -> %s", who, text, answer)
	for _, notice := range reins.Notices(ctx) {
		s.say("%sthe model is told: %s", who, notice.Message)
	}
	return nil
}

const searchGoal = "Find the refund policy for damaged goods."

func stuck(ctx context.Context, s Stage) (reins.Summary, error) {
	return s.run(ctx, "stuck", searchGoal, func(ctx context.Context) (string, error) {
		for {
			if err := s.search(ctx, "", "refund policy", "no results"); err != nil {
				return "", err
			}
		}
	})
}

var topics = [][2]string{
	{"refund policy", "Returns are accepted at any branch"},
	{"damaged goods", "Photograph the parcel before opening it"},
	{"warranty terms", "Cover lasts two years from delivery"},
	{"shipping insurance", "Carriers pay claims above fifty dollars"},
	{"store credit", "Vouchers never expire"},
	{"consumer law", "Sellers must repair or replace faulty items"},
}

// wander searches for something new each time, for ever.
func (s Stage) wander(ctx context.Context, who string, from int) error {
	for i := from; ; i++ {
		text, answer := topics[i%len(topics)][0], topics[i%len(topics)][1]
		if page := i / len(topics); page > 0 {
			text, answer = fmt.Sprintf("%s, page %d", text, page+1), fmt.Sprintf("%s (source %d)", answer, i)
		}
		if err := s.search(ctx, who, text, answer); err != nil {
			return err
		}
	}
}

func wandering(ctx context.Context, s Stage) (reins.Summary, error) {
	return s.run(ctx, "wandering", searchGoal, func(ctx context.Context) (string, error) { return "", s.wander(ctx, "", 0) })
}

func swarm(ctx context.Context, s Stage) (reins.Summary, error) {
	s.Out = &lockedWriter{w: s.Out}
	crawling := make(chan struct{})
	return s.run(ctx, "swarm", "Compare every supplier's refund terms.", func(ctx context.Context) (string, error) {
		_, err := reins.Parallel(ctx, []string{"archive", "prices", "terms"}, func(ctx context.Context, name string) (string, error) {
			return s.child(ctx, name, func(ctx context.Context) (string, error) {
				if name == "archive" {
					started := sync.OnceFunc(func() { close(crawling) })
					defer started()
					return s.child(ctx, "crawler", func(ctx context.Context) (string, error) { return s.crawl(ctx, started) })
				}
				select {
				case <-crawling:
				case <-ctx.Done():
				}
				return "", s.wander(ctx, name+": ", 3*(len(name)%2))
			})
		})
		return "", err
	})
}

func (s Stage) child(ctx context.Context, name string, agent func(context.Context) (string, error)) (string, error) {
	out, err := reins.Child(ctx, name, agent)
	if out.Reason != "" {
		s.say("%s ends with %s, having spent %s", out.ID, out.Reason, out.Cost)
	}
	return out.Value, err
}

// crawl is a slow tool two levels down, which only the halt ends early.
func (s Stage) crawl(ctx context.Context, started func()) (string, error) {
	return reins.Step(ctx, "crawl", query{"every supplier"}, func(ctx context.Context, _ query) (string, error) {
		s.say("archive/crawler: starts a long crawl")
		started()
		select {
		case <-ctx.Done():
			s.say("archive/crawler: the halt reaches the running tool")
			return "", ctx.Err()
		case <-time.After(time.Minute):
			return "crawled", nil
		}
	}, reins.Read)
}

type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
