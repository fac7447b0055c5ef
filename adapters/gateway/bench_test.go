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
	b.Run("plain", func(b *testing.B) { benchmarkTurn(b, false) })
	b.Run("after a refusal", func(b *testing.B) { benchmarkTurn(b, true) })
}

func benchmarkTurn(b *testing.B, amended bool) {
	r := newRig(b, schemas.Policy{Limits: schemas.NoLimits()}, func(req scripted.Request) scripted.Answer {
		if amended && req.Number == 1 {
			return always(search)(req)
		}
		return always(scripted.Call{Name: "edit", Args: fmt.Sprintf(`{"line":%d}`, req.Number)})(req)
	})
	r.provider.Forget = true
	require.NoError(b, r.op.Switch(b.Context(), schemas.TargetTool, "search", true, ""))
	c := r.client("anthropic", true)
	c.header.Set("Authorization", "Bearer sk-ant-api03-"+strings.Repeat("Zq7_Kx-4mWpR9vLs", 6))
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
