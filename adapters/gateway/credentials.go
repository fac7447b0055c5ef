package gateway

import (
	"net/http"
	"strings"
	"unsafe"

	"github.com/reins/reins/internal/secrets"
)

// These keep a placeholder for a key, such as "x" or "not-needed", from being struck out of ordinary text.
const shortestKey, shortestRealKey = 8, 20

// longestKey is above the length of a signed token, such as Azure's.
const longestKey = 4 << 10

// keyStriker strikes a request's keys out of what is stored. It has a replacer
// for each, since one that has a single string skips most of a long text.
type keyStriker []*strings.Replacer

func strikerOf(r *http.Request, shortest int) (striker keyStriker) {
	_, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	for _, key := range []string{bearer, r.Header.Get("X-Api-Key"), r.Header.Get("Api-Key"), r.Header.Get("X-Goog-Api-Key"), r.URL.Query().Get("key")} {
		if len(key) >= shortest && !strings.ContainsAny(key, `"\`) {
			// A replacer takes time in the square of its string's length, and a key without its end is of no use.
			striker = append(striker, strings.NewReplacer(key[max(len(key)-longestKey, 0):], secrets.Mask))
		}
	}
	return striker
}

// strike returns data itself if it has no key.
func (k keyStriker) strike(data []byte) []byte {
	for _, replacer := range k {
		text := unsafe.String(unsafe.SliceData(data), len(data))
		if struck := replacer.Replace(text); unsafe.StringData(struck) != unsafe.StringData(text) {
			data = []byte(struck)
		}
	}
	return data
}
