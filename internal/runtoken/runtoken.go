// Package runtoken makes and checks the URLs that agents are given. Such a URL
// names one run, and lets its holder act as that run and its descendants.
package runtoken

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/journal"
)

// Pattern is the start of a run's routes, for http.ServeMux.
const Pattern = "/r/{run}/{token}"

const (
	// stream holds the signing key. It is no part of any log, so no export has it.
	stream  = "REINS_RUN_KEY"
	subject = "reins_run_key"
	keySize = 32
)

// Signer holds the key under which tokens are made.
type Signer struct{ key []byte }

// NewSigner returns a Signer whose tokens are good in this process alone.
func NewSigner() *Signer {
	key := make([]byte, keySize)
	_, _ = rand.Read(key) // never fails
	return &Signer{key}
}

// Shared returns the Signer of every replica on a journal. The first to ask makes its key.
func Shared(ctx context.Context, store *journal.Store) (*Signer, error) {
	_, err := store.EnsureStream(ctx, jetstream.StreamConfig{
		Name: stream, Description: "The key that signs the tokens of Reins runs.",
		Subjects: []string{subject}, Storage: jetstream.FileStorage, Replicas: store.Replicas,
	})
	s := &Signer{}
	read := func() error {
		return store.Read(ctx, stream, subject, 0, func(m journal.Message) bool {
			s.key = m.Data
			return false // of replicas that start at once, the first to write wins
		})
	}
	if err == nil {
		err = read()
	}
	if err == nil && s.key == nil {
		err = errors.Join(store.Retry(ctx, func(ctx context.Context) error {
			_, err := store.JS.Publish(ctx, subject, NewSigner().key)
			return err
		}), read())
	}
	if err == nil && len(s.key) != keySize {
		err = errors.New("it is damaged")
	}
	if err != nil {
		return nil, fmt.Errorf("read the key of run tokens: %w", err)
	}
	return s, nil
}

var encoding = base64.RawURLEncoding

func (s *Signer) sign(run string) string {
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte(run))
	return encoding.EncodeToString(mac.Sum(nil)[:24])
}

// Path returns the part of a URL that names a run and holds its token.
func (s *Signer) Path(key journal.RunKey) string {
	run := key.Tenant + "." + key.Tree
	if key.Path != "" {
		run += "." + encoding.EncodeToString([]byte(key.Path))
	}
	return "/r/" + run + "/" + s.sign(run)
}

// ErrInvalid means that a URL's token is not that of its run.
var ErrInvalid = errors.New("the token in the URL is not that of its run")

// Check returns the run of a request that was routed by Pattern.
func (s *Signer) Check(r *http.Request) (key journal.RunKey, err error) {
	run := r.PathValue("run")
	if !hmac.Equal([]byte(r.PathValue("token")), []byte(s.sign(run))) {
		return key, ErrInvalid
	}
	parts := append(strings.Split(run, "."), "")
	path, err := encoding.DecodeString(parts[2])
	return journal.RunKey{TreeKey: journal.TreeKey{Tenant: parts[0], Tree: parts[1]}, Path: string(path)}, err
}
