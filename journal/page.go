package journal

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// A page holds up the stream's writes on the replica that serves it, so it is small.
const (
	pageMessages, pageBytes = 512, 1 << 20
	pagePatience            = time.Second
)

// page returns the next messages of a log, with no gap. They may be few or none,
// as the replica that answers may lag and answers may be lost.
func (s *Store) page(ctx context.Context, subject string, after uint64) (page []Message) {
	ctx, cancel := s.try(ctx, pagePatience)
	defer cancel()
	request, err := json.Marshal(server.JSApiMsgGetRequest{Seq: after + 1, NextFor: subject, Batch: pageMessages, MaxBytes: pageBytes})
	if err != nil {
		return nil
	}
	inbox, err := s.Conn.SubscribeSync(s.Conn.NewInbox())
	if err != nil {
		return nil
	}
	defer func() { _ = inbox.Unsubscribe() }() // fails only once the connection is closed
	if s.Conn.PublishRequest("$JS.API.DIRECT.GET."+Stream, inbox.Subject, request) != nil {
		return nil
	}
	for before := uint64(0); ; {
		msg, err := inbox.NextMsgWithContext(ctx)
		// A status ends the page. Each message names the one before it in the page.
		if err != nil || msg.Header.Get("Status") != "" || seqHeader(msg.Header, jetstream.LastSequenceHeader) != before {
			return page
		}
		before = seqHeader(msg.Header, jetstream.SequenceHeader)
		page = append(page, Message{Subject: subject, Header: msg.Header, Data: msg.Data, Seq: before})
	}
}
