// Command bare measures JetStream alone, embedded: two acknowledged, fsynced
// compare-and-set appends a step, in atomic batches when 8 or more wait.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reins/reins/bench/internal/trial"
	"github.com/reins/reins/internal/workload"
)

var dir = flag.String("dir", "", "the server's directory")

const (
	minBatch, maxBatch = 8, 1000
	linger             = time.Millisecond
	timeout            = time.Minute
)

type bare struct {
	conn    *nats.Conn
	stream  jetstream.Stream
	writers atomic.Int64
	queue   chan write
}

type write struct {
	msg    *nats.Msg
	stored chan uint64
}

func (b *bare) publish(msg *nats.Msg) uint64 {
	reply, err := b.conn.RequestMsg(msg, timeout)
	trial.Check(err)
	var ack server.JSPubAckResponse
	trial.Check(json.Unmarshal(reply.Data, &ack))
	trial.Check(ack.ToError())
	return ack.Sequence
}

func (b *bare) append(subject string, data []byte, after uint64) uint64 {
	msg := &nats.Msg{Subject: subject, Data: data, Header: nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(after, 10)}}}
	if b.writers.Load() < minBatch {
		return b.publish(msg)
	}
	w := write{msg, make(chan uint64, 1)}
	b.queue <- w
	return <-w.stored
}

// group waits a moment for every writer, and sends what they have.
func (b *bare) group() {
	for id := 1; ; id++ {
		batch := []write{<-b.queue}
		for patience := time.After(linger); len(batch) < maxBatch && (len(b.queue) > 0 || patience != nil && len(batch) < int(b.writers.Load())); {
			select {
			case w := <-b.queue:
				batch = append(batch, w)
			case <-patience:
				patience = nil
			}
		}
		b.send(strconv.Itoa(id), batch)
	}
}

func (b *bare) send(id string, batch []write) {
	if len(batch) < minBatch {
		for _, w := range batch {
			w.stored <- b.publish(w.msg)
		}
		return
	}
	for i, w := range batch {
		w.msg.Header.Set("Nats-Batch-Id", id)
		w.msg.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		if i < len(batch)-1 {
			trial.Check(b.conn.PublishMsg(w.msg))
		}
	}
	commit := batch[len(batch)-1].msg
	commit.Header.Set("Nats-Batch-Commit", "1")
	first := b.publish(commit) - uint64(len(batch)-1)
	for i, w := range batch {
		w.stored <- first + uint64(i)
	}
}

// run goes on from a log that has some messages: an intent and a result for each step.
func (b *bare) run(in trial.Input, messages int, seq uint64) error {
	b.writers.Add(1)
	defer b.writers.Add(-1)
	for i := messages / 2; i < in.Steps; i++ {
		arg := workload.NewArg(in.ID, i)
		intent, err := json.Marshal(arg)
		if err != nil {
			return err
		}
		if 2*i >= messages {
			seq = b.append("run."+in.ID, intent, seq)
		}
		seq = b.append("run."+in.ID, []byte(trial.Step(arg)), seq)
	}
	return nil
}

// resume reads the run's messages and decodes none.
func (b *bare) resume(in trial.Input) error {
	trial.Enter()
	consumer, err := b.stream.OrderedConsumer(context.Background(), jetstream.OrderedConsumerConfig{FilterSubjects: []string{"run." + in.ID}})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	for count := 1; err == nil; count++ {
		var msg jetstream.Msg
		if msg, err = messages.Next(); err != nil {
			break
		}
		if meta, err := msg.Metadata(); err == nil && meta.NumPending == 0 {
			messages.Stop()
			return b.run(in, count, meta.Sequence.Stream)
		}
	}
	return err
}

func main() {
	trial.Main(func() trial.System {
		s, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: *dir, SyncAlways: true, NoSigs: true})
		trial.Check(err)
		if s.Start(); !s.ReadyForConnections(timeout) {
			trial.Check(errors.New("the server did not start"))
		}
		b := &bare{queue: make(chan write, maxBatch)}
		b.conn, err = nats.Connect("", nats.InProcessServer(s))
		trial.Check(err)
		js, err := jetstream.New(b.conn)
		trial.Check(err)
		b.stream, err = js.CreateStream(context.Background(), jetstream.StreamConfig{Name: "BARE", Subjects: []string{"run.*"}, AllowAtomicPublish: true})
		trial.Check(err)
		go b.group()
		return trial.System{
			Run: func(in trial.Input) error { return b.run(in, 0, 0) }, Resume: b.resume,
			Close: func() {
				b.conn.Close()
				s.Shutdown()
				s.WaitForShutdown()
			},
		}
	})
}
