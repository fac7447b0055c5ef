package providers

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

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
	items  []string        // views of the list's field
	marks  func() []string // of the client's own items; see markItems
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
	r.marks = sync.OnceValue(r.markItems)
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
				r.items = append(r.items, view(f.value))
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

// get returns a copy of a field, so that what is read from it does not keep the body in memory.
func (r *Request) get(name string) gjson.Result { return gjson.ParseBytes(r.raw(name)) }

// with returns a copy in which a field has the given JSON.
func (r *Request) with(name, value string) *Request { return r.withBytes(name, []byte(value)) }

func (r *Request) withBytes(name string, value []byte) *Request {
	c := *r
	c.body, c.fields = nil, slices.Clone(r.fields)
	if i := slices.IndexFunc(c.fields, func(f field) bool { return f.name == name }); i >= 0 {
		c.fields[i].value = value
	} else {
		c.fields = append(c.fields, field{name, value})
	}
	return &c
}

// withItems returns a copy with another conversation.
func (r *Request) withItems(items []string) *Request {
	size := len("[]")
	for _, item := range items {
		size += len(item) + len(",")
	}
	list := append(make([]byte, 0, size), '[')
	for i, item := range items {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, item...)
		items[i] = view(list[len(list)-len(item):])
	}
	c := r.withBytes(r.format.list(), append(list, ']'))
	c.items = items
	return c
}

// Parts returns pieces that make up Body, and copies none of the conversation.
func (r *Request) Parts() [][]byte {
	if r.body != nil {
		return [][]byte{r.body}
	}
	parts := [][]byte{[]byte("{")}
	for i, f := range r.fields {
		name := quote(f.name) + ":"
		if i > 0 {
			name = "," + name
		}
		parts = append(parts, []byte(name), f.value)
	}
	return append(parts, []byte("}"))
}

// Body returns the request's JSON: the client's own bytes, unless it was changed.
func (r *Request) Body() []byte {
	if r.body != nil {
		return r.body
	}
	return bytes.Join(r.Parts(), nil)
}

// Bare returns a copy that has the exported fields alone, and so holds no memory of the conversation.
func (r *Request) Bare() *Request {
	c := *r
	c.body, c.fields, c.items, c.marks = nil, nil, nil, nil
	return &c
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
