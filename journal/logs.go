package journal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// TreeWriter is the Writer of a run tree.
type TreeWriter = Writer[*replay.Tree]

// TreeTx is a commit to a run tree.
type TreeTx = Tx[*replay.Tree]

func (k TreeKey) name() string { return fmt.Sprintf("run %s of tenant %s", k.Tree, k.Tenant) }

// NewTreeLog returns an empty fold of the tree at key.
func NewTreeLog(key TreeKey) *replay.Log[*replay.Tree] {
	return &replay.Log[*replay.Tree]{Name: key.name(), State: &replay.Tree{}}
}

// Tree opens the Writer of a run tree.
func (s *Store) Tree(key TreeKey) (*TreeWriter, error) {
	if err := s.reaches(key.Tenant); err != nil {
		return nil, err
	}
	return openWriter(s, key.Subject(), key.name(), maxQuiet, &replay.Tree{Pieces: map[string]*schemas.Payload{}})
}

// WithTree calls use on a tree's Writer, once that has read its log to the end.
func (s *Store) WithTree(ctx context.Context, key TreeKey, use func(*TreeWriter) error) error {
	w, err := s.Tree(key)
	if err != nil {
		return err
	}
	defer w.Release()
	if err := w.Sync(ctx); err != nil {
		return err
	}
	return use(w)
}

// Quota opens the Writer of one scope, such as a run or a day, of a tool's limit.
func (s *Store) Quota(limit, scope string) (*Writer[*replay.Quota], error) {
	return openWriter(s, "reins.quota."+Token(limit)+"."+Token(scope), "the limit "+Token(limit), maxQuiet, &replay.Quota{})
}

// Load reads a whole tree, with its payloads, and passes each commit to seen if
// that is not nil. With a *replay.DamageError it returns the state before the damage.
func (s *Store) Load(ctx context.Context, key TreeKey, seen func(*replay.Tree, *schemas.Commit)) (*replay.Log[*replay.Tree], error) {
	log := NewTreeLog(key)
	log.State.Pieces = map[string]*schemas.Payload{}
	err := Fold(ctx, s, key.Subject(), log, true, func(c *schemas.Commit) {
		if seen != nil {
			seen(log.State, c)
		}
	})
	if err != nil {
		return nil, err
	}
	return log, log.Err
}

var errLastUnreadable = errors.New("the store has a last commit that it cannot read")

// Fold reads a whole log into an empty fold, and passes each commit to seen.
// Damage is left in log.Err, and the state is as it stood before that.
func Fold[S replay.State](ctx context.Context, s *Store, subject string, log *replay.Log[S], payloads bool, seen func(*schemas.Commit)) error {
	add := func(m Message) bool {
		if c := log.Add(m.Data, m.Seq, payloads); c != nil {
			seen(c)
		}
		return true
	}
	if err := s.Read(ctx, Stream, subject, 0, add); err != nil || log.Seq != 0 || s.Confined != "" {
		return err
	}
	// A log whose last message is corrupt looks empty, though the server still counts it.
	counts, err := s.Counts(ctx, subject)
	if err != nil || counts[subject] == 0 {
		return err
	}
	if err := s.Read(ctx, Stream, subject, 0, add); err != nil || log.Seq != 0 { // it has only just begun
		return err
	}
	salvage, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	left := counts[subject] - 1
	_ = s.Follow(salvage, Query{Stream: Stream, Filters: []string{subject}}, func(m Message) bool { // what it gets is a bonus
		left--
		return add(m) && left > 0
	})
	log.Fail(log.Seq+1, fmt.Errorf("commit %d: %w", log.Chain.Index+1, errLastUnreadable))
	return context.Cause(ctx)
}

// ErrNoRun means that the journal has no run with the id asked for.
var ErrNoRun = errors.New("no such run")

// RunKey locates a run.
type RunKey struct {
	TreeKey
	Path string
}

// maxRootCuts bounds the search for where, among an id's slashes, the root's id ends.
const maxRootCuts = 64

// Locate finds a run, root or child, by its id. With an empty tenant it looks in all of them.
func (s *Store) Locate(ctx context.Context, tenant, id string) (RunKey, error) {
	if tenant == "" {
		tenant = s.Confined
	}
	var found []RunKey
	for root, cuts := id, 0; cuts < maxRootCuts && len(found) == 0; cuts++ {
		keys, err := s.treesNamed(ctx, tenant, root)
		if err != nil {
			return RunKey{}, err
		}
		for _, key := range keys {
			found = append(found, RunKey{key, strings.TrimPrefix(id[len(root):], "/")})
		}
		cut := strings.LastIndexByte(root, '/')
		if cut <= 0 || strings.HasSuffix(id, "/") {
			break
		}
		root = root[:cut]
	}
	switch len(found) {
	case 0:
		return RunKey{}, fmt.Errorf("%w: %q", ErrNoRun, id)
	case 1:
		return found[0], nil
	}
	return RunKey{}, fmt.Errorf("the tenants %s and %s both have a run %q: name the tenant", found[0].Tenant, found[1].Tenant, id)
}

func (s *Store) treesNamed(ctx context.Context, tenant, id string) ([]TreeKey, error) {
	if tenant != "" {
		key := KeyOf(tenant, id)
		if err := s.reaches(key.Tenant); err != nil {
			return nil, err
		}
		seq, err := s.LastSeq(ctx, Stream, key.Subject())
		if seq == 0 {
			return nil, err
		}
		return []TreeKey{key}, nil
	}
	subjects, err := s.Subjects(ctx, TreeKey{"*", Token(id)}.Subject())
	keys := make([]TreeKey, len(subjects))
	for i, subject := range subjects {
		keys[i], _ = ParseTreeSubject(subject)
	}
	return keys, err
}
