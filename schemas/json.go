package schemas

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	fastjson "github.com/segmentio/encoding/json"
)

// plainOptions are enough for a type that holds no duration, and quicker than jsonOptions.
var plainOptions = json.JoinOptions(
	json.Deterministic(true),
	jsontext.AllowInvalidUTF8(true),
	jsontext.PreserveRawStrings(true),  // an exported payload keeps its bytes
	jsontext.AllowDuplicateNames(true), // saves the check; a payload may have them too
)

// jsonOptions are how every type of this package meets JSON.
var jsonOptions = json.JoinOptions(
	plainOptions,
	json.WithMarshalers(json.MarshalToFunc(func(enc *jsontext.Encoder, d time.Duration) error {
		return enc.WriteToken(jsontext.String(FormatDuration(d)))
	})),
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, d *time.Duration) error {
		value, err := dec.ReadValue()
		if err == nil {
			*d, err = ParseDuration(strings.Trim(string(value), `"`))
		}
		return err
	})),
)

// Marshal encodes v, which may hold types of this package, on one line.
func Marshal[T any](v T) ([]byte, error) { return json.Marshal(&v, jsonOptions) }

// Unmarshal is the inverse of Marshal. It skips fields that it does not know.
func Unmarshal[T any](data []byte, v *T) error { return json.Unmarshal(data, v, jsonOptions) }

// UnmarshalSummary is Unmarshal, and quicker.
func UnmarshalSummary(data []byte, s *Summary) error { return json.Unmarshal(data, s, plainOptions) }

// UnmarshalWith is Unmarshal with further options.
func UnmarshalWith[T any](data []byte, v *T, options ...json.Options) error {
	return json.Unmarshal(data, v, jsonOptions, json.JoinOptions(options...))
}

const typePrefix = `{"type":"`

// AppendEvent appends e as a JSON object whose first field is its type.
func AppendEvent(dst []byte, e Event) ([]byte, error) {
	options := jsonOptions
	switch e.(type) {
	case *StepIntent, *StepResult, *Piece:
		options = plainOptions
	}
	fields, err := json.Marshal(e, options)
	if err != nil {
		return dst, fmt.Errorf("encode %s: %w", TypeOf(e), err)
	}
	dst = append(append(append(dst, typePrefix...), TypeOf(e)...), '"')
	if len(fields) > len("{}") {
		dst = append(dst, ',')
	}
	return append(dst, fields[1:]...), nil
}

// DecodeEvent decodes a JSON object as an event of the named type.
func DecodeEvent(typeName string, data []byte) (Event, error) {
	prototype, ok := eventTypes[typeName]
	if !ok {
		return nil, fmt.Errorf("unknown event type %q", Clip(typeName, 64))
	}
	e := reflect.New(reflect.TypeOf(prototype).Elem()).Interface().(Event)
	if err := json.Unmarshal(data, e, jsonOptions); err != nil {
		return nil, fmt.Errorf("decode %s: %w", typeName, err)
	}
	return e, nil
}

// decodeStored is DecodeEvent for a line of a commit. Nearly all of a long log
// is of three plain types, which a replay's speed depends on, so a quicker decoder reads those.
func decodeStored(line []byte, flags fastjson.ParseFlags) (e Event, err error) {
	name, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(typePrefix)), []byte(`"`))
	switch string(name) {
	case "step_intent":
		e = new(StepIntent)
	case "step_result":
		e = new(StepResult)
	case "piece":
		e = new(Piece)
	default:
		return DecodeEvent(string(name), line)
	}
	if err := decodePlain(line, e, flags); err != nil {
		return nil, fmt.Errorf("decode %s: %w", name, err)
	}
	return e, nil
}

func decodePlain[T any](line []byte, pointer T, flags fastjson.ParseFlags) error {
	rest, err := fastjson.Parse(line, pointer, flags|fastjson.DontMatchCaseInsensitiveStructFields)
	if err == nil && len(rest) > 0 {
		err = errors.New("something follows the object")
	}
	return err
}

// Clip shortens text to about size bytes, and makes it valid UTF-8.
func Clip(text string, size int) string {
	if len(text) > size {
		for back := 0; back < utf8.UTFMax && size > 0 && !utf8.RuneStart(text[size]); back++ {
			size--
		}
		text = text[:size] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
