package journal

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	fastjson "github.com/segmentio/encoding/json"
)

// LastSeq returns the sequence number of the last message that matches filter, or zero.
func (s *Store) LastSeq(ctx context.Context, stream, filter string) (uint64, error) {
	m, err := s.last(ctx, stream, filter)
	return m.Seq, err
}

// last returns the last message that matches filter. Confined credentials get only its Seq.
func (s *Store) last(ctx context.Context, stream, filter string) (m Message, err error) {
	if s.Confined == "" {
		return s.get(ctx, stream, server.JSApiMsgGetRequest{LastFor: filter})
	}
	err = s.Retry(ctx, func(ctx context.Context) (err error) {
		m.Seq, err = s.lastWhenConfined(ctx, stream, filter)
		return err
	})
	return m, err
}

// hasAfter reports whether a log has a message after seq. Unlike LastSeq, it
// does not fetch a commit to find that there is no news.
func (s *Store) hasAfter(ctx context.Context, subject string, seq uint64) (bool, error) {
	if s.Confined != "" || seq == 0 {
		last, err := s.LastSeq(ctx, Stream, subject)
		return last > seq, err
	}
	next, err := s.get(ctx, Stream, server.JSApiMsgGetRequest{Seq: seq + 1, NextFor: subject})
	return next.Seq != 0, err
}

// get returns the message asked for, or the zero Message.
func (s *Store) get(ctx context.Context, stream string, which server.JSApiMsgGetRequest) (m Message, err error) {
	err = s.Retry(ctx, func(ctx context.Context) (err error) {
		m, err = getOnLeader(ctx, s.Conn, stream, which)
		return err
	})
	return m, err
}

// getOnLeader is one try at get. The client's own get would ask any replica.
func getOnLeader(ctx context.Context, nc *nats.Conn, stream string, which server.JSApiMsgGetRequest) (Message, error) {
	request, err := json.Marshal(which)
	if err != nil {
		return Message{}, err
	}
	reply, err := nc.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET."+stream, request)
	if err != nil {
		return Message{}, err
	}
	var got struct {
		Message server.StoredMsg    `json:"message"`
		Error   *jetstream.APIError `json:"error"`
	}
	if err := fastjson.Unmarshal(reply.Data, &got); err != nil {
		return Message{}, err
	}
	if got.Error != nil && got.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
		return Message{}, got.Error
	}
	m := Message{Subject: got.Message.Subject, Data: got.Message.Data, Seq: got.Message.Sequence}
	if len(got.Message.Header) > 0 {
		m.Header, err = nats.DecodeHeadersMsg(got.Message.Header)
	}
	return m, err
}

// lastOnAnyReplica uses the one form of get that permissions can confine to a
// subject. On a cluster its answer may lag.
func (s *Store) lastOnAnyReplica(ctx context.Context, stream, subject string) (Message, error) {
	reply, err := s.Conn.RequestWithContext(ctx, "$JS.API.DIRECT.GET."+stream+"."+subject, nil)
	if err != nil || reply.Header.Get("Status") == "404" {
		return Message{}, err
	}
	seq, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
	return Message{Subject: subject, Header: reply.Header, Data: reply.Data, Seq: seq}, err
}

// seqHeader returns zero for a header that is missing or is no number.
func seqHeader(header nats.Header, name string) uint64 {
	seq, _ := strconv.ParseUint(header.Get(name), 10, 64)
	return seq
}
