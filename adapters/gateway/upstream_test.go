package gateway

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/adapters/providers"
)

// FuzzResolve checks that no path takes a request, and its key, away from the upstream.
func FuzzResolve(f *testing.F) {
	for _, path := range []string{"v1/chat/completions", "v1/../x", "v1@other/", "/other/%2e%2e", "v1beta/models/m:generateContent"} {
		f.Add(path, "alt=sse")
	}
	f.Fuzz(func(t *testing.T, path, query string) {
		for _, p := range providers.Providers {
			target, err := Upstreams{p: "http://upstream.test/base/v1"}.resolve(p, "/"+path, query)
			if err != nil {
				continue
			}
			providers.Classify(&http.Request{Method: http.MethodPost, URL: target})
			sent, err := url.Parse("http://" + target.Host + target.EscapedPath())
			require.NoError(t, err)
			require.Equal(t, "upstream.test", sent.Host)
			require.True(t, strings.HasPrefix(sent.ResolveReference(sent).Path, "/base/v1"), sent)
		}
	})
}

func TestEveryKeyIsStruckOut(t *testing.T) {
	long := strings.Repeat("0123456789", longestKey/5)
	r := httptest.NewRequest(http.MethodPost, "/?key=key-in-the-query", nil)
	r.Header.Set("Authorization", "Bearer "+long)
	r.Header.Set("X-Api-Key", "short")
	struck := string(strikerOf(r, shortestKey).strike([]byte("short key-in-the-query " + long + " key-in-the-query")))
	assert.NotContains(t, struck, long[:longestKey+10])
	assert.Regexp(t, `^short \[secret\] \S+ \[secret\]$`, struck)
}
