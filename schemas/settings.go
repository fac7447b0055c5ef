package schemas

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of a file of settings. The YAML parser gives each value a copy of its whole
// path, so nesting and the length of keys are checked before it runs.
const (
	MaxPolicyFile    = 256 << 10
	maxSettingsDepth = 16
	maxSettingsKey   = 512
)

// ParseSettings reads a policy or a price list from YAML or JSON. Keys and codes
// may be in any letter case, and an amount may be zero only in a field that is a
// pointer. An error names the line, and calls the file what.
func ParseSettings[T any](data []byte, what string, into *T) error {
	if len(data) > MaxPolicyFile {
		return fmt.Errorf("a %s may have at most %d KiB", what, MaxPolicyFile>>10)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return err
	}
	tokens := lexer.Tokenize(strings.ReplaceAll(text, "\r\n", "\n"))
	if err := checkPaths(tokens); err != nil {
		return err
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
			return fmt.Errorf("line %d: %s", syntax.GetToken().Position.Line, syntax.GetMessage())
		}
		return err
	}
	var bodies []ast.Node
	for _, doc := range file.Docs {
		if doc.Body != nil {
			bodies = append(bodies, doc.Body)
		}
	}
	if len(bodies) != 1 {
		return fmt.Errorf("it holds %d YAML documents, and a %s is exactly one", len(bodies), what)
	}
	return settingsReader{}.read(bodies[0], reflect.ValueOf(into).Elem(), what)
}

// checkPaths refuses nesting that is too deep, and keys that are too long.
func checkPaths(tokens token.Tokens) error {
	const bracket = 0
	var open []int // for each level, the column of its key or dash, or bracket
	closeFrom := func(column int) {
		for len(open) > 0 && open[len(open)-1] >= column {
			open = open[:len(open)-1]
		}
	}
	for _, t := range tokens {
		switch {
		case t.Type == token.SequenceStartType || t.Type == token.MappingStartType:
			open = append(open, bracket)
		case t.Type == token.SequenceEndType || t.Type == token.MappingEndType:
			closeFrom(bracket + 1)
			open = open[:max(len(open)-1, 0)]
		case t.Type == token.CollectEntryType:
			closeFrom(bracket + 1)
		case t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType || t.NextType() == token.MappingValueType:
			if len(t.Value) > maxSettingsKey {
				return fmt.Errorf("line %d: a key may have at most %d bytes", t.Position.Line, maxSettingsKey)
			}
			column := max(t.Position.Column, bracket+1)
			closeFrom(column)
			open = append(open, column)
		}
		if len(open) > maxSettingsDepth {
			return fmt.Errorf("line %d: keys, lists and brackets are nested more than %d deep", t.Position.Line, maxSettingsDepth)
		}
	}
	return nil
}

const maxSettingsList = 100

// settingsReader fills a Go value from YAML nodes. It holds the anchors seen so far.
type settingsReader map[string]ast.Node

func nodeError(n ast.Node, key string, err error) error {
	return fmt.Errorf("line %d: %s: %w", n.GetToken().Position.Line, key, err)
}

func (anchors settingsReader) read(n ast.Node, v reflect.Value, key string) error {
	switch n := n.(type) {
	case *ast.AnchorNode:
		err := anchors.read(n.Value, v, key)
		anchors[n.Name.GetToken().Value] = n.Value
		return err
	case *ast.AliasNode:
		if target, ok := anchors[n.Value.GetToken().Value]; ok && target.Type() != ast.AliasType {
			return anchors.read(target, v, key)
		}
		return nodeError(n, key, errors.New("the alias has no anchor before it"))
	case *ast.NullNode:
		if v.Kind() == reflect.Struct || v.Kind() == reflect.Map || v.Kind() == reflect.Slice {
			return nil
		}
		return nodeError(n, key, errors.New("it has no value"))
	}
	switch v.Kind() {
	case reflect.Struct, reflect.Map:
		return anchors.readMapping(n, v, key)
	case reflect.Slice:
		items := []ast.Node{n} // one item needs no brackets
		if list, ok := n.(*ast.SequenceNode); ok {
			items = list.Values
		}
		if len(items) > maxSettingsList { // aliases can repeat a list for every tool
			return nodeError(n, key, fmt.Errorf("a list may have at most %d items", maxSettingsList))
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			if err := anchors.read(item, v.Index(i), key); err != nil {
				return err
			}
		}
		return nil
	}
	if !isPlain(n) {
		return nodeError(n, key, errors.New("it takes one plain value"))
	}
	if err := readScalar(n.GetToken().Value, v, key); err != nil {
		return nodeError(n, key, err)
	}
	return nil
}

