package providers

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Guesses at input that a request's size does not show.
const (
	toolPrompt          = 150 // tokens that declaring any tool adds
	anthropicToolPrompt = 1000
	imageTokens         = 3000   // for one picture
	fileTokens          = 30_000 // for a document or recording that is given by address
	bytesPerPage        = 12     // of an inline document or recording, per token
)

// Size is how much input a request is.
type Size struct {
	Text   int   // bytes
	Hidden int64 // a generous guess at the tokens that it has besides
	// HourCache means that it may write to a cache that is kept for an hour.
	HourCache bool
}

// Size measures the request, in one pass.
func (r *Request) Size() (size Size) {
	var hour bool
	for _, f := range r.fields {
		size.Text += len(f.name) + len(f.value)
		if r.API == Messages && f.name != r.format.list() {
			hour = hour || hintsOf(view(f.value)).hour
		}
	}
	for _, item := range r.items {
		found := hintsOf(item)
		if hour = hour || found.hour; found.media {
			size.addMedia(gjson.Parse(item), mediaDepth)
		}
	}
	if size.HourCache = hour && r.API == Messages; r.HasTools && r.API == Messages {
		size.Hidden += anthropicToolPrompt
	} else if r.HasTools {
		size.Hidden += toolPrompt
	}
	return size
}

// mediaDepth reaches a picture in a document in a tool's result.
const mediaDepth = 3

// addMedia counts the media in v by their kind, instead of their bytes.
func (s *Size) addMedia(v gjson.Result, depth int) {
	switch media := mediaOf(v); {
	case media == "image":
		s.Text, s.Hidden = s.Text-len(v.Raw), s.Hidden+imageTokens
	case media != "" && len(v.Raw) < 2048:
		s.Hidden += fileTokens
	case media != "":
		s.Text, s.Hidden = s.Text-len(v.Raw), s.Hidden+max(int64(len(v.Raw))/bytesPerPage, imageTokens)
	case depth > 0:
		for _, inner := range slices.Concat(v.Get("content").Array(), v.Get("parts").Array(), v.Get("output").Array()) {
			if inner.IsObject() {
				s.addMedia(inner, depth-1)
			}
		}
	}
}

// hints say what a piece of JSON may have, and so what it is worth parsing for.
type hints struct{ media, hour bool }

// hintsOf goes by how the strings end, which takes a look at each quote alone.
func hintsOf(text string) (found hints) {
	for {
		before, after, ok := strings.Cut(text, `"`)
		if !ok {
			return found
		}
		if text = after; len(before) < len("1h") {
			continue
		}
		switch before[len(before)-2:] {
		case "1h":
			found.hour = found.hour || before == "1h"
		case "ge", "rl", "le", "io", "nt", "ot", "ta":
			found.media = found.media || slices.Contains(mediaWords, before)
		}
	}
}

// mediaWords are the types and fields by which mediaOf knows a part.
var mediaWords = strings.Fields("image image_url input_image computer_screenshot document file input_file input_audio inlineData inline_data fileData file_data")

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
		if kind := either(blob, "mimeType", "mime_type").Str; strings.HasPrefix(kind, "image/") {
			return "image"
		}
		return "file"
	}
	return ""
}
