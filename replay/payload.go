package replay

import (
	"fmt"

	"github.com/reins/reins/schemas"
)

// Text returns a payload's JSON, or nil if there is none. The tree must have
// been folded with its payloads.
func (t *Tree) Text(p *schemas.Payload) ([]byte, error) { return t.Prefix(p, schemas.MaxPayload) }

// Prefix is Text, but may stop once it has size bytes.
func (t *Tree) Prefix(p *schemas.Payload, size int) ([]byte, error) {
	if p == nil || p.Root == "" {
		return dataOf(p), nil
	}
	return schemas.Unpack(*p, size, func(digest string) ([]byte, error) {
		if text := dataOf(t.Pieces[digest]); text != nil {
			return text, nil
		}
		return nil, fmt.Errorf("piece %s is missing", digest)
	})
}

func dataOf(p *schemas.Payload) []byte {
	if p == nil {
		return nil
	}
	return p.Data
}
