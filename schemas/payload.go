package schemas

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxPayload is the largest argument, result, input or output, as JSON.
const MaxPayload = 64 << 20

// Payload refers to a JSON value that the fold never decodes. A small one is a
// line of its commit. A large one is cut into pieces, each stored once per tree.
type Payload struct {
	Size  int            `json:"size" jsonschema:"Bytes of JSON."`
	Line  int            `json:"line,omitzero" jsonschema:"Which of its commit's payload lines holds it, from 1."`
	Root  string         `json:"root,omitzero" jsonschema:"The digest of the piece that holds it, or that lists its pieces."`
	Depth int            `json:"depth,omitzero" jsonschema:"Levels of lists between root and the text."`
	Data  jsontext.Value `json:"data,omitzero" jsonschema:"The value itself. In exports only."`
	Seq   uint64         `json:"-"` // where the store keeps the commit that Line refers to
}

// Piece is a part of one or more large payloads: text, or a list of digests.
type Piece struct {
	Digest string  `json:"digest" jsonschema:"SHA-256 of the text, in unpadded base64url."`
	Text   Payload `json:"text"`
}

// Payload returns the piece's text, which is not JSON by itself.
func (e *Piece) Payload() *Payload { return &e.Text }

// Digest returns the SHA-256 of the parts, in unpadded base64url.
func Digest(parts ...[]byte) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write(part)
	}
	return string(base64.RawURLEncoding.AppendEncode(make([]byte, 0, digestSize), h.Sum(make([]byte, 0, sha256.Size))))
}

// CallDigest binds a name to its arguments.
func CallDigest(name string, args []byte) string { return Digest([]byte(name), []byte{0}, args) }

const (
	maxInline  = 4 << 10
	minPiece   = 1 << 10
	maxPiece   = 8 << 10
	cutBits    = 10 // after minPiece, a cut every 1<<cutBits bytes on average
	fanOut     = 8  // digests in a list, on average
	maxDepth   = 32
	digestSize = 43
)

// Pack prepares one line of JSON for storage. The pieces must be stored before
// the payload, or with it; those that the tree already has may be left out.
//
// Cuts depend on the bytes around them and not on offsets, and so do the ends
// of lists. A conversation that is sent again, longer, trimmed or under a new
// system prompt, therefore adds only what is new and a few short lists.
func Pack(data []byte) (Payload, []Piece) {
	if len(data) <= maxInline {
		return Payload{Size: len(data), Data: data}, nil
	}
	p := Payload{Size: len(data)}
	pieces := make([]Piece, 0, len(data)*2/(3*minPiece))
	add := func(text []byte) string {
		pieces = append(pieces, Piece{Digest(text), Payload{Size: len(text), Data: text}})
		return pieces[len(pieces)-1].Digest
	}
	var level []string
	for len(data) > 0 {
		n := nextCut(data)
		level, data = append(level, add(data[:n])), data[n:]
	}
	for ; len(level) > 1; p.Depth++ {
		var lists []string
		var list []byte
		for i, digest := range level {
			list = append(list, digest...)
			count := len(list) / digestSize
			if i == len(level)-1 || count == 4*fanOut || (count > 1 && xxhash.Sum64String(digest)%fanOut == 0) {
				lists, list = append(lists, add(list)), nil
			}
		}
		level = lists
	}
	p.Root = level[0]
	return p, pieces
}

var gear = func() (table [256]uint64) {
	for i := range table {
		table[i] = xxhash.Sum64([]byte{byte(i)})
	}
	return table
}()

// nextCut returns the length of the first piece, by a rolling hash of 64 bytes.
func nextCut(data []byte) int {
	end := min(len(data), maxPiece)
	var h uint64
	for i := minPiece - 64; i < end; i++ {
		h = h<<1 + gear[data[i]]
		if h>>(64-cutBits) == 0 && i >= minPiece && utf8.RuneStart(data[i]) {
			return i
		}
	}
	return end
}

// Unpack reassembles a payload that Pack cut into pieces, checking each one. It
// stops early once it has enough bytes.
func Unpack(p Payload, enough int, piece func(digest string) ([]byte, error)) ([]byte, error) {
	if p.Size < 0 || p.Size > MaxPayload || p.Depth < 0 || p.Depth > maxDepth {
		return nil, errors.New("a payload's size or depth is out of range")
	}
	out := bytes.NewBuffer(make([]byte, 0, min(p.Size, enough)))
	var walk func(digest string, depth int) error
	walk = func(digest string, depth int) error {
		text, err := piece(digest)
		switch {
		case err != nil:
			return err
		case Digest(text) != digest || len(text) == 0 || (depth > 0 && len(text)%digestSize != 0):
			return fmt.Errorf("piece %s is damaged", digest)
		case depth == 0 && out.Len()+len(text) > p.Size:
			return errors.New("a payload is longer than its recorded size")
		case depth == 0:
			out.Write(text)
			return nil
		}
		for ; len(text) > 0 && err == nil && out.Len() <= enough; text = text[digestSize:] {
			err = walk(string(text[:digestSize]), depth-1)
		}
		return err
	}
	if err := walk(p.Root, p.Depth); err != nil {
		return nil, err
	}
	if out.Len() < min(p.Size, enough) {
		return nil, errors.New("a payload is shorter than its recorded size")
	}
	return out.Bytes(), nil
}
