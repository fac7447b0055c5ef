package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go/jetstream"
)

// Message is a stored message, as the server gives it.
type Message struct {
	Subject string
	Seq     uint64
	Data    []byte
}

// ReadMore appends to have what the journal's stream holds after it.
func ReadMore(ctx context.Context, js jetstream.JetStream, have []Message) ([]Message, error) {
	stream, err := js.Stream(ctx, "REINS")
	if err != nil {
		return have, err
	}
	var seq uint64
	if len(have) > 0 {
		seq = have[len(have)-1].Seq
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: seq + 1,
	})
	if err != nil {
		return have, err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return have, err
	}
	defer messages.Stop()
	for last := stream.CachedInfo().State.LastSeq; seq < last; {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return have, err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return have, err
		}
		seq = meta.Sequence.Stream
		have = append(have, Message{msg.Subject(), seq, msg.Data()})
	}
	return have, nil
}

// commit is a header line, lines of events, and lines of payloads.
type commit struct {
	Index int  `json:"n"` // zero for a signal
	Base  bool `json:"base"`
	Count int  `json:"events"`

	events   []event
	payloads [][]byte
}

// event has the fields that the checks need, of every type of event.
type event struct {
	Type       string
	Run        string
	Step       string
	Attempt    int
	Effect     string
	Worker     string
	Reason     string
	Message    string
	Generation int
	Ask        int
	Lease      string
	Open       []struct{ Lease string }

	Again, Unknown, Done, Approved bool
	Error                          *struct{}
	Hold, Usage                    usage
	Args, Result                   payload
}

type usage struct {
	Dollars float64 `json:"cost_usd"`
}

func (u usage) cost() int64 { return int64(math.Round(u.Dollars * 1e9)) }

type payload struct{ Line int }

func parseCommit(data []byte) (*commit, error) {
	lines := bytes.Split(data, []byte("\n"))
	c := new(commit)
	if err := json.Unmarshal(lines[0], c); err != nil {
		return nil, err
	}
	if c.Count < 0 || c.Count >= len(lines) {
		return nil, errors.New("it has fewer events than its header says")
	}
	c.events, c.payloads = make([]event, c.Count), lines[1+c.Count:]
	for i := range c.events {
		if err := json.Unmarshal(lines[1+i], &c.events[i]); err != nil {
			return nil, fmt.Errorf("event %d: %w", i+1, err)
		}
	}
	return c, nil
}

// decode leaves v as it is if the payload is missing, which the checks then notice.
func decode[T any](c *commit, p payload, v *T) {
	if p.Line > 0 && p.Line <= len(c.payloads) {
		_ = json.Unmarshal(c.payloads[p.Line-1], v)
	}
}
