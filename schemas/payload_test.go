package schemas_test

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

// FuzzUnpack gives Unpack a payload's true pieces under any size and depth.
func FuzzUnpack(f *testing.F) {
	f.Add([]byte("some text, "), uint8(200), 0, 0, uint32(schemas.MaxPayload))
	f.Add([]byte("é"), uint8(255), 1, -1, uint32(5000))
	f.Fuzz(func(t *testing.T, seed []byte, lines uint8, longer, deeper int, enough uint32) {
		var data []byte
		for i := range int(lines) * 8 {
			data = strconv.AppendInt(append(data, seed[:min(len(seed), 100)]...), int64(i), 10)
		}
		p, parts := schemas.Pack(data)
		if p.Root == "" {
			require.Equal(t, data, []byte(p.Data))
			return
		}
		pieces := map[string][]byte{}
		for _, part := range parts {
			pieces[part.Digest] = part.Text.Data
		}
		p.Size, p.Depth = p.Size+longer, p.Depth+deeper
		want := int(min(enough, schemas.MaxPayload))
		got, err := schemas.Unpack(p, want, func(digest string) ([]byte, error) { return pieces[digest], nil })
		switch {
		case longer == 0 && deeper == 0:
			require.NoError(t, err)
			require.True(t, bytes.HasPrefix(data, got) && len(got) >= min(want, len(data)))
		case err == nil && want >= p.Size:
			require.Len(t, got, p.Size)
			require.NotZero(t, deeper, "a wrong size must be noticed")
		}
	})
}
