package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// markEvery is how far the high-water mark may trail the store.
const markEvery = 100 * time.Millisecond

func streamState(s *server.Server) (state server.StreamState) {
	account, err := s.JszAccount(&server.JSzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Streams: true})
	if err != nil {
		return state
	}
	for _, stream := range account.Streams {
		if stream.Name == Stream {
			state = stream.State
		}
	}
	return state
}

// checkMark refuses a store that has lost its tail, which no chain of checksums can see.
func (e *embedded) checkMark(s *server.Server, secret string) error {
	text, err := os.ReadFile(e.path(markFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// An empty mark, as a power cut can leave it, claims nothing.
	mark, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	state := streamState(s)
	last, err := lastReadable(s, secret, state)
	if err != nil {
		return err
	}
	if lost := state.Lost != nil && len(state.Lost.Msgs) > 0 && state.Lost.Msgs[0] <= mark; lost || last < mark {
		// Starting has repaired the store, so only the mark can refuse it next time.
		return errors.Join(e.write(markFile, strconv.FormatUint(max(mark, state.LastSeq+1), 10)), fmt.Errorf(
			"%w: it had stored messages up to number %d, and some are gone, so steps that ran may look as if they had not. "+
				"Restore the directory from a backup, or delete %s to accept the loss and then run reins verify",
			ErrLostTail, mark, e.path(markFile)))
	}
	return nil
}

// lastReadable returns the last message that is really there. The stream's own
// count is no proof: the server keeps it when it drops a damaged tail. Reins
// itself never deletes the last message.
func lastReadable(s *server.Server, secret string, state server.StreamState) (uint64, error) {
	if state.Msgs == 0 {
		return 0, nil
	}
	nc, err := nats.Connect("", nats.InProcessServer(s), nats.Token(secret))
	if err != nil {
		return 0, err
	}
	defer nc.Close()
	ctx, cancel := context.WithTimeout(context.Background(), ownerTimeout)
	defer cancel()
	last, err := getOnLeader(ctx, nc, Stream, server.JSApiMsgGetRequest{LastFor: ">"})
	return last.Seq, err
}

// keepMark moves the mark up as messages are stored after the one at mark.
func (e *embedded) keepMark(s *server.Server, mark uint64) {
	ticker := time.NewTicker(markEvery)
	defer ticker.Stop()
	for stopping := false; !stopping; {
		select {
		case <-ticker.C:
		case <-e.stop:
			stopping = true
		}
		if last := streamState(s).LastSeq; last > mark && e.raiseMark(last) == nil {
			mark = last
		}
	}
}

// raiseMark writes in place: replacing the file makes the file system flush, and
// the store's own syncs wait behind that.
func (e *embedded) raiseMark(seq uint64) error {
	f, err := os.OpenFile(e.path(markFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%-20d", seq)
	return errors.Join(err, f.Close())
}
