// Package secrets keeps credentials out of the journal, and out of what is shown.
package secrets

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Mask stands where a secret was.
const Mask = "[secret]"

// Named reports whether a field's name says that it holds a secret. It goes by
// the end of the name, so "db_password" does and "max_tokens" does not.
func Named(name []byte) bool {
	var letters [32]byte
	n := 0
	for _, c := range name[max(len(name)-len(letters), 0):] {
		if c |= 0x20; c >= 'a' && c <= 'z' {
			letters[n], n = c, n+1
		}
	}
	for _, suffix := range secretSuffixes {
		if bytes.HasSuffix(letters[:n], suffix) {
			return true
		}
	}
	return string(letters[:n]) == "token"
}

var secretSuffixes = bytes.Fields([]byte(
	"password passwd passphrase secret apikey secretkey privatekey accesskey authorization " +
		"accesstoken authtoken apitoken refreshtoken sessiontoken bearertoken"))

// MaskFields returns valid JSON with the strings and numbers of secret-named
// fields replaced. If the whole value is a string that holds a JSON object, as a
// model's arguments do, it looks inside. It returns data itself if nothing matches.
func MaskFields(data []byte) []byte {
	if bytes.HasPrefix(data, []byte(`"{`)) {
		inner, err := jsontext.AppendUnquote(nil, data)
		if masked := MaskFields(inner); err == nil && !bytes.Equal(masked, inner) {
			data, _ = jsontext.AppendQuote(nil, masked) // it was valid text before
		}
		return data
	}
	var out []byte
	copied := 0
	for i := 0; ; {
		start, end := nextString(data, i)
		if i = end; start < 0 {
			break
		}
		value := skipSpace(data, end)
		if value == len(data) || data[value] != ':' || !Named(data[start+1:end-1]) {
			continue
		}
		value = skipSpace(data, value+1)
		if stop := scalarEnd(data, value); stop > value {
			out = append(append(out, data[copied:value]...), `"`+Mask+`"`...)
			copied, i = stop, stop
		}
	}
	if out == nil {
		return data
	}
	return append(out, data[copied:]...)
}

// nextString finds the next JSON string, quotes included, at or after i. start is -1 if there is none.
func nextString(data []byte, i int) (start, end int) {
	open := bytes.IndexByte(data[i:], '"')
	if open < 0 {
		return -1, len(data)
	}
	start = i + open
	for end = start + 1; ; {
		quote := bytes.IndexByte(data[end:], '"')
		if quote < 0 {
			return -1, len(data)
		}
		end += quote + 1
		if before := data[:end-1]; (len(before)-len(bytes.TrimRight(before, `\`)))%2 == 0 {
			return start, end
		}
	}
}

func skipSpace(data []byte, i int) int { return len(data) - len(bytes.TrimLeft(data[i:], " \t\r\n")) }

func scalarEnd(data []byte, i int) int {
	if i < len(data) && data[i] == '"' {
		_, end := nextString(data, i)
		return end
	}
	if i < len(data) && (data[i] == '-' || (data[i] >= '0' && data[i] <= '9')) {
		return len(data) - len(bytes.TrimLeft(data[i:], "0123456789+-.eE"))
	}
	return i
}

var (
	keyLike = regexp.MustCompile(`\b(?:` + strings.Join([]string{
		`(?:sk|rk)[-_][A-Za-z0-9_-]{20,}`,
		`gh[pousr]_[A-Za-z0-9]{30,}`, `github_pat_\w{30,}`, `glpat-[\w-]{20,}`,
		`xox[abprs]-[\w-]{10,}`, `whsec_[A-Za-z0-9+/=]{20,}`,
		`(?:AKIA|ASIA)[A-Z0-9]{16}`, `AIza[\w-]{35}`,
		`reins_op_[A-Z2-7]{26}`, `r/[\w~-]+\.[\w~.-]+/[\w-]{32}`, // an operator's token, and a run's URL
		`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}`,
	}, "|") + `)|-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s\\]*`)
	afterLabel = regexp.MustCompile(`(?i)(\bbearer\s+)[\w.~+/=-]{16,}` +
		`|(://[^\s/:@"]+:)[^\s/@"]+(@)` +
		`|((?:password|passwd|secret|api[_-]?key|(?:access|auth|api)[_-]?(?:token|key))(?:\\?["'])?\s*[=:]\s*(?:\\?["'])?)[^\s"'\\&,;{}\[\]]{4,}`)
)

// hints holds, in lower case, a part of everything that the patterns match.
var hints = strings.Fields("k- k_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox whsec_ akia asia aiza reins_ /r/ eyj bearer @ passw secret key token")

// MaskText replaces whatever looks like a credential in text that is to be shown or sent.
func MaskText(text string) string {
	lower := strings.ToLower(text)
	if !slices.ContainsFunc(hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
		return text // the patterns are far slower than this
	}
	return afterLabel.ReplaceAllString(keyLike.ReplaceAllLiteralString(text, Mask), "${1}${2}${4}"+Mask+"${3}")
}
