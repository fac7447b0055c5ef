package loops

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// maxQuoting is how many levels of JSON within JSON strings are unquoted.
const maxQuoting = 3

// appendText appends JSON as text: its strings are unquoted, and all else stands as it is.
func appendText(dst, data []byte, depth int) []byte {
	for {
		open := bytes.IndexByte(data, '"')
		if open < 0 {
			return append(dst, data...)
		}
		end := endOfString(data, open)
		start := len(dst) + open
		dst = appendUnquoted(append(dst, data[:open]...), data[open:end])
		if depth < maxQuoting && looksLikeJSON(dst[start:]) {
			dst = appendText(dst[:start], bytes.Clone(dst[start:]), depth+1)
		}
		data = data[end:]
	}
}

// endOfString returns the position after the string that opens at the given one.
func endOfString(data []byte, open int) int {
	for end := open + 1; ; {
		i := bytes.IndexByte(data[end:], '"')
		if i < 0 {
			return len(data)
		}
		before := data[end : end+i]
		end += i + 1
		if backslashes := len(before) - len(bytes.TrimRight(before, `\`)); backslashes%2 == 0 {
			return end
		}
	}
}

// appendUnquoted appends the value of a JSON string, or the string as it stands if it is malformed.
func appendUnquoted(dst, quoted []byte) []byte {
	if len(quoted) > 1 && quoted[len(quoted)-1] == '"' && bytes.IndexByte(quoted, '\\') < 0 {
		return append(dst, quoted[1:len(quoted)-1]...)
	}
	out, err := jsontext.AppendUnquote(dst, quoted)
	if err != nil {
		return append(out[:len(dst)], quoted...)
	}
	return out
}

func looksLikeJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	if len(text) < 2 {
		return false
	}
	first, last := text[0], text[len(text)-1]
	return first == '{' && last == '}' || first == '[' && last == ']' || first == '"' && last == '"'
}

// tokenKind sorts tokens by how much a change in one of them means.
type tokenKind uint8

const (
	wordToken     tokenKind = iota
	numberToken             // 17, 3.5, 2026-01-02
	labelToken              // test_3
	idToken                 // a uuid, a long run of letters and digits, or whatever follows the word "id"
	stampToken              // a time of day
	durationToken           // 0.42s
)

// Classes of bytes. A character of three bytes or more is a token by itself,
// so that scripts without spaces split too.
const (
	letter = 1 << iota
	digit
	wide
)

var classes = func() (table [256]uint8) {
	for c := range table {
		switch {
		case c >= '0' && c <= '9':
			table[c] = digit
		case c >= 0xe0:
			table[c] = wide
		case c|0x20 >= 'a' && c|0x20 <= 'z', c == '_', c >= utf8.RuneSelf:
			table[c] = letter
		}
	}
	return table
}()

// scanner splits text into tokens.
type scanner struct {
	text     []byte
	end      int    // of token
	gap      []byte // what stands between previous and token
	previous []byte
	token    []byte
	kind     tokenKind
}

// next moves to the next token. After the last, gap holds the rest of the text.
func (s *scanner) next() bool {
	text, i := s.text, s.end
	for i < len(text) && classes[text[i]] == 0 {
		i++
	}
	s.gap, s.previous = text[s.end:i], s.token
	if i == len(text) {
		return false
	}
	start := i
	var seen uint8
	named := isIDName(s.previous)
	assigned := named && isAssignment(s.gap)
	if classes[text[i]] == wide {
		_, size := utf8.DecodeRune(text[i:])
		i += size
	} else {
		for ; i < len(text); i++ {
			class := classes[text[i]] & (letter | digit)
			if class == 0 && (seen&digit == 0 && !assigned || !joins(text, i)) {
				break
			}
			seen |= class
		}
	}
	s.token, s.end = text[start:i], i
	switch {
	case assigned:
		s.kind = idToken
	case seen&digit == 0:
		s.kind = wordToken
	default:
		s.kind = s.classify(seen == digit, named)
	}
	return true
}

// joins reports whether the punctuation at i continues a number, time or id.
func joins(text []byte, i int) bool {
	if i+1 == len(text) {
		return false
	}
	switch text[i] {
	case '-':
		return classes[text[i+1]]&(letter|digit) != 0
	case ':', '.', '+':
		return classes[text[i+1]] == digit
	}
	return false
}

// classify sorts a token that holds a digit. named says that it follows the name of an id.
func (s *scanner) classify(digitsOnly, named bool) tokenKind {
	numeric := classes[s.token[0]] == digit
	switch {
	case numeric && len(s.token) > 3 && (hasClock(s.token) || digitsOnly && isEpoch(s.token) || s.isZone()):
		return stampToken
	case numeric && s.isDuration():
		return durationToken
	case named && len(s.gap) <= maxGap, !digitsOnly && looksRandom(s.token):
		return idToken
	case digitsOnly:
		return numberToken
	}
	return labelToken
}

// maxGap is the most punctuation that may stand between a name and its value.
const maxGap = 4

func isAssignment(gap []byte) bool {
	return len(gap) <= maxGap && bytes.ContainsAny(gap, ":=") && !bytes.ContainsAny(gap, ",\n{[")
}

// isIDName is true of id, message_id, messageId and uuid, and false of valid.
func isIDName(name []byte) bool {
	n := len(name)
	if n < 2 || name[n-1]|0x20 != 'd' || name[n-2]|0x20 != 'i' {
		return false
	}
	return n == 2 || name[n-3] == '_' || name[n-2] == 'I' && name[n-3] >= 'a' || bytes.EqualFold(name, []byte("uuid"))
}

// hasClock finds h:mm:ss, or the Thh:mm of a date and time.
func hasClock(token []byte) bool {
	i := bytes.IndexByte(token, ':')
	return i > 0 && (i+5 < len(token) && token[i+3] == ':' || i > 3 && token[i-3] == 'T')
}

// isZone reports whether the token is the offset after a time of day, or the monotonic reading that Go prints after that.
func (s *scanner) isZone() bool {
	gap := string(s.gap)
	return s.kind == stampToken && (gap == " +" || gap == " -") || gap == "=+" && string(s.previous) == "m"
}

// isEpoch is true of Unix times from 2017 to 2033, in seconds down to nanoseconds.
func isEpoch(number []byte) bool {
	whole, _, _ := bytes.Cut(number, []byte("."))
	n := len(whole)
	return n >= 10 && n <= 19 && n%3 == 1 && whole[0] == '1' && whole[1] >= '5'
}

// isDuration reports whether the token, which starts with a digit, has a unit or name of time.
func (s *scanner) isDuration() bool {
	unit := s.token
	for len(unit) > 0 && (classes[unit[0]] == digit || unit[0] == '.') {
		unit = unit[1:]
	}
	if rest := s.text[s.end:]; len(unit) == 0 && len(rest) > 0 && rest[0] == ' ' {
		n := 1
		for n < len(rest) && classes[rest[n]] == letter {
			n++
		}
		unit = rest[1:n]
	}
	switch string(unit) {
	case "s", "ms", "us", "µs", "ns", "sec", "secs", "seconds":
		return true
	}
	switch string(s.previous) {
	case "took", "elapsed", "duration", "latency", "time", "timestamp", "ts":
		return true
	}
	name := s.previous
	return len(name) > 3 && (bytes.HasSuffix(name, []byte("_ms")) || bytes.HasSuffix(name, []byte("Ms")) ||
		bytes.HasSuffix(name, []byte("_at")) || bytes.HasSuffix(name, []byte("_time")))
}

// looksRandom is true of a long token that changes between letters and digits often, or holds many digits.
func looksRandom(token []byte) bool {
	if len(token) < 8 {
		return false
	}
	var changes, digits, before uint8
	for _, c := range token {
		// Sums, since a branch would be mispredicted on just the tokens that get here.
		class := classes[c]
		both := class | before
		changes, digits, before = changes+both&(both/digit)&letter, digits+class&digit/digit, class
		if changes >= 3 || digits >= 6 {
			return true
		}
	}
	return false
}
