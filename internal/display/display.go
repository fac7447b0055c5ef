// Package display makes text from users, models and tools safe to show.
package display

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/schemas"
)

// hidden reports whether a terminal or page would act on c, or not show it:
// controls, line separators, and marks of direction or zero width.
func hidden(c rune) bool {
	const joiner, nonJoiner = '\u200d', '\u200c' // part of the spelling of several scripts
	return c != joiner && c != nonJoiner && unicode.In(c, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Escape writes hidden characters as JSON escapes, so that text stays on one line and shows all that it holds.
func Escape(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var out strings.Builder
	for _, c := range text {
		switch {
		case c == '\n':
			out.WriteString(`\n`)
		case c == '\t':
			out.WriteString(`\t`)
		case !hidden(c):
			out.WriteRune(c)
		case c > 0xFFFF:
			fmt.Fprintf(&out, `\u%04x\u%04x`, 0xD800+(c-0x10000)>>10, 0xDC00+(c-0x10000)&0x3FF)
		default:
			fmt.Fprintf(&out, `\u%04x`, c)
		}
	}
	return out.String()
}

// Line returns text for one line of a terminal: secrets masked, hidden characters escaped.
func Line(text string) string { return Escape(secrets.MaskText(text)) }

// Cell returns Line for a cell of CSV. Text that a spreadsheet would take for a formula gets an apostrophe before it.
func Cell(text string) string {
	text = Line(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@＝＋－＠") == 0 {
		return "'" + text
	}
	return text
}

// maskedAhead is how far past a cut a secret that straddles it is still recognised.
const maskedAhead = 256

// Short is Line, cut to about size bytes.
func Short(text string, size int) string {
	return schemas.Clip(Line(schemas.Clip(text, size+maskedAhead)), size)
}

// JSON returns a JSON value with its secrets masked.
func JSON(data []byte) jsontext.Value {
	if len(data) == 0 {
		return nil
	}
	masked := jsontext.Value(secrets.MaskText(string(secrets.MaskFields(data))))
	if !masked.IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		masked, _ = jsontext.AppendQuote(nil, strings.ToValidUTF8(string(masked), "\uFFFD")) // the text is valid
	}
	return masked
}

// Summary returns a summary with the secrets in its free text masked.
func Summary(s schemas.Summary) schemas.Summary {
	s.Goal, s.Message, s.NeedsHuman = secrets.MaskText(s.Goal), secrets.MaskText(s.Message), secrets.MaskText(s.NeedsHuman)
	if len(s.Labels) > 0 {
		labels := make(map[string]string, len(s.Labels))
		for key, value := range s.Labels {
			if labels[key] = secrets.MaskText(value); secrets.Named([]byte(key)) {
				labels[key] = secrets.Mask
			}
		}
		s.Labels = labels
	}
	return s
}

// Abort returns a copy of what a model said as it gave up, with its secrets masked. a may be nil.
func Abort(a *schemas.Abort) *schemas.Abort {
	if a == nil {
		return nil
	}
	masked := &schemas.Abort{Reason: secrets.MaskText(a.Reason), NeedsHuman: secrets.MaskText(a.NeedsHuman)}
	for _, item := range a.Attempted {
		masked.Attempted = append(masked.Attempted, secrets.MaskText(item))
	}
	return masked
}

// Observed returns a copy of what guards have observed, with its secrets masked.
func Observed(events []*schemas.GuardObserved) (masked []*schemas.GuardObserved) {
	for _, e := range events {
		seen := *e
		seen.Message = secrets.MaskText(e.Message)
		masked = append(masked, &seen)
	}
	return masked
}
