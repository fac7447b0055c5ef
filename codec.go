package reins

import (
	stdjson "encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/secrets"
)

// Users' values follow the rules of encoding/json, but for two things: HTML is
// not escaped, and an untyped number that a float64 would change stays a json.Number.
var valueOptions = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false),
	jsonv1.ReportErrorsWithLegacySemantics(false), // which would read each value twice
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, v *any) error {
		if dec.PeekKind() != '0' || *v != nil {
			return errors.ErrUnsupported
		}
		token, err := dec.ReadToken()
		if err != nil {
			return err
		}
		number := stdjson.Number(token.String())
		if f, err := number.Float64(); err == nil && f > -maxExact && f < maxExact {
			*v = f
		} else {
			*v = number
		}
		return nil
	})))

// maxExact is where a float64 stops holding every whole number.
const maxExact = 1 << 53

func encode[T any](v T) ([]byte, error) {
	data, err := json.Marshal(&v, valueOptions)
	if err != nil {
		return nil, err
	}
	if string(data) == "{}" && onlyUnexported(reflect.Indirect(reflect.ValueOf(v))) {
		return nil, fmt.Errorf("%T has no exported fields, so nothing of it would be kept", v)
	}
	return data, engine.CheckSize(data)
}

func onlyUnexported(v reflect.Value) bool {
	if v.Kind() != reflect.Struct || v.IsZero() {
		return false
	}
	for field := range v.Type().Fields() {
		if field.IsExported() || field.Anonymous {
			return false
		}
	}
	return true
}

func decodeInto[T any](v *T) func([]byte) error {
	return func(data []byte) error { return json.Unmarshal(data, v, valueOptions) }
}

// roundTrip encodes a result, and decodes it as a replay would.
func roundTrip[T any](v T) (data []byte, decoded T, err error) {
	if data, err = encode(v); err == nil {
		err = decodeInto(&decoded)(data)
	}
	return data, decoded, err
}

// Secret is a credential among a step's arguments. It is neither stored nor
// digested, so it may change between a run and its replay. Convert it to a
// string to use it. It cannot be part of a result, or of a submitted input.
type Secret string

// MarshalJSON writes a placeholder.
func (Secret) MarshalJSON() ([]byte, error) { return []byte(`"` + secrets.Mask + `"`), nil }

// UnmarshalJSON refuses the placeholder, which a replay would otherwise take for the secret.
func (s *Secret) UnmarshalJSON(data []byte) error {
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return err
	}
	if text == secrets.Mask {
		return errors.New("a reins.Secret is never stored, so it cannot be read back")
	}
	*s = Secret(text)
	return nil
}

// Format prints a placeholder, whatever the verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(secrets.Mask)) }

// LogValue logs a placeholder.
func (Secret) LogValue() slog.Value { return slog.StringValue(secrets.Mask) }
