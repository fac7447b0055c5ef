// Package tokens keeps the named tokens with which operators sign in. Only
// their SHA-256 is stored, in the journal's NATS, so every replica accepts them.
package tokens

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// Stream is the name of the stream that holds the latest record of each name.
const Stream = "REINS_TOKENS"

const (
	subjectPrefix = "reins_tokens."
	secretPrefix  = "reins_op_"
)

// ErrUnknown means that a secret is not an operator's token, or no longer.
var ErrUnknown = errors.New("this is not an operator's token, or it has been revoked")

// Token describes a token, without its secret.
type Token struct {
	// Name is journaled as who decided.
	Name string `json:"name"`
	// ReadOnly lets the holder look, but not act or reveal secrets.
	ReadOnly bool      `json:"read_only"`
	Created  time.Time `json:"created"`
}

type record struct {
	Token Token  `json:"token"`
	Hash  string `json:"sha256"` // empty once revoked

	seq uint64
}

// Keeper reads and changes a journal's tokens. It is safe for concurrent use.
type Keeper struct {
	store *journal.Store

	mu      sync.Mutex
	through uint64
	records map[string]record // by subject; replaced, never changed
	local   map[string]Token  // by hash
}

// Open returns the Keeper of a journal's tokens.
func Open(ctx context.Context, store *journal.Store) (*Keeper, error) {
	_, err := store.EnsureStream(ctx, jetstream.StreamConfig{
		Name: Stream, Description: "Hashes of the tokens of Reins operators.",
		Subjects: []string{subjectPrefix + ">"}, Storage: jetstream.FileStorage, Replicas: store.Replicas, MaxMsgsPerSubject: 1,
	})
	if err != nil {
		return nil, fmt.Errorf("open the operators' tokens: %w", err)
	}
	return &Keeper{store: store, local: map[string]Token{}}, nil
}

// A secret has 130 random bits, so a plain hash is enough to keep it.
func newSecret() string { return secretPrefix + rand.Text() }

func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// subjectOf ignores letter case, so that the journal cannot name both an Ana and an ana.
func subjectOf(name string) string { return subjectPrefix + journal.Token(strings.ToLower(name)) }

// current asks the stream's leader each time, so a revoked token fails its very next request.
func (k *Keeper) current(ctx context.Context) (map[string]record, error) {
	last, err := k.store.LastSeq(ctx, Stream, subjectPrefix+">")
	if err != nil {
		return nil, fmt.Errorf("read the operators' tokens: %w", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if last == k.through {
		return k.records, nil
	}
	records := map[string]record{}
	err = k.store.Read(ctx, Stream, subjectPrefix+">", 0, func(m journal.Message) bool {
		var r record
		if schemas.Unmarshal(m.Data, &r) != nil {
			r = record{} // a damaged record admits nobody
		}
		r.seq = m.Seq
		records[m.Subject] = r
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("read the operators' tokens: %w", err)
	}
	k.records, k.through = records, last
	return records, nil
}

func (k *Keeper) put(ctx context.Context, r record, after uint64) error {
	data, err := schemas.Marshal(r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, k.store.Timeout)
	defer cancel()
	if _, err = k.store.Publish(ctx, journal.Guarded(subjectOf(r.Token.Name), data, after)); errors.Is(err, journal.ErrConflict) {
		return fmt.Errorf("someone else has just changed the token %q", r.Token.Name)
	}
	return err
}

// Add makes a token and returns its secret, which cannot be had again.
func (k *Keeper) Add(ctx context.Context, name string, readOnly bool) (secret string, err error) {
	if err := engine.CheckText("the name", name, engine.MaxName, true); err != nil {
		return "", err
	}
	if name != strings.TrimSpace(display.Escape(name)) {
		return "", fmt.Errorf("the name %q has hidden characters, or space around it", name)
	}
	records, err := k.current(ctx)
	if err != nil {
		return "", err
	}
	before := records[subjectOf(name)]
	if before.Hash != "" {
		return "", fmt.Errorf("there is already a token named %q: revoke it first, or choose another name", before.Token.Name)
	}
	secret = newSecret()
	if err := k.put(ctx, record{Token: Token{name, readOnly, k.store.Now()}, Hash: hash(secret)}, before.seq); err != nil {
		return "", err
	}
	return secret, nil
}

// AddLocal makes a token that is not stored, and that only this Keeper accepts.
func (k *Keeper) AddLocal(name string) (secret string) {
	secret = newSecret()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.local[hash(secret)] = Token{Name: name, Created: k.store.Now()}
	return secret
}

// Revoke ends a token. When it returns, no replica accepts it.
func (k *Keeper) Revoke(ctx context.Context, name string) error {
	records, err := k.current(ctx)
	if err != nil {
		return err
	}
	r := records[subjectOf(name)]
	if r.Hash == "" {
		return fmt.Errorf("there is no token named %q", name)
	}
	return k.put(ctx, record{Token: r.Token}, r.seq)
}

// List returns the stored tokens, by name.
func (k *Keeper) List(ctx context.Context) (all []Token, err error) {
	records, err := k.current(ctx)
	for _, r := range records {
		if r.Hash != "" {
			all = append(all, r.Token)
		}
	}
	slices.SortFunc(all, func(a, b Token) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

// Check returns the token that a secret belongs to, or ErrUnknown. It compares
// hashes, so its timing says nothing of any secret.
func (k *Keeper) Check(ctx context.Context, secret string) (Token, error) {
	if !strings.HasPrefix(secret, secretPrefix) {
		return Token{}, ErrUnknown
	}
	sum := hash(secret)
	k.mu.Lock()
	token, ok := k.local[sum]
	k.mu.Unlock()
	if ok {
		return token, nil
	}
	records, err := k.current(ctx)
	if err != nil {
		return Token{}, err
	}
	for _, r := range records {
		if r.Hash == sum {
			return r.Token, nil
		}
	}
	return Token{}, ErrUnknown
}
