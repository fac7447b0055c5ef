package journal

import (
	"context"
	"fmt"
	"sync"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// Packed is a payload that is ready to go into a commit.
type Packed struct {
	payload schemas.Payload
	pieces  []schemas.Piece
}

// Pack prepares one line of JSON for a tree. If the pieces that the tree lacks
// are too many for one commit, it stores the first of them now.
func Pack(w *TreeWriter, data []byte) (Packed, error) { return Cut(data).For(w) }

// Cut is the part of Pack that needs no tree.
func Cut(data []byte) (p Packed) {
	if len(data) > 0 {
		p.payload, p.pieces = schemas.Pack(data)
	}
	return p
}

// For is the rest of Pack.
func (p Packed) For(w *TreeWriter) (Packed, error) {
	for p.payload.Size > packedSize {
		var left int
		err := w.View(func(t *replay.Tree) {
			for _, piece := range p.pieces {
				if t.Pieces[piece.Digest] == nil {
					left += schemas.EventSize(&piece)
				}
			}
		})
		if err != nil || left <= packedSize {
			return p, err
		}
		var stored int
		err = w.Commit(func(tx *TreeTx) error {
			if tx.State.Removed != nil {
				return fmt.Errorf("run %q has been removed", tx.State.ID)
			}
			for stored = 0; stored < len(p.pieces) && (stored == 0 || !tx.Full()); stored++ {
				addPiece(tx, p.pieces[stored])
			}
			return nil
		})
		if err != nil {
			return p, err
		}
		p.pieces = p.pieces[stored:]
	}
	return p, nil
}

// Add puts the pieces that the tree lacks into the commit, and returns the payload for an event.
func (p Packed) Add(tx *TreeTx) schemas.Payload {
	for _, piece := range p.pieces {
		addPiece(tx, piece)
	}
	return p.payload
}

func addPiece(tx *TreeTx, piece schemas.Piece) {
	if tx.State.Pieces[piece.Digest] == nil {
		tx.Add(new(piece))
	}
}

// Fetcher reads a tree's payloads, and keeps the commits that it read for the
// next one. It is safe for concurrent use.
type Fetcher struct {
	writer *TreeWriter

	mu      sync.Mutex
	commits map[uint64][]byte
	lines   map[uint64][][]byte
	size    int
	reads   int
}

// NewFetcher returns a Fetcher that has read nothing.
func NewFetcher(w *TreeWriter) *Fetcher { return &Fetcher{writer: w} }

const (
	// After singleReads, a read for a payload brings along this much of the log after it.
	singleReads                      = 4
	readAheadBytes, readAheadCommits = 4 << 20, 256
	maxFetched                       = 16 << 20
)

// Fetch returns a payload's JSON, from memory or from the log.
func (f *Fetcher) Fetch(ctx context.Context, p schemas.Payload) ([]byte, error) {
	if p.Root == "" {
		return f.line(ctx, p)
	}
	return schemas.Unpack(p, schemas.MaxPayload, func(digest string) ([]byte, error) {
		var piece schemas.Payload
		err := f.writer.View(func(t *replay.Tree) {
			if found := t.Pieces[digest]; found != nil {
				piece = *found
			}
		})
		if err != nil {
			return nil, err
		}
		return f.line(ctx, piece)
	})
}

func (f *Fetcher) line(ctx context.Context, p schemas.Payload) ([]byte, error) {
	if p.Data != nil || p.Line == 0 {
		return p.Data, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.commits[p.Seq] == nil {
		if f.commits == nil || f.size > maxFetched {
			f.commits, f.lines, f.size = map[uint64][]byte{}, map[uint64][][]byte{}, 0
		}
		if err := f.read(ctx, p.Seq); err != nil {
			return nil, err
		}
	}
	if f.lines[p.Seq] == nil {
		f.lines[p.Seq] = schemas.PayloadLines(f.commits[p.Seq])
	}
	if lines := f.lines[p.Seq]; p.Line <= len(lines) && len(lines[p.Line-1]) == p.Size {
		return lines[p.Line-1], nil
	}
	return nil, fmt.Errorf("the log of %s has lost the payload at stream sequence %d", f.writer.log.Name, p.Seq)
}

// read keeps the commit at seq, and those after it if they are near.
func (f *Fetcher) read(ctx context.Context, seq uint64) error {
	store, count, before := f.writer.store, 0, f.size
	keep := func(m Message) bool {
		f.commits[m.Seq], f.size, count = m.Data, f.size+len(m.Data), count+1
		return f.size-before < readAheadBytes && count < readAheadCommits
	}
	if f.reads++; store.Confined != "" || (f.reads > singleReads && f.writer.Seq()-seq <= nearSpan) {
		return store.Read(ctx, Stream, f.writer.subject, seq-1, keep)
	}
	m, err := store.get(ctx, Stream, server.JSApiMsgGetRequest{Seq: seq})
	if m.Subject == f.writer.subject {
		keep(m)
	}
	return err
}
