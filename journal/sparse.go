package journal

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/schemas"
)

// To go from one message of a subject to the next, the server reads every block
// between them, and stores nothing meanwhile. A run that was parked for a day
// would stall a busy journal for many seconds. So a log that is thinly spread is
// read backwards instead: each guarded message names the one before it.

const (
	// nearSpan is how many of the stream's messages are cheap to scan: a few blocks.
	nearSpan = 30_000
	// scannedPerGet is about how many messages the server scans in the time of one get.
	scannedPerGet = 20
)

// readSparse returns a log's messages after a sequence number, up to last. It
// returns none if a scan is as good, or if a message that is named is gone.
func (s *Store) readSparse(ctx context.Context, after uint64, last Message) ([]Message, error) {
	if last.Seq-after > nearSpan && after == 0 {
		first, err := s.get(ctx, Stream, server.JSApiMsgGetRequest{NextFor: last.Subject})
		if err != nil || first.Seq == 0 || first.Seq > last.Seq {
			return nil, err
		}
		after = first.Seq - 1
	}
	span := last.Seq - after
	if span <= nearSpan {
		return nil, nil
	}
	// Each message is asked how long the log is, since a signal does not say.
	for log := []Message{last}; uint64(schemas.IndexOf(log[len(log)-1].Data)) < span/scannedPerGet; {
		before, err := s.previous(ctx, log[len(log)-1], after)
		if err != nil || before <= after {
			slices.Reverse(log)
			return log, err
		}
		m, err := s.get(ctx, Stream, server.JSApiMsgGetRequest{Seq: before})
		if err != nil || m.Subject != last.Subject || m.Seq >= log[len(log)-1].Seq {
			return nil, err
		}
		log = append(log, m)
	}
	return nil, nil
}

// previous returns where the message before m stands in its log, or zero if there is none past floor.
func (s *Store) previous(ctx context.Context, m Message, floor uint64) (seq uint64, _ error) {
	if m.Header.Get(jetstream.ExpectedLastSubjSeqHeader) != "" {
		return seqHeader(m.Header, jetstream.ExpectedLastSubjSeqHeader), nil
	}
	// It lost a race or came in a batch, so the one before is near.
	for from, window := m.Seq, uint64(1); seq == 0 && from > floor+1; window *= 8 {
		from = m.Seq - min(window, m.Seq-floor-1)
		for next := from; next < m.Seq; next = seq + 1 {
			found, err := s.get(ctx, Stream, server.JSApiMsgGetRequest{Seq: next, NextFor: m.Subject})
			if err != nil {
				return 0, err
			}
			if found.Seq == 0 || found.Seq >= m.Seq {
				break
			}
			seq = found.Seq
		}
	}
	return seq, nil
}

// isLog reports whether a filter names one log of the journal.
func isLog(stream, filter string) bool { return stream == Stream && !strings.ContainsAny(filter, "*>") }

// horizon is where the stream ended a little while ago. A quiet log that had no
// news after that is next searched from there, not from its own last message.
type horizon struct {
	seq   atomic.Uint64
	next  uint64 // is held back one turn, for a cluster whose new leader lags
	moved time.Time
}

const horizonEvery = 10 * time.Second

func (h *horizon) start(seq uint64) {
	h.seq.Store(seq)
	h.next, h.moved = seq, time.Now()
}

// advanceHorizon is for one goroutine.
func (s *Store) advanceHorizon() {
	h := &s.horizon
	if s.Confined != "" || time.Since(h.moved) < horizonEvery {
		return
	}
	ctx, cancel := s.try(s.ctx, requestTimeout)
	defer cancel()
	if last, err := getOnLeader(ctx, s.Conn, Stream, server.JSApiMsgGetRequest{LastFor: ">"}); err == nil {
		h.seq.Store(h.next)
		h.next = last.Seq
	}
	h.moved = time.Now()
}
