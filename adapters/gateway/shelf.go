package gateway

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/replay"
	"github.com/reins/reins/schemas"
)

// A stream may stay open for minutes, and its request is needed again only if a
// tool call is refused. So the request is shelved meanwhile.

// openCalls counts the gateway's model calls in flight in this process.
var openCalls atomic.Int64

// manyCalls is how many make it worth compressing a request.
const manyCalls = 64

// Neither constructor fails with these options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil)
		return decoder
	})
)

// shelve lets go of the request's body. journaled says that the model step at key has those very bytes.
func (t *liveTurn) shelve(key string, journaled bool) {
	switch {
	case journaled:
		t.shelved = func(ctx context.Context) ([]byte, error) {
			return t.payload(ctx, key, func(s *replay.Step) *schemas.Payload { return s.Args })
		}
	case openCalls.Load() > manyCalls:
		compressed := slices.Clone(compressor().EncodeAll(t.req.Body(), nil))
		t.shelved = func(context.Context) ([]byte, error) { return decompressor().DecodeAll(compressed, nil) }
	default:
		return
	}
	t.req = t.req.Bare()
}

// unshelve makes the request whole again.
func (x *relay) unshelve(ctx context.Context) error {
	if x.shelved == nil {
		return nil
	}
	body, err := x.shelved(ctx)
	if err != nil {
		return err
	}
	x.shelved = nil
	x.req, err = providers.ParseRequest(providers.Route{API: x.req.API, Model: x.req.Model, Stream: x.req.Stream}, body)
	return err
}