// isPlain reports whether a node's token is its whole value.
func isPlain(n ast.Node) bool {
	switch n.Type() {
	case ast.StringType, ast.IntegerType, ast.FloatType, ast.BoolType, ast.NullType, ast.InfinityType, ast.NanType:
		return true
	default:
		return false
	}
}

func (anchors settingsReader) readMapping(n ast.Node, v reflect.Value, key string) error {
	mapping, ok := n.(ast.MapNode)
	if !ok {
		return nodeError(n, key, errors.New("it takes keys with values, such as steps: 25"))
	}
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
	}
	seen := map[string]bool{}
	for pair := mapping.MapRange(); pair.Next(); {
		if !isPlain(pair.Key()) { // its token would be the & or ? before the name
			return nodeError(pair.Key(), key, errors.New("a key must be a plain name, with no anchor, alias, tag or merge"))
		}
		name := pair.Key().GetToken().Value
		if v.Kind() == reflect.Map {
			item := reflect.New(v.Type().Elem()).Elem()
			if err := anchors.read(pair.Value(), item, strconv.Quote(name)); err != nil {
				return err
			}
			v.SetMapIndex(reflect.ValueOf(name), item)
			continue
		}
		field, name, err := fieldByKey(v, name)
		if err == nil && seen[name] {
			err = fmt.Errorf("%s is set twice", name)
		}
		if err != nil {
			return nodeError(pair.Key(), key, err)
		}
		seen[name] = true
		if err := anchors.read(pair.Value(), field, name); err != nil {
			return err
		}
	}
	return nil
}

func fieldByKey(v reflect.Value, key string) (reflect.Value, string, error) {
	var names []string
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(v.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			names, fields[name] = append(names, name), f.Index
		}
	}
	name, err := ParseCode("key", key, names)
	return v.FieldByIndex(fields[name]), name, err
}

func readScalar(text string, v reflect.Value, key string) (err error) {
	switch p := v.Addr().Interface().(type) {
	case *Count:
		*p, err = ParseCount(text)
	case *Money:
		*p, err = ParseMoney(text)
	case **Money:
		*p = new(Money)
		**p, err = ParseMoney(text)
	case *time.Duration:
		*p, err = ParseDuration(text)
	case *Mode:
		*p, err = ParseCode("mode", text, Modes)
	case *Effect:
		*p, err = ParseCode("effect", text, Effects)
	case *Gate:
		*p, err = ParseCode("value", text, Gates)
	case *Guard:
		*p = Guard(strings.ToLower(text))
	case *bool:
		text, err = ParseCode("value", text, []string{"true", "false", "yes", "no"})
		*p = text == "true" || text == "yes"
	case *int:
		if *p, err = strconv.Atoi(text); err != nil {
			err = fmt.Errorf("%q is not a whole number", text)
		}
	case *float64:
		if *p, err = strconv.ParseFloat(text, 64); err != nil {
			err = fmt.Errorf("%q is not a number", text)
		}
	case *string:
		*p = text
		switch key {
		case "preset":
			*p, err = ParseCode("preset", text, Presets())
		case "when", "approve_when":
			_, err = ParseCondition(text)
		}
	}
	if err == nil && (v.Kind() == reflect.Int64 || v.Kind() == reflect.Float64) && v.IsZero() {
		// Zero would read as "not set", and silently give the default.
		err = errors.New("it must be above zero; leave it out for the default")
	}
	return err
}
