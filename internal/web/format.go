package web

import (
	"bytes"
	"cmp"
	"fmt"
	"html/template"
	"maps"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/schemas"
)

var helpers = template.FuncMap{
	"link":    func(path string, namesAndValues ...any) string { return address(path, nil, namesAndValues) },
	"runLink": runLink,
	"fields":  fields,
	"with2":   func(a, b any) [2]any { return [2]any{a, b} },
	"mask":    secrets.MaskText,
	"short":   display.Short,
	"money":   money,
	"amount":  amount,
	"count":   count,
	"millis":  func(ms int64) string { return duration(time.Duration(ms) * time.Millisecond) },
	"percent": percent,
	"width":   func(share float64) string { return fmt.Sprintf("%.2f%%", 100*min(max(share, 0), 1)) },
	"words":   func(code any) string { return strings.ReplaceAll(fmt.Sprint(code), "_", " ") },
	"badge":   func(s schemas.Summary) badge { return badgeOf(s.Status, s.Reason) },
	"exact":   exact,
	"legible": legible,
	"preview": func(value jsontext.Value) string { return schemas.Clip(unquoted(value), previewSize) },
}

// A row of the timeline shows previewSize of a payload, and reads briefSize, so that a secret at the cut is still recognised.
const previewSize, briefSize = 160, 640

func address(path string, base url.Values, namesAndValues []any) string {
	q := url.Values{}
	maps.Copy(q, base)
	for i := 0; i+1 < len(namesAndValues); i += 2 {
		name, value := fmt.Sprint(namesAndValues[i]), fmt.Sprint(namesAndValues[i+1])
		if q.Set(name, value); value == "" {
			q.Del(name)
		}
	}
	return (&url.URL{Path: path, RawQuery: q.Encode()}).String()
}

func runLink(tenant, id string, namesAndValues ...any) string {
	return address("/run", url.Values{"tenant": {tenant}, "id": {id}}, namesAndValues)
}

// fields writes the fixed part of an action's body. As JSON an id keeps every
// character, which as the value of a hidden input it would not.
func fields(namesAndValues ...any) (string, error) {
	body := map[string]any{}
	for i := 0; i+1 < len(namesAndValues); i += 2 {
		body[fmt.Sprint(namesAndValues[i])] = namesAndValues[i+1]
	}
	data, err := schemas.Marshal(body)
	return string(data), err
}

var english = message.NewPrinter(language.English)

func count(n any) string { return english.Sprintf("%d", n) }

// money rounds to cents, or below a dollar to three digits that matter.
func money(m schemas.Money) string {
	if m == schemas.Unlimited {
		return m.String()
	} else if m >= schemas.Dollar {
		return english.Sprintf("$%.2f", float64(m)/float64(schemas.Dollar))
	}
	unit := schemas.Money(1)
	for m/unit >= 1000 {
		unit *= 10
	}
	return ((m + unit/2) / unit * unit).String()
}

// amount rounds and groups what a budget gives exactly: a count, dollars or a time.
func amount(text string) string {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return compact(n)
	} else if m, err := schemas.ParseMoney(text); err == nil {
		return money(m)
	} else if d, err := schemas.ParseDuration(text); err == nil && d > 0 {
		return duration(d)
	}
	return text
}

func compact(n int64) string {
	switch {
	case n >= 1e6:
		return english.Sprintf("%vM", math.Round(float64(n)/1e4)/100)
	case n >= 1e4:
		return english.Sprintf("%vk", math.Round(float64(n)/1e2)/10)
	}
	return count(n)
}

func percent(share float64) string {
	if share > 0 && share < 0.01 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

func duration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return "<1ms"
	case d < time.Second:
		d = d.Round(time.Millisecond)
	case d < time.Minute:
		d = d.Round(100 * time.Millisecond)
	default:
		d = d.Round(time.Second)
	}
	return schemas.FormatDuration(d)
}

const day = 24 * time.Hour

func roughly(d time.Duration) string {
	switch {
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d.Round(day)/day)
}

func size(bytes int) string {
	if bytes < 1e6 {
		return strconv.Itoa(bytes/1e3) + " kB"
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}

// badge is a run's standing in one word, and its colour.
type badge struct{ Text, Tone string }

func badgeOf(status schemas.Status, reason schemas.Reason) badge {
	b := badge{cmp.Or(string(reason), string(status)), "halted"}
	switch {
	case status == schemas.Parked:
		b.Tone = "waiting"
	case reason == "":
		b.Tone = "live"
	case reason == schemas.Completed:
		b.Tone = "completed"
	case reason == schemas.AbortedByModel:
		b.Tone = "aborted"
	case reason == schemas.Cancelled || reason == schemas.Disabled:
		b.Tone = "stopped"
	case reason == schemas.Failed || reason == schemas.ProviderError || reason == schemas.ToolErrorUnrecoverable:
		b.Tone = "failed"
	}
	return b
}

// maxIndent keeps indenting linear: each level of nesting widens every line within it.
const maxIndent = 24

// exact lays JSON out on lines. Every number, string and repeated name stays as it was written.
func exact(value jsontext.Value) string {
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	for tokens := jsontext.NewDecoder(bytes.NewBuffer(value), lenient...); ; {
		if _, err := tokens.ReadToken(); err != nil {
			break
		} else if tokens.StackDepth() > maxIndent {
			return string(value)
		}
	}
	laidOut := value.Clone()
	if laidOut.Indent(jsontext.WithIndent("  ")) != nil {
		return string(value)
	}
	return string(laidOut)
}

// legible is exact, but gives a string as its text.
func legible(value jsontext.Value) string {
	if value.Kind() == '"' {
		return unquoted(value)
	}
	return exact(value)
}

func unquoted(value jsontext.Value) string {
	if text, err := jsontext.AppendUnquote(nil, value); err == nil && len(text) > 0 {
		return string(text)
	}
	return string(value)
}
