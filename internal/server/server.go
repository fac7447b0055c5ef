// Package server is the HTTP listener of reins serve. It holds the rules that
// every handler gets: who may call it, from where, with how much and for how long.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/reins/reins/internal/tokens"
)

// DefaultAddress is where reins serve listens unless told otherwise.
const DefaultAddress = "127.0.0.1:7346"

// Options configure Listen.
type Options struct {
	Address string // host:port
	// CertFile and KeyFile turn on TLS, which any address but loopback needs.
	CertFile, KeyFile string
	// URL is where clients reach the server, if that is not Address: a proxy, or a balancer over replicas.
	URL    string
	Tokens *tokens.Keeper
	Logger *slog.Logger
}

// Server is a bound listener. Mount handlers with Public, Agent and Operator, then call Serve.
type Server struct {
	options     Options
	listener    net.Listener
	certificate *certificate // nil without TLS
	url         *url.URL
	mux         *http.ServeMux
	stopping    chan struct{}
}

// ErrNeedsTLS means that Listen was asked for plain HTTP beyond this machine.
var ErrNeedsTLS = errors.New("tokens would cross the network in the clear")

// OptionError means that Listen was given an address or a URL that it cannot use.
type OptionError struct{ error }

func (e OptionError) Unwrap() error { return e.error }

// Listen binds the address.
func Listen(o Options) (*Server, error) {
	s := &Server{options: o, mux: http.NewServeMux(), stopping: make(chan struct{})}
	address, err := net.ResolveTCPAddr("tcp", o.Address)
	if err != nil {
		return nil, OptionError{fmt.Errorf("the address to listen on must be HOST:PORT, such as %s: %w", DefaultAddress, err)}
	}
	if o.CertFile != "" || o.KeyFile != "" {
		if s.certificate, err = loadCertificate(o.CertFile, o.KeyFile, o.Logger); err != nil {
			return nil, err
		}
	} else if !address.IP.IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address, so without TLS %w", o.Address, ErrNeedsTLS)
	}
	if o.URL != "" {
		if s.url, err = parseURL(o.URL); err != nil {
			return nil, OptionError{err}
		}
	}
	if s.listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, err
	}
	if s.url == nil {
		s.url = s.ownURL()
	}
	return s, nil
}

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") || u.User != nil || len(u.Path) > 1 || u.RawQuery != "" {
		return nil, errors.New("the server's URL must be a scheme and a host with no path, such as https://reins.example.com")
	}
	if u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return nil, fmt.Errorf("the server's URL must begin with https, or %w", ErrNeedsTLS)
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

func (s *Server) address() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

func (s *Server) ownURL() *url.URL {
	u := &url.URL{Scheme: "http", Host: s.address().String()}
	if s.address().IP.IsUnspecified() {
		u.Host = net.JoinHostPort("localhost", strconv.Itoa(s.address().Port))
	}
	if s.certificate != nil {
		u.Scheme = "https"
	}
	return u
}

// URL returns where clients reach the server, with no slash at the end.
func (s *Server) URL() string { return s.url.String() }

// Local reports whether only this machine is meant to reach the server.
func (s *Server) Local() bool { return s.address().IP.IsLoopback() && s.options.URL == "" }

// Stopping is closed when shutdown begins. A handler that only waits for news should return then.
func (s *Server) Stopping() <-chan struct{} { return s.stopping }

// Close frees the address of a Server that will not serve.
func (s *Server) Close() { _ = s.listener.Close() } // it fails only if Serve has closed it

const (
	headerTimeout = 10 * time.Second
	readTimeout   = 2 * time.Minute // for a whole request
	idleTimeout   = 2 * time.Minute
	maxHeader     = 64 << 10
	// shutdownGrace is under the 30 s after which Kubernetes kills a process.
	shutdownGrace = 20 * time.Second
)

// Serve answers requests until ctx ends, and then gives those in flight time to finish.
func (s *Server) Serve(ctx context.Context) error {
	web := &http.Server{
		Handler: s.screen(http.HandlerFunc(s.route)), ErrorLog: slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
	}
	failed := make(chan error, 1)
	go func() {
		if s.certificate == nil {
			failed <- web.Serve(s.listener)
			return
		}
		web.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.current(), nil }}
		failed <- web.ServeTLS(s.listener, "", "")
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	close(s.stopping)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if web.Shutdown(grace) != nil {
		s.options.Logger.Warn("Requests were still in flight at shutdown, and have been cut off.", "waited", shutdownGrace)
		return web.Close()
	}
	return nil
}
