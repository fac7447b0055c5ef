package providers

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// maxCount is above any real count, and low enough that sums and products of counts fit.
const maxCount = 1e9

// count reads a number that a provider reported. It is never negative.
func count(v gjson.Result, path string) int64 {
	return int64(min(max(v.Get(path).Float(), 0), maxCount))
}

// view returns data as a string with no copy. data must not change, and a
// part of the string that is kept keeps all of data in memory.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

func itoa[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, strings.ToValidUTF8(text, "\uFFFD")) // valid text always quotes
	return string(quoted)
}

func array(items []string) string { return "[" + strings.Join(items, ",") + "]" }

func raws(values []gjson.Result) []string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = v.Raw
	}
	return texts
}

// either returns the first of an object's fields that exists. Gemini takes two spellings of each.
func either(v gjson.Result, names ...string) (found gjson.Result) {
	for _, name := range names {
		if found = v.Get(name); found.Exists() {
			break
		}
	}
	return found
}

// set and remove edit JSON. They fail only on a malformed path, and paths here are constants and numbers.

func set(object, path, value string) string {
	edited, err := sjson.SetRaw(object, path, value)
	if err != nil {
		return object
	}
	return edited
}

func remove(object, path string) string {
	edited, err := sjson.Delete(object, path)
	if err != nil {
		return object
	}
	return edited
}

// setIn is set on a value that may be absent or null.
func setIn(v gjson.Result, path, value string) string {
	if !v.IsObject() {
		return set("{}", path, value)
	}
	return set(v.Raw, path, value)
}

// OneLine returns valid JSON without line breaks, which is data itself if it has none.
func OneLine(data []byte) []byte {
	if bytes.IndexByte(data, '\n') < 0 {
		return data
	}
	return compact(data)
}

func compact(data []byte) []byte {
	v := jsontext.Value(slices.Clone(data))
	if v.Compact() != nil {
		return []byte(quote(string(data)))
	}
	return v
}

// arguments returns what a model wrote as JSON, or as a string if it is not that.
func arguments(v gjson.Result) []byte {
	text := v.Raw
	if v.Type == gjson.String {
		text = v.Str
	}
	if strings.TrimSpace(text) == "" {
		return []byte("{}")
	}
	return compact([]byte(text))
}

// textOf joins the text in a string, a part, or a list of parts.
func textOf(v gjson.Result) string {
	switch {
	case v.Type == gjson.String:
		return v.Str
	case v.IsArray():
		var text strings.Builder
		for _, part := range v.Array() {
			if !part.IsArray() {
				text.WriteString(textOf(either(part, "text", "thinking")))
			}
		}
		return text.String()
	}
	return ""
}

// resultOf returns a tool's result as JSON: plain text as a string, whichever way the client wrapped it.
func resultOf(content gjson.Result) []byte {
	wrapped := content.IsArray() && !slices.ContainsFunc(content.Array(), func(part gjson.Result) bool { return part.Get("text").Type != gjson.String })
	if wrapped || !content.Exists() {
		return []byte(quote(textOf(content)))
	}
	return OneLine([]byte(content.Raw))
}
