//go:build linux

package main

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/journal"
)

// proxy stands between one process and the servers, on loopback.
type proxy struct {
	addresses []string
	listeners []net.Listener

	refusing atomic.Bool
	deaf     atomic.Bool  // what the servers send is lost
	stalled  sync.RWMutex // locked while what the process sends is held back
	conns    sync.Map     // the process's ends
}

func newProxy(servers []string) (*proxy, error) {
	p := &proxy{}
	for _, server := range servers {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			p.close()
			return nil, err
		}
		p.listeners, p.addresses = append(p.listeners, l), append(p.addresses, l.Addr().String())
		go func() {
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				go p.forward(conn, server)
			}
		}()
	}
	return p, nil
}

func (p *proxy) forward(client net.Conn, address string) {
	p.conns.Store(client, nil)
	defer p.conns.Delete(client)
	defer client.Close()
	if p.refusing.Load() {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		defer client.Close()
		pump(client, server, func() bool { return !p.deaf.Load() })
	}()
	pump(server, client, func() bool {
		p.stalled.RLock()
		defer p.stalled.RUnlock()
		return true
	})
}

// pump copies until either side fails. It drops what pass does not let through.
func pump(to, from net.Conn, pass func() bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 && pass() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func (p *proxy) cut() {
	for conn := range p.conns.Range {
		_ = conn.(net.Conn).Close() // it may be closed already
	}
}

// outage cuts the connections, and refuses new ones for d.
func (p *proxy) outage(ctx context.Context, d time.Duration) error {
	p.refusing.Store(true)
	defer p.refusing.Store(false)
	p.cut()
	_ = journal.Pause(ctx, d)
	return nil
}

// loseAnswers lets writes through for d and loses their acknowledgements. Then it cuts.
func (p *proxy) loseAnswers(ctx context.Context, d time.Duration) error {
	p.deaf.Store(true)
	defer p.deaf.Store(false)
	_ = journal.Pause(ctx, d)
	p.cut()
	return nil
}

// delay holds writes back for d, so that they land after they have timed out.
func (p *proxy) delay(ctx context.Context, d time.Duration) error {
	p.stalled.Lock()
	defer p.stalled.Unlock()
	_ = journal.Pause(ctx, d)
	return nil
}

func (p *proxy) close() {
	for _, l := range p.listeners {
		_ = l.Close() // nothing depends on it
	}
	p.cut()
}
