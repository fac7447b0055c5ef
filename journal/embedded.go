package journal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Files in a journal's directory.
const (
	lockFile    = "lock"    // held by the process that runs the server
	secretFile  = "secret"  // the server's token
	addressFile = "address" // where the server listens
	markFile    = "mark"    // the last sequence number known to have been stored
	storeFolder = "store"
)

// ownerTimeout is how long Open waits for the process that holds the lock to answer.
const ownerTimeout = 10 * time.Second

// slowStart is how long the server may take to start before the user is told why.
const slowStart = 5 * time.Second

// embedded dials a journal's directory. Each time the client connects or
// reconnects, it takes the lock and starts the server if it can, and otherwise
// connects to the process that did. So when the owner goes, another takes over.
type embedded struct {
	dir     string
	options Options
	lock    *flock.Flock
	problem lastError

	mu      sync.Mutex
	server  *server.Server
	fatal   error // why the server could not start
	closed  bool
	stop    chan struct{}
	marking sync.WaitGroup
}

func (e *embedded) path(name string) string { return filepath.Join(e.dir, name) }

func connectEmbedded(dir string, o Options, common []nats.Option) (*nats.Conn, *embedded, error) {
	e := &embedded{dir: dir, options: o, lock: flock.New(filepath.Join(dir, lockFile)), stop: make(chan struct{})}
	if _, err := os.Stat(e.path(lockFile)); o.MustExist && errors.Is(err, fs.ErrNotExist) {
		return nil, nil, ErrNoJournal
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	common = append(common, nats.InProcessServer(e), nats.ReconnectWait(20*time.Millisecond), nats.ReconnectJitter(10*time.Millisecond, 0),
		nats.TokenHandler(func() string {
			secret, _ := os.ReadFile(e.path(secretFile)) // a wrong token is reported by the server
			return string(secret)
		}))
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		nc, err := nats.Connect("", common...)
		if err == nil {
			return nc, e, nil
		}
		if fatal := e.failure(); fatal != nil || time.Since(began) > min(ownerTimeout, o.Timeout) {
			e.close()
			if fatal != nil {
				return nil, nil, fatal
			}
			if !e.listening() {
				return nil, nil, errors.New("another process holds the lock but does not listen: it was opened without a port, or is still checking the store after a crash")
			}
			return nil, nil, fmt.Errorf("another process holds the lock but does not answer; it may be frozen: %w", err)
		}
	}
}

func (e *embedded) listening() bool {
	_, err := os.Stat(e.path(addressFile))
	return err == nil
}

// InProcessConn implements nats.InProcessConnProvider.
func (e *embedded) InProcessConn() (net.Conn, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrClosed
	}
	if e.server == nil {
		var owner bool
		if owner, e.fatal = e.lock.TryLock(); owner {
			if e.fatal = e.start(); e.fatal != nil {
				_ = e.lock.Unlock()
			}
		}
		if e.fatal != nil {
			return nil, e.fatal
		}
	}
	if e.server != nil {
		return e.server.InProcessConn()
	}
	address, err := os.ReadFile(e.path(addressFile))
	if err != nil {
		return nil, err
	}
	return net.DialTimeout("tcp", strings.TrimPrefix(string(address), "nats://"), time.Second)
}

func (e *embedded) start() error {
	secret := rand.Text()
	if kept, err := os.ReadFile(e.path(secretFile)); err == nil && len(kept) >= len(secret) {
		secret = string(kept)
	}
	if err := errors.Join(os.RemoveAll(e.path(addressFile)), e.write(secretFile, secret), os.MkdirAll(e.path(storeFolder), 0o700)); err != nil {
		return err
	}
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, DontListen: e.options.NoListen, Authorization: secret,
		JetStream: true, StoreDir: e.path(storeFolder), SyncAlways: true, JetStreamMaxStore: e.options.MaxStore,
		NoSigs: true, DisableJetStreamBanner: true,
	})
	if err != nil {
		return err
	}
	s.SetLogger(&e.problem, false, false)
	slow := time.AfterFunc(slowStart, func() {
		e.options.Logger.Warn("The journal is slow to open. After a crash the server reads the whole store, which takes some seconds a gigabyte.")
	})
	s.Start()
	slow.Stop()
	if !s.JetStreamEnabled() || !s.ReadyForConnections(ownerTimeout) {
		err = fmt.Errorf("the embedded server did not start: %s", e.problem.String())
	} else if err = e.checkMark(s, secret); err == nil && !e.options.NoListen {
		err = e.write(addressFile, s.ClientURL())
	}
	if err != nil {
		s.Shutdown()
		s.WaitForShutdown()
		return err
	}
	e.server = s
	opened := streamState(s).LastSeq
	e.marking.Go(func() { e.keepMark(s, opened) })
	return nil
}

// write replaces a file at once, so that no reader sees half of it.
func (e *embedded) write(name, text string) error {
	if err := os.WriteFile(e.path(name+".new"), []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(e.path(name+".new"), e.path(name))
}

func (e *embedded) failure() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.fatal
}

// diagnose returns why this process's server cannot store anything, or nil.
// After a failed write, as on a full disk, JetStream does not answer at all.
func (e *embedded) diagnose() error {
	e.mu.Lock()
	s, fatal := e.server, e.fatal
	e.mu.Unlock()
	if s == nil {
		return fatal
	}
	switch problem := s.Healthz(&server.HealthzOptions{}).Error; { // the server gives only text
	case problem == "":
		return nil
	case strings.Contains(problem, syscall.ENOSPC.Error()):
		return fmt.Errorf("%w: make room on its disk, and then open it again: %s", ErrFull, problem)
	default:
		return fmt.Errorf("the store has failed, and needs a restart once the cause is gone: %s (%s)", problem, e.problem.String())
	}
}

func (e *embedded) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	close(e.stop)
	e.marking.Wait()
	if e.server != nil {
		_ = os.Remove(e.path(addressFile)) // the next owner removes it too
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
	_ = e.lock.Close() // the system frees it at exit in any case
}

// lastError is a server.Logger that keeps the latest error. It also keeps a
// fatal one from ending the process.
type lastError struct{ text atomic.Pointer[string] }

func (l *lastError) String() string {
	if text := l.text.Load(); text != nil {
		return *text
	}
	return "no error was logged"
}

func (l *lastError) Errorf(format string, v ...any) { l.text.Store(new(fmt.Sprintf(format, v...))) }
func (l *lastError) Fatalf(format string, v ...any) { l.Errorf(format, v...) }
func (*lastError) Noticef(string, ...any)           {}
func (*lastError) Warnf(string, ...any)             {}
func (*lastError) Debugf(string, ...any)            {}
func (*lastError) Tracef(string, ...any)            {}
