package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// withStream retries a request to the journal's stream.
func (s *Store) withStream(ctx context.Context, request func(context.Context, jetstream.Stream) error) error {
	if s.Confined != "" {
		return fmt.Errorf("this needs credentials for the whole journal, and these are confined to the tenant %q", s.Confined)
	}
	return s.Retry(ctx, func(ctx context.Context) error {
		stream, err := s.JS.Stream(ctx, Stream)
		if err != nil {
			return err
		}
		return request(ctx, stream)
	})
}

// Counts returns the number of messages on each of the journal's subjects that match filter.
func (s *Store) Counts(ctx context.Context, filter string) (counts map[string]uint64, err error) {
	err = s.withStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err == nil {
			counts = info.State.Subjects
		}
		return err
	})
	return counts, err
}

// Subjects returns, sorted, the journal's subjects that match filter.
func (s *Store) Subjects(ctx context.Context, filter string) ([]string, error) {
	counts, err := s.Counts(ctx, filter)
	return slices.Sorted(maps.Keys(counts)), err
}

// Purge deletes a log's messages before its base commit, which is at base.
func (s *Store) Purge(ctx context.Context, subject string, base uint64) error {
	if base <= 1 { // to the server, zero means everything
		return nil
	}
	return s.withStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		return stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(base))
	})
}

// Shred is Purge for secrets: the server overwrites each message on disk.
func (s *Store) Shred(ctx context.Context, subject string, base uint64) error {
	var seqs []uint64
	err := s.Read(ctx, Stream, subject, 0, func(m Message) bool {
		if m.Seq < base {
			seqs = append(seqs, m.Seq)
		}
		return m.Seq < base
	})
	for ; err == nil && len(seqs) > 0; seqs = seqs[1:] {
		err = s.withStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
			err := stream.SecureDeleteMsg(ctx, seqs[0])
			if err != nil {
				if _, again := stream.GetMsg(ctx, seqs[0]); errors.Is(again, jetstream.ErrMsgNotFound) {
					return nil
				}
			}
			return err
		})
	}
	return err
}
