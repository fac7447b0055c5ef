package journal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go"
)

// reaches refuses a tenant, given as a token, that the credentials are not for.
func (s *Store) reaches(tenantToken string) error {
	if s.Confined != "" && tenantToken != Token(s.Confined) {
		return fmt.Errorf("these credentials are confined to the tenant %q", s.Confined)
	}
	return nil
}

// lastWhenConfined asks the stream's leader, whose own get cannot be confined to
// a subject. It sends a write that expects an impossible sequence number: that
// stores nothing, and the refusal names the real one.
func (s *Store) lastWhenConfined(ctx context.Context, stream, subject string) (seq uint64, err error) {
	for subject != ControlsSubject { // which workers may not write, and poll instead
		ack, err := s.request(ctx, Guarded(subject, nil, math.MaxInt64))
		switch {
		case err != nil:
			return 0, err
		case ack.Error == nil:
			return 0, errors.New("the server ignores the sequence number that a write expects")
		case ack.Error.ErrorCode == codeWriteInFlight:
			if err := Pause(ctx, time.Millisecond); err != nil {
				return 0, err
			}
			continue
		case passing(ack.Error):
			return 0, ack.Error
		}
		if _, err := fmt.Sscanf(ack.Error.Description, "wrong last sequence: %d", &seq); err == nil {
			return seq, nil
		}
		break // a full store refuses a write before it looks at that, and must still be read
	}
	m, err := s.lastOnAnyReplica(ctx, stream, subject)
	return m.Seq, err
}

// denial is the server's word that the credentials do not reach a subject. It
// comes apart from the request, which itself only times out.
type denial struct {
	err error
	at  time.Time
}

func (s *Store) noteDenial(err error) {
	if errors.Is(err, nats.ErrPermissionViolation) {
		s.denied.Store(&denial{err, time.Now()})
	}
}

// deniedSince returns an error if the server has denied something since a request began.
func (s *Store) deniedSince(began time.Time) error {
	d := s.denied.Load()
	switch {
	case d == nil || d.at.Before(began):
		return nil
	case s.Confined == "":
		return fmt.Errorf("the NATS credentials do not reach the whole journal; those of one tenant's worker need reins.ConfinedTo: %w", d.err)
	}
	return fmt.Errorf("the NATS credentials do not reach what a worker of the tenant %q needs: %w", s.Confined, d.err)
}
