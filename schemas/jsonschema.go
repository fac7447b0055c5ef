package schemas

import (
	"maps"
	"reflect"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"
)

// JSONSchemas generates a JSON Schema for each event type, by its stored name,
// and for "commit" (a commit's header), "policy", "summary" and "alert".
func JSONSchemas() (map[string]*jsonschema.Schema, error) {
	types := map[string]reflect.Type{
		"alert":   reflect.TypeFor[Alert](),
		"commit":  reflect.TypeFor[Header](),
		"policy":  reflect.TypeFor[Policy](),
		"summary": reflect.TypeFor[Summary](),
	}
	for name, e := range eventTypes {
		types[name] = reflect.TypeOf(e).Elem()
	}
	place, err := jsonSchemaOf(reflect.TypeFor[Place]())
	if err != nil {
		return nil, err
	}
	all := map[string]*jsonschema.Schema{}
	for name, t := range types {
		s, err := jsonSchemaOf(t)
		if err != nil {
			return nil, err
		}
		s.Schema, s.Title = "https://json-schema.org/draft/2020-12/schema", "Reins "+name
		if _, isEvent := eventTypes[name]; isEvent {
			s.Properties["type"] = enum([]string{name})
			s.PropertyOrder = append([]string{"type"}, s.PropertyOrder...)
			s.Required = append([]string{"type"}, s.Required...)
			maps.Copy(s.Properties, place.CloneSchemas().Properties)
		}
		all[name] = s
	}
	return all, nil
}

// jsonSchemaOf generates the schema of a type that may hold types of this package.
func jsonSchemaOf(t reflect.Type) (*jsonschema.Schema, error) {
	orText := func(number, pattern string) *jsonschema.Schema {
		return &jsonschema.Schema{Types: []string{number, "string"}, Minimum: new(0.0), Pattern: pattern}
	}
	return jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[Count]():          orText("integer", `^(unlimited|[0-9][0-9,_]*)$`),
		reflect.TypeFor[Money]():          orText("number", `^(unlimited|\$?[0-9.]+)$`),
		reflect.TypeFor[time.Duration]():  {Type: "string", Pattern: `^(unlimited|([0-9.]+ ?(ns|us|µs|ms|s|m|h|d) ?)+)$`},
		reflect.TypeFor[time.Time]():      {Type: "string", Format: "date-time"},
		reflect.TypeFor[jsontext.Value](): {},
		reflect.TypeFor[Reason]():         enum(append([]Reason{""}, Reasons...)),
		reflect.TypeFor[Status]():         enum(Statuses),
		reflect.TypeFor[Effect]():         enum(Effects),
		reflect.TypeFor[Kind]():           enum(Kinds),
		reflect.TypeFor[Mode]():           enum(Modes),
		reflect.TypeFor[AlertKind]():      enum(AlertKinds),
		reflect.TypeFor[Measure]():        enum(Measures),
		reflect.TypeFor[Gate]():           enum(Gates),
		reflect.TypeFor[Role]():           enum(Roles),
		reflect.TypeFor[Target]():         enum(Targets),
		reflect.TypeFor[FailureKind]():    enum(FailureKinds),
	}})
}

func enum[T ~string](codes []T) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string"}
	for _, code := range codes {
		s.Enum = append(s.Enum, string(code))
	}
	return s
}
