package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Conditions that callers can test for with errors.Is.
var (
	ErrNoJournal   = errors.New("there is no journal there")
	ErrClosed      = errors.New("the journal is closed")
	ErrFull        = errors.New("the journal's store is full")
	ErrLostTail    = errors.New("the journal's store has lost data")
	ErrUnavailable = errors.New("the journal does not answer")
)

// Options configure Open. The zero Options are the safe defaults.
type Options struct {
	Clock  Clock
	Logger *slog.Logger
	// Timeout bounds the retries of one read or write. It defaults to 30 s,
	// which outlasts a cluster's election.
	Timeout time.Duration
	// MustExist makes Open return ErrNoJournal where it would create one.
	MustExist bool

	// For a directory.
	NoListen bool  // open no port, so that no other process can connect
	MaxStore int64 // bytes; by default three quarters of the free disk

	// For a NATS server.
	NATS     []nats.Option
	Replicas int    // of a new journal; by default 3 on a cluster and 1 otherwise
	Confined string // the tenant to whose subjects the credentials are confined
	System   string // a URL or context of the system account, to check that the servers fsync

	// Intercept stands between each append and the server, for fault tests.
	Intercept func(subject string, send func() (uint64, error)) (uint64, error)
}

// Store is a connection to a journal. It is safe for concurrent use.
type Store struct {
	Options
	Conn *nats.Conn
	JS   jetstream.JetStream

	embedded *embedded
	appender appender
	live     liveLogs
	recent   recent
	horizon  horizon
	ledgers  sync.Map // Ledger by tenant token
	fleet    fleetView
	readers  chan struct{} // bounds the consumers that reads hold open
	lastRead atomic.Pointer[time.Time]
	link     atomic.Pointer[link]
	denied   atomic.Pointer[denial]

	ctx   context.Context // ends at Close
	stop  context.CancelCauseFunc
	tasks sync.WaitGroup
}

const (
	defaultTimeout = 30 * time.Second
	maxReaders     = 32
)

// hostAndPort matches a server's address that lacks its scheme. Taken for a
// directory, it would be a private journal, outside the fleet's ceilings.
var hostAndPort = regexp.MustCompile(`^[^/\\]+:\d+$`)

// IsServer reports whether a target names a NATS server rather than a directory.
func IsServer(target string) bool {
	return strings.Contains(target, "://") || strings.HasPrefix(target, contextPrefix)
}

// Redact returns a target without the credentials that its URLs may hold.
func Redact(target string) string {
	if !strings.Contains(target, "://") {
		return target
	}
	urls := strings.Split(target, ",")
	for i, text := range urls {
		urls[i] = "(a URL that does not parse)"
		if u, err := url.Parse(strings.TrimSpace(text)); err == nil {
			urls[i] = u.Scheme + "://" + u.Host
		}
	}
	return strings.Join(urls, ",")
}

// Open connects to the journal at target: a directory, one or more NATS URLs
// with commas between them, or "context:NAME" for a context of the nats CLI.
func Open(ctx context.Context, target string, o Options) (*Store, error) {
	if target == "" {
		return nil, errors.New("open journal: give a directory or a NATS URL")
	}
	o.Timeout, o.Logger = cmp.Or(o.Timeout, defaultTimeout), cmp.Or(o.Logger, slog.Default())
	if o.Clock == nil {
		o.Clock = SystemClock{}
	}
	s := &Store{Options: o, readers: make(chan struct{}, maxReaders)}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.appender.store = s
	s.newLink()
	s.live.init(s)
	err := s.connect(ctx, target)
	if err == nil {
		err = s.followFleet(ctx)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("open journal %s: %w", Redact(target), err)
	}
	s.tasks.Go(s.live.dispatch)
	s.tasks.Go(s.live.poll)
	return s, nil
}

