package alerts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/journal"
)

// Subscriber is how a named subscriber is getting on.
type Subscriber struct {
	Name     string    `json:"name"`
	Subjects []string  `json:"subjects"`
	Waiting  uint64    `json:"waiting"` // alerts that it has not had
	LastHad  time.Time `json:"last_had,omitzero"`
	Tries    int       `json:"failed_tries,omitzero"` // at the first of those alerts
	Error    string    `json:"error,omitzero"`
}

// Subscribers lists the stream's durable consumers, by name.
func Subscribers(ctx context.Context, store *journal.Store) (all []Subscriber, err error) {
	stream, err := ensureStream(ctx, store)
	if err != nil {
		return nil, err
	}
	err = store.Retry(ctx, func(ctx context.Context) error {
		all = nil
		list := stream.ListConsumers(ctx)
		for info := range list.Info() {
			if info.Config.Durable != "" {
				all = append(all, describe(info))
			}
		}
		return list.Err()
	})
	slices.SortFunc(all, func(a, b Subscriber) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

func describe(info *jetstream.ConsumerInfo) Subscriber {
	s := Subscriber{Name: info.Name, Subjects: subjectsOf(info.Config), Waiting: info.NumPending + uint64(info.NumAckPending)}
	if info.AckFloor.Last != nil {
		s.LastHad = info.AckFloor.Last.UTC()
	}
	failure := info.Config.Metadata
	if seq, err := strconv.ParseUint(failure[failedSeqKey], 10, 64); err == nil && seq > info.AckFloor.Stream {
		s.Tries, _ = strconv.Atoi(failure[failedTriesKey]) // Reins wrote it
		s.Error = failure[failedWhyKey]
	}
	return s
}

// Unsubscribe forgets a subscriber, and how far it had got.
func Unsubscribe(ctx context.Context, store *journal.Store, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	err := store.Retry(ctx, func(ctx context.Context) error { return store.JS.DeleteConsumer(ctx, Stream, name) })
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("there is no subscriber %q", name)
	}
	return err
}
