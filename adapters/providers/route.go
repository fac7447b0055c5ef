// Package providers reads and edits the traffic of model APIs: OpenAI Chat
// Completions and Responses, Anthropic Messages, and Gemini. It does no I/O of
// its own, and leaves alone whatever it does not know.
package providers

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// Provider is a family of routes under one base URL.
type Provider string

// The providers. Compatible services are spoken to as one of these.
const (
	OpenAI    Provider = "openai"
	Anthropic Provider = "anthropic"
	Google    Provider = "gemini"
)

// Providers lists every provider.
var Providers = []Provider{OpenAI, Anthropic, Google}

// API is a wire format.
type API string

// The wire formats.
const (
	Chat       API = "openai-chat"
	Responses  API = "openai-responses"
	Messages   API = "anthropic"
	Gemini     API = "gemini"
	Embeddings API = "openai-embeddings"
	Compaction API = "openai-compaction"
)

// format is what differs between the APIs. An item is one element of a request's conversation.
type format interface {
	// list names the field of a request that holds its conversation.
	list() string
	// describe fills in what a request asks for, or says why it cannot be metered.
	describe(*Request) error
	withCap(r *Request, tokens int64) *Request
	fromModel(item gjson.Result) bool
	// results finds the tool results in an item, and readResult reads one of them.
	results(item gjson.Result) []resultPart
	readResult(part gjson.Result) (content gjson.Result, failed bool)
	// note returns an item in which the user says text.
	note(text string) string
	// result returns the result of a call: an item, or a part of one.
	result(call ToolCall, r *ToolResult) string
	// nesting names the arrays inside items that hold calls and results, or "" where they are items themselves.
	nesting() (calls, results string)

	read(body gjson.Result, into *Reply)
	assembler() assembler
	// splice fits an event to the stream that the client has had so far. It returns nil to leave it out.
	splice(s *Splice, data []byte) []byte
}

var formats = map[API]format{
	Chat: chat{}, Responses: responses{}, Messages: messages{}, Gemini: gemini{}, Embeddings: plain{}, Compaction: plain{writes: true},
}

// Billing says what a route costs.
type Billing int

// The kinds of route.
const (
	Unmetered Billing = iota // it may be billed, and what it costs cannot be read
	Free
	Metered
	Poll // it fetches a response that was asked for earlier
)

// Route is what a request's method and path say about it.
type Route struct {
	Billing Billing
	API     API
	Model   string // if the path names it
	Stream  bool   // if the path says so
	ID      string // of the response that a Poll fetches
}

var (
	geminiPath   = regexp.MustCompile(`/(?:models|tunedModels)/([^/:]+):(generateContent|streamGenerateContent)$`)
	responsePath = regexp.MustCompile(`/responses/([^/]+)$`)
	freePath     = regexp.MustCompile(`(/messages/count_tokens|/responses/input_tokens|:countTokens|/moderations|/files|` +
		`/(responses|batches)/[^/]+/cancel|/conversations(/[^/]+(/items)?)?)$`)
)

// Classify tells a route by the end of its path, since compatible services put it under prefixes of their own.
func Classify(r *http.Request) Route {
	path, query := strings.TrimSuffix(r.URL.Path, "/"), r.URL.Query()
	poll := responsePath.FindStringSubmatch(path)
	switch {
	case r.Header.Get("Upgrade") != "" && !strings.EqualFold(r.Header.Get("Upgrade"), "h2c"):
		return Route{}
	case r.Method == http.MethodGet && poll != nil && query.Get("stream") == "true":
		return Route{}
	case r.Method == http.MethodGet && poll != nil:
		return Route{Billing: Poll, API: Responses, ID: poll[1]}
	case r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodDelete:
		return Route{Billing: Free}
	case r.Method != http.MethodPost:
		return Route{}
	}
	for suffix, api := range map[string]API{
		"/chat/completions": Chat, "/responses": Responses, "/v1/messages": Messages, "/embeddings": Embeddings, "/responses/compact": Compaction,
	} {
		if strings.HasSuffix(path, suffix) {
			return Route{Billing: Metered, API: api}
		}
	}
	if m := geminiPath.FindStringSubmatch(path); m != nil {
		if stream := m[2] == "streamGenerateContent"; !stream || query.Get("alt") == "sse" {
			return Route{Billing: Metered, API: Gemini, Model: m[1], Stream: stream}
		}
	}
	if freePath.MatchString(path) {
		return Route{Billing: Free}
	}
	return Route{}
}

// Provider returns whose format the API is.
func (a API) Provider() Provider {
	switch a {
	case Messages:
		return Anthropic
	case Gemini:
		return Google
	default:
		return OpenAI
	}
}