func (s *Store) connect(ctx context.Context, target string) (err error) {
	common := []nats.Option{
		nats.Name("reins"), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.PingInterval(5 * time.Second),
		nats.ReconnectBufSize(-1), // a write must not lie in wait and land long after it timed out
		nats.DisconnectErrHandler(func(*nats.Conn, error) { s.newLink() }),
		nats.ReconnectHandler(func(*nats.Conn) { s.live.checkAll() }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if s.noteDenial(err); !errors.Is(err, nats.ErrSlowConsumer) { // a dropped hint is made up for by a read
				s.Logger.Warn("NATS reported an error", "error", err)
			}
		}),
	}
	switch {
	case IsServer(target):
		s.Conn, err = connectServer(target, s.Options, common)
	case hostAndPort.MatchString(target):
		err = errors.New("it looks like an address: start it with nats:// for a server, or with ./ for a directory")
	case target == "~" || strings.HasPrefix(target, "~/"):
		err = errors.New("no shell has expanded the ~: write the directory's path in full")
	default:
		s.Conn, s.embedded, err = connectEmbedded(target, s.Options, common)
	}
	if err != nil {
		return err
	}
	if s.JS, err = jetstream.New(s.Conn); err != nil {
		return err
	}
	if s.Replicas == 0 {
		if s.Replicas = 1; s.Conn.ConnectedClusterName() != "" {
			s.Replicas = 3
		}
	}
	if s.Confined != "" {
		return nil // such credentials may not look at the stream
	}
	return s.prepareStream(ctx)
}

// Context returns a context that ends when the Store is closed.
func (s *Store) Context() context.Context { return s.ctx }

// Embedded reports whether the journal is a directory.
func (s *Store) Embedded() bool { return s.embedded != nil }

// Now returns the clock's time as commits record it.
func (s *Store) Now() time.Time { return s.Clock.Now().UTC().Truncate(time.Microsecond) }

// Close disconnects, and stops the embedded server if this process runs it.
func (s *Store) Close() {
	s.stop(ErrClosed)
	if s.Conn != nil {
		s.Conn.Close()
	}
	s.tasks.Wait()
	if s.embedded != nil {
		s.embedded.close()
	}
}

const (
	requestTimeout = 2 * time.Second
	retryPause     = 25 * time.Millisecond
)

// Retry calls a request to NATS until it succeeds, fails for good, or the
// store's time-out has passed. The request must be safe to repeat.
func (s *Store) Retry(ctx context.Context, request func(context.Context) error) error {
	began := time.Now()
	for tries := 1; ; tries++ {
		// A request may be lost, so it is soon tried again. Or it may be slow, so its time grows.
		once, cancel := s.try(ctx, max(requestTimeout, time.Since(began)/2))
		err := cutOff(ctx, request(once))
		cancel()
		if err == nil || !passing(err) {
			return err
		}
		if err := s.backOff(ctx, began, tries, err); err != nil {
			return err
		}
	}
}

// backOff pauses before another try, or returns why there should be none.
func (s *Store) backOff(ctx context.Context, began time.Time, tries int, cause error) error {
	if s.ctx.Err() != nil {
		return ErrClosed
	}
	if err := s.deniedSince(began); err != nil {
		return err
	}
	if s.embedded != nil && ctx.Err() == nil {
		if err := s.embedded.diagnose(); err != nil {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
	}
	if time.Since(began) > s.Timeout {
		return fmt.Errorf("%w after %s: %s", ErrUnavailable, s.Timeout, cause.Error())
	}
	return Pause(ctx, retryPause*time.Duration(min(tries, 8)))
}

// passing reports whether an error may be gone on another try: the server is
// away, or its cluster has no leader.
func passing(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode == codeClusterUnavailable || api.ErrorCode == codeNoPeers ||
			api.ErrorCode == codeStreamOffline || api.ErrorCode == codeConsumerCreate || api.Code == 429
	}
	for _, passes := range []error{
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrDisconnected,
		nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting, nats.ErrConnectionClosed,
	} {
		if errors.Is(err, passes) {
			return true
		}
	}
	_, isNetwork := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return isNetwork || errors.Is(err, io.ErrClosedPipe)
}

// JetStream's error codes, from nats-server's errors.json.
const (
	codeAccountResources   jetstream.ErrorCode = 10002
	codeNoPeers            jetstream.ErrorCode = 10005
	codeClusterUnavailable jetstream.ErrorCode = 10008
	codeConsumerCreate     jetstream.ErrorCode = 10012
	codeNoResources        jetstream.ErrorCode = 10023
	codeWrongSequence      jetstream.ErrorCode = 10071
	codeStoreFailed        jetstream.ErrorCode = 10077
	codeStreamOffline      jetstream.ErrorCode = 10118
	codeWriteInFlight      jetstream.ErrorCode = 10164
)
