package reins

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/consumers/alerts"
	"github.com/reins/reins/consumers/guard"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
)

// Journal is an open journal. It is safe for concurrent use.
type Journal struct {
	engine *engine.Engine
	config config

	mu           sync.Mutex
	guard        *guard.Consumer
	closed       bool
	judgeChecked time.Time

	// stopWatching ends the watch for others' guard consumers, if there is one, and waits for it.
	stopWatching func()
}

type config struct {
	store   journal.Options
	guard   guard.Options
	noGuard bool
	prices  Prices
}

// Option configures Open.
type Option func(*config)

// Clock is the time in which budgets and time-outs are measured. The package reinstest has one for tests.
type Clock = journal.Clock

// WithClock replaces the machine's clock.
func WithClock(clock Clock) Option { return func(c *config) { c.store.Clock = clock } }

// Prices turns tokens into money. A Table of the package adapters/prices is one.
type Prices interface {
	// Cost returns an error if the model has no price at that time.
	Cost(model string, tokens Tokens, at time.Time) (Money, error)
}

// WithPrices prices the usage that steps Charge with tokens and no cost. If the
// model has no price, Charge says so, and a run with a limit on money is halted.
func WithPrices(prices Prices) Option { return func(c *config) { c.prices = prices } }

// WithLogger replaces slog's default logger. Reins logs only warnings.
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.store.Logger = logger } }

// WithTimeout sets how long a read or write is retried before ErrUnavailable. The default is 30 s.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.store.Timeout = d } }

// WithNATS passes options, such as credentials and TLS, to the connection to a NATS server.
func WithNATS(options ...nats.Option) Option {
	return func(c *config) { c.store.NATS = append(c.store.NATS, options...) }
}

// ConfinedTo says that the NATS credentials reach only one tenant's subjects.
// Runs belong to that tenant, and another process must run the guard consumer.
func ConfinedTo(tenant string) Option {
	return func(c *config) { c.store.Confined, c.noGuard = tenant, true }
}

// WithMaxStore bounds a journal in a directory, in bytes. The default is three quarters of the free disk.
func WithMaxStore(bytes int64) Option { return func(c *config) { c.store.MaxStore = bytes } }

// WithoutPort keeps a journal in a directory from listening on loopback. No
// other process, the CLI included, can then open it until it is closed.
func WithoutPort() Option { return func(c *config) { c.store.NoListen = true } }

// WithoutGuardConsumer leaves the guard consumer to other processes, such as reins serve.
func WithoutGuardConsumer() Option { return func(c *config) { c.noGuard = true } }

// Open opens the journal at target: a directory, NATS URLs with commas between
// them, or "context:NAME" for a context of the nats CLI.
//
// For a directory it starts nats-server in this process, with fsync on, and the
// guard consumer. If another process has the directory, Open connects to that
// one, and takes over when it goes.
func Open(ctx context.Context, target string, options ...Option) (*Journal, error) {
	j := &Journal{}
	for _, option := range options {
		option(&j.config)
	}
	if j.config.noGuard && j.config.guard.Judge != nil {
		return nil, errors.New("the judge is run by the guard consumer, and these options leave that to another process")
	}
	store, err := journal.Open(ctx, target, j.config.store)
	if err != nil {
		return nil, err
	}
	if j.engine, err = engine.New(store); err == nil && (store.Embedded() || j.config.guard.Judge != nil) {
		err = j.startGuard()
	}
	if err != nil {
		store.Close()
		return nil, err
	}
	j.watchGuards()
	j.engine.Prices = j.config.prices
	return j, nil
}

// watchGuards has a process without a guard consumer say so when no other has one either.
func (j *Journal) watchGuards() {
	ctx, stop := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	if store := j.engine.Store; j.guard == nil && store.Confined == "" {
		watcher.Go(func() { alerts.WatchGuards(ctx, store) })
	}
	j.stopWatching = func() {
		stop()
		watcher.Wait()
	}
}

func (j *Journal) startGuard() (err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return ErrClosed
	}
	if j.guard == nil && !j.config.noGuard {
		j.guard, err = guard.Start(j.engine.Store, j.config.guard)
	}
	return err
}

// Close interrupts the runs in progress, which can be resumed, and disconnects.
func (j *Journal) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return
	}
	j.closed = true
	j.stopWatching()
	j.engine.Close()
	if j.guard != nil {
		j.guard.Stop()
	}
	j.engine.Store.Close()
}
