package providers

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// NoCap is the OutputCap of a request that sets none.
const NoCap = -1

// Request is a call of a model. Its methods return changed copies.
type Request struct {
	API    API
	Model  string
	Stream bool
	// OutputCap is the most tokens that it asks for in each of its Choices.
	OutputCap, Choices int64
	// LeastCap is the lowest cap that the provider would take for it.
	LeastCap int64
	// FixedOutput means that the API takes no cap, and OutputCap is a guess.
	FixedOutput bool
	HasTools    bool
	// State names conversation or content that the provider holds, and the request does not show.
	State string
	// Final means that the provider adds the answer to its own state, so it cannot be asked for again.
	Final bool
	// Background means that the answer will come to a later request.
	Background bool
	// HostedTools counts the tools that the provider would run, and Searches how often they may search.
	HostedTools, Searches int64
	Advisors              []Advisor
	Tier                  string
	Regional              bool

	format format
	body   []byte // nil after a change
	fields []field
	items  [][]byte
	stowed []byte
}

// Advisor is a second model that the provider may call within a request.
type Advisor struct {
	Model     string
	OutputCap int64
}

type field struct {
	name  string
	value []byte
}

// ParseRequest reads the body of a Metered route. The Request keeps body.
func ParseRequest(route Route, body []byte) (*Request, error) {
	r := &Request{API: route.API, OutputCap: NoCap, Choices: 1, LeastCap: 1, format: formats[route.API], body: body}
	if err := r.split(); err != nil {
		return nil, fmt.Errorf("its body is not one JSON object: %w", err)
	}
	r.Model, r.Stream = cmp.Or(route.Model, r.get("model").Str), route.Stream || r.get("stream").Bool()
	r.HasTools = len(bytes.Trim(r.raw("tools"), "[] \t\r\nnul")) > 0
	if err := r.format.describe(r); err != nil {
		return nil, err
	}
	switch {
	case r.Model == "":
		return nil, errors.New("it names no model")
	case r.Choices > 1 && r.HasTools:
		return nil, errors.New("it asks for several choices and has tools, so it is unclear which calls would run")
	}
	return r, nil
}

// split validates the body and finds its fields and items, in one pass.
func (r *Request) split() error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(r.body), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	value := func() ([]byte, error) {
		v, err := dec.ReadValue()
		return r.body[int(dec.InputOffset())-len(v) : dec.InputOffset()], err
	}
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return cmp.Or(err, errors.New("it does not begin with {"))
	}
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return err
		}
		f := field{name: token.String()}
		if r.raw(f.name) != nil || len(r.fields) == maxFields {
			// A provider might read another of the two than the meter does.
			return fmt.Errorf("it has the field %q twice, or more than %d fields", f.name, maxFields)
		}
		if f.name != r.format.list() || dec.PeekKind() != '[' {
			f.value, err = value()
		} else {
			_, err = dec.ReadToken()
			start := dec.InputOffset() - 1
			for err == nil && dec.PeekKind() != ']' {
				f.value, err = value()
				r.items = append(r.items, f.value)
			}
			if err == nil {
				_, err = dec.ReadToken()
			}
			f.value = r.body[start:dec.InputOffset()]
		}
		if err != nil {
			return err
		}
		r.fields = append(r.fields, f)
	}
	_, _ = dec.ReadToken() // the brace that was peeked at
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("something follows it")
	}
	return nil
}

const maxFields = 1000

func (r *Request) raw(name string) []byte {
	for _, f := range r.fields {
		if f.name == name {
			return f.value
		}
	}
	return nil
}

func (r *Request) get(name string) gjson.Result { return gjson.ParseBytes(r.raw(name)) }

// with returns a copy in which a field has the given JSON.
func (r *Request) with(name, value string) *Request {
	c := *r
	c.body, c.fields = nil, slices.Clone(r.fields)
	if i := slices.IndexFunc(c.fields, func(f field) bool { return f.name == name }); i >= 0 {
		c.fields[i].value = []byte(value)
	} else {
		c.fields = append(c.fields, field{name, []byte(value)})
	}
	return &c
}

// Body returns the request's JSON: the client's own bytes, unless it was changed.
func (r *Request) Body() []byte {
	if r.body != nil {
		return r.body
	}
	size := 2
	for _, f := range r.fields {
		size += len(f.name) + len(f.value) + len(`"":,`)
	}
	body := append(make([]byte, 0, size), '{')
	for i, f := range r.fields {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(append(append(body, quote(f.name)...), ':'), f.value...)
	}
	return append(body, '}')
}

