package transcripts

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A digest identifies a list of JSON values whatever their layout, escapes and
// order of keys. Run ids come from it, so it must never change.
type digest struct{ sum hash.Hash }

func newDigest() digest { return digest{sha256.New()} }

// add takes JSON that has been decoded, and so is valid. A list counts as its
// elements, so that it has the digest of a file with one on each line.
func (d digest) add(valid []byte) digest {
	dec := newDecoder(valid)
	if dec.PeekKind() == '[' {
		_, _ = dec.ReadToken()
		d.elements(dec)
	} else {
		d.value(dec)
	}
	return d
}

func (d digest) String() string { return hex.EncodeToString(d.sum.Sum(nil)[:12]) }

func (d digest) value(dec *jsontext.Decoder) {
	token, _ := dec.ReadToken()
	kind := token.Kind()
	d.sum.Write([]byte{byte(kind)})
	switch kind {
	case '[':
		d.elements(dec)
	case '{':
		d.members(dec)
	case '"', '0':
		d.sum.Write([]byte(token.String()))
	}
	d.sum.Write([]byte{0xff}) // in no UTF-8 text
}

func (d digest) elements(dec *jsontext.Decoder) {
	for hasMore(dec) {
		d.value(dec)
	}
	_, _ = dec.ReadToken()
}

// members sorts digests, not text, so that deep objects take linear time.
func (d digest) members(dec *jsontext.Decoder) {
	var sums []string
	member := newDigest()
	for hasMore(dec) {
		member.sum.Reset()
		member.value(dec)
		member.value(dec)
		sums = append(sums, string(member.sum.Sum(nil)))
	}
	_, _ = dec.ReadToken()
	slices.Sort(sums)
	d.sum.Write([]byte(strings.Join(sums, "")))
}

func hasMore(dec *jsontext.Decoder) bool {
	kind := dec.PeekKind()
	return kind != ']' && kind != '}' && kind != 0
}
