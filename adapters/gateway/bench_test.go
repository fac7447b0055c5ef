package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reins/reins/internal/scripted"
	"github.com/reins/reins/schemas"
)

// BenchmarkTurn is for profiles: a whole turn of a 200 kB conversation, client and provider included.
func BenchmarkTurn(b *testing.B) {
	r := newRig(b, schemas.Policy{Limits: schemas.NoLimits()}, func(req scripted.Request) scripted.Answer {
		return always(scripted.Call{Name: "edit", Args: fmt.Sprintf(`{"line":%d}`, req.Number)})(req)
	})
	r.provider.Forget = true
	c := r.client("anthropic", true)
	for range 100 {
		var text strings.Builder
		for text.Len() < 1800 {
			fmt.Fprintf(&text, "\tif err := check(\"%x\"); err != nil {\n\t\treturn err\n\t}\n", rand.Uint64())
		}
		c.say(text.String())
	}
	b.ReportAllocs()
	for b.Loop() {
		answer := c.ask()
		require.Len(b, answer.calls, 1, answer.raw)
		c.items = c.items[:101]
		c.act(answer)
	}
}
