package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// certificate is a key pair whose files may be renewed while the server runs.
type certificate struct {
	certFile, keyFile string
	logger            *slog.Logger

	mu   sync.Mutex
	pair *tls.Certificate
	read time.Time
}

const rereadCertificate = time.Minute

func loadCertificate(certFile, keyFile string, logger *slog.Logger) (*certificate, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("load the server's certificate and key: %w", err)
	}
	return &certificate{certFile: certFile, keyFile: keyFile, logger: logger, pair: &pair, read: time.Now()}, nil
}

func (c *certificate) current() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > rereadCertificate {
		c.read = time.Now()
		if pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile); err == nil {
			c.pair = &pair
		} else {
			c.logger.Warn("The certificate could not be read again, so the earlier one stays in use.", "error", err)
		}
	}
	return c.pair
}
