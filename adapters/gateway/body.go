package gateway

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/reins/reins/schemas"
)

// maxBody bounds a request, and maxAnswer an answer, which is stored as a JSON string.
const maxBody, maxAnswer = schemas.MaxPayload, schemas.MaxPayload / 2

// readAll reads up to limit bytes. size is how many are expected, if that is known.
func readAll(r io.Reader, size int64, limit int) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), 4<<20)+bytes.MinRead))
	_, err := buffer.ReadFrom(io.LimitReader(r, int64(limit)+1))
	if buffer.Len() > limit || size > int64(limit) {
		return nil, fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return buffer.Bytes(), err
}

// readRequest takes the body out of a request, and undoes its compression.
func readRequest(r *http.Request) ([]byte, error) {
	if r.Body == nil {
		return nil, nil
	}
	var in io.Reader = r.Body
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = unzipped
	case "zstd":
		decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxBody))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		in = decoder
	default:
		return nil, fmt.Errorf("its Content-Encoding is %.20q, and only gzip and zstd are read", encoding)
	}
	r.Header.Del("Content-Encoding")
	return readAll(in, r.ContentLength, maxBody)
}

// setBody gives a request a body. A transport keeps its request while the answer
// streams, so that lets go of the bytes once they are read and forget is called.
func setBody(r *http.Request, parts [][]byte) (forget func()) {
	var kept atomic.Pointer[[][]byte]
	kept.Store(&parts)
	r.GetBody = func() (io.ReadCloser, error) {
		return io.NopCloser(new(net.Buffers(slices.Clone(*kept.Load())))), nil
	}
	r.Body, _ = r.GetBody() // never fails
	r.ContentLength = 0
	for _, part := range parts {
		r.ContentLength += int64(len(part))
	}
	return func() { kept.Store(new([][]byte)) }
}