// WithCap returns the request with its output capped at tokens, for each choice.
func (r *Request) WithCap(tokens int64) *Request { return r.format.withCap(r, tokens) }

// WithUsage returns a request whose stream will report its usage.
func (r *Request) WithUsage() *Request {
	if !r.lacksUsage() {
		return r
	}
	return r.with("stream_options", setIn(r.get("stream_options"), "include_usage", "true"))
}

func (r *Request) lacksUsage() bool {
	return r.API == Chat && r.Stream && !r.get("stream_options").Get("include_usage").Bool()
}

// volatile fields name a session or a user, and do not change what a model is asked.
var volatile = []string{"metadata", "client_metadata", "prompt_cache_key", "user", "safety_identifier"}

// Fingerprint is the same for a request and for its retry.
func (r *Request) Fingerprint() string {
	h := xxhash.New()
	_, _ = h.WriteString(string(r.API) + r.Model + strconv.FormatBool(r.Stream)) // never fails
	for _, f := range r.fields {
		if !slices.Contains(volatile, f.name) {
			_, _ = h.WriteString(f.name)
			_, _ = h.Write(f.value)
		}
	}
	return strconv.FormatUint(h.Sum64(), 36)
}

// readCap reads a field that holds a cap or a count.
func readCap(v gjson.Result, into *int64) error {
	switch {
	case v.Type == gjson.Null:
	case v.Type != gjson.Number || v.Num < 0:
		return fmt.Errorf("%.40s is not a count of tokens or choices", v.Raw)
	default:
		*into = int64(min(v.Num, maxCount))
	}
	return nil
}

// Guesses at input that a request's size does not show.
const (
	toolPrompt          = 150 // tokens that declaring any tool adds
	anthropicToolPrompt = 1000
	imageTokens         = 3000   // for one picture
	fileTokens          = 30_000 // for a document or recording that is given by address
	bytesPerPage        = 12     // of an inline document or recording, per token
)

// Size returns the bytes of text in a request, and a generous guess at the tokens that it has besides.
func (r *Request) Size() (text int, hidden int64) {
	for _, f := range r.fields {
		text += len(f.name) + len(f.value)
	}
	if r.HasTools && r.API == Messages {
		hidden = anthropicToolPrompt
	} else if r.HasTools {
		hidden = toolPrompt
	}
	var visit func(v gjson.Result, depth int)
	visit = func(v gjson.Result, depth int) {
		switch media := mediaOf(v); {
		case media == "image":
			text, hidden = text-len(v.Raw), hidden+imageTokens
		case media != "" && len(v.Raw) < 2048:
			hidden += fileTokens
		case media != "":
			text, hidden = text-len(v.Raw), hidden+max(int64(len(v.Raw))/bytesPerPage, imageTokens)
		case depth > 0:
			for _, inner := range slices.Concat(v.Get("content").Array(), v.Get("parts").Array(), v.Get("output").Array()) {
				if inner.IsObject() {
					visit(inner, depth-1)
				}
			}
		}
	}
	for _, item := range r.items {
		if slices.ContainsFunc(mediaHints, func(hint []byte) bool { return bytes.Contains(item, hint) }) {
			visit(gjson.ParseBytes(item), 3)
		}
	}
	return text, hidden
}

var mediaHints = bytes.Fields([]byte(`"image _url" file" _audio" "document" Data" _data"`))

// mediaOf returns "image" or "file" for a part that is not text.
func mediaOf(part gjson.Result) string {
	switch part.Get("type").Str {
	case "image", "image_url", "input_image", "computer_screenshot":
		return "image"
	case "document":
		if kind := part.Get("source.type").Str; kind == "text" || kind == "content" {
			return ""
		}
		return "file"
	case "file", "input_file", "input_audio":
		return "file"
	}
	if blob := either(part, "inlineData", "inline_data", "fileData", "file_data"); blob.IsObject() {
		if kind := either(blob, "mimeType", "mime_type").Str; len(kind) > 5 && kind[:6] == "image/" {
			return "image"
		}
		return "file"
	}
	return ""
}

// CachesForAnHour reports whether the request may write to a cache that is kept for an hour.
func (r *Request) CachesForAnHour() bool {
	return r.API == Messages && slices.ContainsFunc(r.fields, func(f field) bool { return bytes.Contains(f.value, []byte(`"1h"`)) })
}
