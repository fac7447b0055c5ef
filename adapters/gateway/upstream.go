package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/schemas"
)

// Upstreams are the base URLs to which calls go, as the providers' own SDKs take them.
type Upstreams map[providers.Provider]string

// bases says, for each provider, which variable its clients read, what they
// default to, and how such a base URL ends.
var bases = map[providers.Provider]struct{ variable, standard, ending string }{
	providers.OpenAI:    {"OPENAI_BASE_URL", "https://api.openai.com/v1", "/v1"},
	providers.Anthropic: {"ANTHROPIC_BASE_URL", "https://api.anthropic.com", ""},
	providers.Google:    {"GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com", ""},
}

// Variable returns the environment variable from which a provider's clients take their base URL.
func Variable(p providers.Provider) string { return bases[p].variable }

// Environment returns the variables that point clients at a run's URL.
func Environment(runURL string) map[string]string {
	env := map[string]string{}
	for p, base := range bases {
		env[base.variable] = runURL + "/" + string(p) + base.ending
	}
	return env
}

// UpstreamsFrom reads the variables that clients do. One that is not set stands for the provider itself.
func UpstreamsFrom(getenv func(string) string) (Upstreams, error) {
	all := Upstreams{}
	for _, p := range providers.Providers {
		all[p] = cmp.Or(strings.TrimSpace(getenv(Variable(p))), bases[p].standard)
		if u, err := url.Parse(all[p]); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return nil, fmt.Errorf("%s is not an http or https URL", Variable(p))
		}
	}
	return all, nil
}

// resolve returns where a request goes. path is what follows the provider's name in the client's URL.
func (all Upstreams) resolve(p providers.Provider, path, query string) (*url.URL, error) {
	target, err := url.Parse(all[p])
	if err != nil || target.Host == "" {
		return nil, fmt.Errorf("no upstream is set for %q: the gateway has openai, anthropic and gemini", schemas.Clip(string(p), 40))
	}
	if slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool { return part == ".." || part == "." }) || strings.ContainsAny(path, `\;?#`) {
		return nil, errors.New("the path leaves the upstream's base URL")
	}
	base := strings.TrimSuffix(target.Path, "/")
	path = strings.TrimPrefix(path, bases[p].ending)
	// Clients differ on whether Anthropic's base URL has the version in it.
	if p == providers.Anthropic {
		base, path = strings.TrimSuffix(base, "/v1"), "/v1"+strings.TrimPrefix(path, "/v1")
	}
	target.Path, target.RawPath = base+path, ""
	target.RawQuery = strings.Trim(target.RawQuery+"&"+query, "&")
	return target, nil
}

// hopByHop headers are about one connection, or about bytes that the gateway may change.
var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
	"Transfer-Encoding", "Upgrade", "Http2-Settings", "Expect", "Content-Length", "Accept-Encoding", "Alt-Svc",
}

func endToEnd(h http.Header) http.Header {
	out := h.Clone()
	if out == nil {
		out = http.Header{}
	}
	for _, name := range slices.Concat(hopByHop, strings.Split(h.Get("Connection"), ",")) {
		out.Del(strings.TrimSpace(name))
	}
	return out
}

// outbound returns the client's request as it goes to target. With no
// Accept-Encoding, the transport asks for gzip and undoes it, so the meter can read the answer.
func outbound(r *http.Request, target *url.URL) *http.Request {
	out := &http.Request{Method: r.Method, URL: target, Header: endToEnd(r.Header), Body: r.Body, ContentLength: r.ContentLength}
	if r.ContentLength == 0 {
		out.Body = nil
	}
	if password, _ := target.User.Password(); target.User != nil && out.Header.Get("Authorization") == "" {
		out.SetBasicAuth(target.User.Username(), password)
	}
	return out.WithContext(r.Context())
}

// newTransport returns a transport that keeps enough connections for a fleet.
func newTransport() http.RoundTripper {
	t := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		t = standard.Clone()
	}
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 0, 256
	return t
}
