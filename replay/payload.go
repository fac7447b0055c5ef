package replay

import (
	"fmt"

	"github.com/reins/reins/schemas"
)

// Text returns a payload's JSON, or nil if there is none. The tree must have
// been folded with its payloads.
func (t *Tree) Text(p *schemas.Payload) ([]byte, error) {
	if p == nil || p.Root == "" {
		return dataOf(p), nil
	}
	return schemas.Unpack(*p, func(digest string) ([]byte, error) {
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
