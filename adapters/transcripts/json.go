package transcripts

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/schemas"
)

// lenient reads JSON as the programs that wrote the logs would: the last of
// duplicate keys wins, and invalid UTF-8 and lone surrogates become U+FFFD.
var lenient = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true),
	jsontext.AllowDuplicateNames(true),
	json.MatchCaseInsensitiveNames(true),
)

var errBrokenJSON = errors.New("broken JSON")

// newDecoder reads data in place.
func newDecoder(data []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), lenient)
}

func decode[T any](r record, into *T) error {
	if err := json.Unmarshal(r.data, into, lenient); err != nil {
		return r.explain(err)
	}
	return nil
}

// explain words an error from decoding r for the owner of the file, with its line.
func (r record) explain(err error) error {
	var offset int64
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = syntax.ByteOffset, fmt.Errorf("%w: %w", errBrokenJSON, syntax.Err)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			offset, err = int64(len(r.data)), fmt.Errorf("%w: it is cut short", errBrokenJSON)
		}
	} else if meaning, ok := errors.AsType[*json.SemanticError](err); ok {
		offset, err = meaning.ByteOffset, meaning.Err
		if err == nil {
			err = fmt.Errorf("expected %s, found %s", expected(meaning.GoType), kindName(meaning.JSONKind))
		}
		if meaning.JSONPointer != "" {
			err = fmt.Errorf("at %s: %w", quote(string(meaning.JSONPointer)), err)
		}
	}
	before := r.data[:min(offset, int64(len(r.data)))]
	return &lineError{r.line + bytes.Count(before, []byte("\n")), err}
}

func expected(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Float64:
		return "a number"
	default:
		return "an object"
	}
}

func kindName(k jsontext.Kind) string {
	switch k {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return "a string"
	case '0':
		return "a number"
	default:
		return k.String()
	}
}

// quote makes text from a file safe and short enough for a message.
func quote(s string) string { return strconv.Quote(schemas.Clip(s, 80)) }

// compact copies valid JSON without white space, and with strings in their
// shortest valid spelling. Numbers stay as written.
func compact(data []byte) ([]byte, error) {
	return jsontext.AppendFormat(nil, data, lenient)
}

// each calls element for each element of the list that dec is at. Null is an
// empty list.
func each(dec *jsontext.Decoder, element func() error) error {
	open, err := dec.ReadToken()
	switch {
	case err != nil || open.Kind() == 'n':
		return err
	case open.Kind() != '[':
		return fmt.Errorf("expected a list, found %s", kindName(open.Kind()))
	}
	for n := 0; dec.PeekKind() != ']'; n++ {
		if n == maxEntries {
			return errTooLong
		}
		if err := element(); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}

// A list is a slice whose length is bounded while it is decoded.
type list[T any] []T

func (l *list[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*l = nil
	return each(dec, func() error {
		var zero T
		*l = append(*l, zero)
		return json.UnmarshalDecode(dec, &(*l)[len(*l)-1])
	})
}

// text takes any value: a string as it is, null as nothing, the rest as JSON.
type text string

func (t *text) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if kind := dec.PeekKind(); kind == '"' || kind == 'n' {
		return json.UnmarshalDecode(dec, (*string)(t))
	}
	value, err := dec.ReadValue()
	if err == nil {
		value, err = compact(value)
	}
	*t = text(value)
	return err
}

// A flag is true or false, however a script spelt it.
type flag bool

func (f *flag) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var t text
	if err := t.UnmarshalJSONFrom(dec); err != nil {
		return err
	}
	switch strings.ToLower(strings.TrimSpace(string(t))) {
	case "true", "1", "1.0":
		*f = true
	case "false", "0", "0.0", "":
		*f = false
	default:
		return fmt.Errorf("expected true or false, found %s", quote(string(t)))
	}
	return nil
}

// A moment is an ISO 8601 time with a zone. Any other value is an unknown time: it would
// take a guess at its zone or unit, and the run is worth having without it.
type moment struct{ time time.Time }

func (m *moment) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var t text
	err := t.UnmarshalJSONFrom(dec)
	m.time = time.Time{}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if parsed, err := time.Parse(layout, strings.Replace(string(t), " ", "T", 1)); err == nil {
			m.time = parsed.UTC()
			break
		}
	}
	return err
}

// maxArgsDepth leaves arguments room to be embedded in other JSON.
const maxArgsDepth = 1000

// arguments are a call's arguments, as Entry.Args describes them. A string is
// taken to hold JSON, as OpenAI sends it.
type arguments []byte

func (a *arguments) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	value, err := dec.ReadValue()
	if err != nil || value.Kind() == 'n' {
		*a = nil
		return err
	}
	if value.Kind() == '"' {
		value, _ = jsontext.AppendUnquote(nil, value) // fails only to report a U+FFFD
	}
	if *a, err = compact(value); err != nil || tooDeep(*a) {
		*a, _ = jsontext.AppendQuote(nil, value) // likewise
	}
	return nil
}

func tooDeep(value []byte) bool {
	if bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) <= maxArgsDepth {
		return false
	}
	dec := newDecoder(value)
	for dec.StackDepth() <= maxArgsDepth {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
