package providers

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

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

// Bare returns a copy that has the exported fields alone, and so holds no memory of the conversation.
func (r *Request) Bare() *Request {
	c := *r
	c.body, c.fields, c.items = nil, nil, nil
	return &c
}

// Stowed returns a Bare copy that keeps its body compressed, for Unstowed.
func (r *Request) Stowed() *Request {
	c := r.Bare()
	c.stowed = slices.Clone(compressor().EncodeAll(r.Body(), nil))
	return c
}

// Unstowed returns the request whole.
func (r *Request) Unstowed() (*Request, error) {
	if r.stowed == nil {
		return r, nil
	}
	body, err := decompressor().DecodeAll(r.stowed, nil)
	if err != nil {
		return nil, err
	}
	return ParseRequest(Route{API: r.API, Model: r.Model, Stream: r.Stream}, body)
}
