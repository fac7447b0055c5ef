package journal

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

var logSubject = regexp.MustCompile(`^reins\.(control|ledger\.[\w~-]{1,64}|quota(\.[\w~-]{1,64}){2}|tree\.\d{1,2}(\.[\w~-]{1,64}){2})$`)

// NewLog returns an empty fold of the right kind for a subject of the journal.
func NewLog(subject string) (*replay.Log[replay.State], error) {
	log := &replay.Log[replay.State]{Name: subject}
	switch {
	case !logSubject.MatchString(subject):
		return nil, fmt.Errorf("%q is not the subject of a log", schemas.Clip(subject, 200))
	case subject == ControlsSubject:
		log.State = &replay.Controls{}
	case strings.HasPrefix(subject, LedgerSubject("")):
		log.State = &replay.Ledger{}
	case strings.HasPrefix(subject, "reins.quota."):
		log.State = &replay.Quota{}
	default:
		log.State = &replay.Tree{Pieces: map[string]*schemas.Payload{}}
	}
	return log, nil
}

// Builder makes a whole log from events that happened elsewhere. It folds them
// as they come, so a log that would not replay is refused before any of it is stored.
type Builder struct {
	subject  string
	log      *replay.Log[replay.State]
	messages [][]byte
	began    time.Time
	pieces   map[string]bool

	open schemas.Commit
	size int
}

// InstalledNonce marks the commits that a Builder made, whose events happened elsewhere.
const InstalledNonce = "installed"

// NewBuilder returns a Builder of the log at subject.
func NewBuilder(subject string) (*Builder, error) {
	log, err := NewLog(subject)
	return &Builder{subject: subject, log: log, pieces: map[string]bool{}}, err
}

// Add appends an event, whose payload must have its Data. Events of one time share a commit.
func (b *Builder) Add(at time.Time, e schemas.Event) error {
	if p := e.Payload(); p != nil && (p.Data != nil || p.Size > 0) {
		if len(p.Data) == 0 || len(p.Data) > schemas.MaxPayload {
			return fmt.Errorf("the payload of a %s has %d bytes: it must have some, and at most %d", schemas.TypeOf(e), len(p.Data), schemas.MaxPayload)
		}
		var pieces []schemas.Piece
		*p, pieces = schemas.Pack(p.Data)
		for i, piece := range pieces {
			if !b.pieces[piece.Digest] {
				b.pieces[piece.Digest] = true
				if err := b.add(at, &pieces[i]); err != nil {
					return err
				}
			}
		}
	}
	return b.add(at, e)
}

func (b *Builder) add(at time.Time, e schemas.Event) error {
	if at = at.UTC().Truncate(time.Microsecond); at.Before(b.open.At) {
		at = b.open.At
	}
	if !at.Equal(b.open.At) || b.size >= 2*packedSize {
		if err := b.seal(); err != nil {
			return err
		}
	}
	if b.began.IsZero() {
		b.began = at
	}
	b.open.At, b.open.Events, b.size = at, append(b.open.Events, e), b.size+schemas.EventSize(e)
	return nil
}

func (b *Builder) seal() error {
	if len(b.open.Events) == 0 {
		return nil
	}
	// The nonce is fixed, so that a second try makes the same bytes and can carry on after the first.
	c := b.open
	c.Index, c.Nonce, c.Seq = b.log.Chain.Index+1, InstalledNonce, uint64(len(b.messages)+1)
	b.open, b.size = schemas.Commit{Header: schemas.Header{At: c.At}}, 0
	data, err := c.Encode(b.log.Chain)
	if err == nil && len(data) > maxMessage {
		err = fmt.Errorf("an event is too large for a commit of %d bytes", maxMessage)
	}
	if err != nil {
		return err
	}
	if b.log.AddCommit(&c); b.log.Err != nil {
		return errors.Unwrap(b.log.Err)
	}
	b.messages = append(b.messages, data)
	return nil
}

// ErrExists means that the journal has another log at a Builder's subject.
var ErrExists = errors.New("the journal already has something else under that id")

// Install stores a Builder's log, all at once if it has up to MaxBatch commits.
// It reports false if the journal has that log already, and completes one that
// an earlier call left unfinished.
func (s *Store) Install(ctx context.Context, b *Builder) (added bool, err error) {
	if err := b.seal(); err != nil {
		return false, err
	}
	if t, ok := b.log.State.(*replay.Tree); ok && KeyOf(t.Tenant, t.ID).Subject() != b.subject {
		return false, fmt.Errorf("the run %q does not belong in the log %s", t.ID, b.subject)
	}
	var have int
	var seq uint64
	for began, tries := time.Now(), 1; have < len(b.messages); tries++ {
		var next int
		if next, seq, err = s.installSome(ctx, b, have, seq); err == nil {
			have, added, began = next, true, time.Now()
			continue
		}
		if !errors.Is(err, ErrConflict) && !passing(err) {
			return added, err
		}
		if tries > 1 {
			if err := s.backOff(ctx, began, tries, err); err != nil {
				return added, err
			}
		}
		if have, seq, err = s.installed(ctx, b); err != nil {
			return added, err
		}
	}
	return added, nil
}

const maxInstallBytes = 32 << 20

func (s *Store) installSome(ctx context.Context, b *Builder, have int, seq uint64) (next int, last uint64, err error) {
	batch := []*nats.Msg{Guarded(b.subject, b.messages[have], seq)}
	size := 0
	for next = have + 1; next < len(b.messages) && len(batch) < MaxBatch && size < maxInstallBytes; next++ {
		batch, size = append(batch, &nats.Msg{Subject: b.subject, Data: b.messages[next]}), size+len(b.messages[next])
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout/2)
	defer cancel()
	if len(batch) == 1 {
		last, err = s.Publish(ctx, batch[0])
	} else {
		last, err = s.PublishBatch(ctx, batch)
	}
	return next, last, err
}

// installed returns how many of a Builder's commits the journal has.
func (s *Store) installed(ctx context.Context, b *Builder) (have int, seq uint64, err error) {
	var differs error
	err = s.Read(ctx, Stream, b.subject, 0, func(m Message) bool {
		if schemas.SumOf(m.Data) == schemas.SumOf(b.messages[have]) {
			have, seq = have+1, m.Seq
			return have < len(b.messages)
		}
		// The log that an export was taken from has other nonces, but began, or was restated, at the same moment.
		c, err := schemas.DecodeCommit(m.Data, m.Seq, false)
		if have == 0 && err == nil && c.At.Equal(b.began) && c.Nonce != InstalledNonce && (differs == nil || c.Base) {
			have, differs = len(b.messages), nil
			return false
		}
		differs = ErrExists
		return have == 0 && err == nil && !c.At.After(b.began)
	})
	return have, seq, errors.Join(err, differs)
}
