package loops

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/reins/reins/schemas"
)

// maxPhrase is the size in bytes of the longest text that is taken for a query.
const maxPhrase = 400

// Argument names, as plainName gives them.
var (
	requestIDNames = []string{
		"requestid", "reqid", "xrequestid", "clientrequestid", "requestuuid", "traceid", "spanid",
		"correlationid", "toolcallid", "idempotencykey", "nonce",
	}
	queryNames = []string{
		"q", "query", "queries", "question", "search", "searchquery", "searchterm", "searchterms",
		"searchtext", "searchstring", "querytext", "querystring", "keyword", "keywords", "term", "terms",
	}
	pageNames = []string{"page", "pagenumber", "pagetoken", "cursor", "offset", "start", "skip", "after", "from"}
)

var statementVerbs = []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "MERGE", "GRANT", "TRUNCATE"}

// PrintCall fingerprints a call. Key order, spacing, the letter case of plain
// words and request ids do not change its Hash. If identity names top-level
// arguments and the call has any of them, only those count. Arguments that are
// not JSON are taken as text.
func PrintCall(name string, args []byte, identity []string) schemas.CallPrint {
	r := argumentReader{dec: decoders.Get().(*jsontext.Decoder), identity: identity}
	r.dec.Reset(bytes.NewBuffer(args), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	defer decoders.Put(r.dec)
	sum, err := r.value("")
	if err != nil || len(bytes.TrimSpace(args[r.dec.InputOffset():])) > 0 {
		r.shape = ""
		sum = r.text("", args)
	}
	if r.paging && r.shape == schemas.ShapeQuery {
		r.shape = schemas.ShapePhrase // pages of one search may well look alike
	}
	call := schemas.CallPrint{Hash: encodeHash(mix(xxhash.Sum64String(name), sum.normal)), Shape: r.shape}
	if sum.exact != sum.normal {
		call.Spelling = encodeHash(sum.exact)[:4]
	}
	return call
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// digest is the hash of a value with its text normalised, and as it was written.
type digest struct{ normal, exact uint64 }

func digestOf(raw []byte) digest {
	sum := xxhash.Sum64(raw)
	return digest{sum, sum}
}

func (d digest) then(e digest) digest { return digest{mix(d.normal, e.normal), mix(d.exact, e.exact)} }
func (d digest) plus(e digest) digest { return digest{d.normal + e.normal, d.exact + e.exact} }

// argumentReader hashes arguments in one pass. The decoder bounds its recursion.
type argumentReader struct {
	dec      *jsontext.Decoder
	identity []string
	shape    schemas.CallShape
	paging   bool // it asks for a page after the first
}

// value hashes the next value, which stands under the given plain name.
func (r *argumentReader) value(name string) (digest, error) {
	kind := r.dec.PeekKind()
	if kind == '{' {
		return r.object()
	}
	if kind == '[' {
		return r.array(name)
	}
	raw, err := r.dec.ReadValue()
	if slices.Contains(pageNames, name) && !slices.Contains([]string{"0", "1", `""`, "null"}, string(raw)) {
		r.paging = true
	}
	if err != nil || kind != '"' {
		return digestOf(raw), err
	}
	return r.text(name, appendUnquoted(nil, raw)), nil
}

func (r *argumentReader) array(name string) (digest, error) {
	sum := digest{'[', '['}
	_, err := r.dec.ReadToken()
	for err == nil && r.dec.PeekKind() != ']' {
		var item digest
		item, err = r.value(name)
		sum = sum.then(item)
	}
	if err == nil {
		_, err = r.dec.ReadToken()
	}
	return sum, err
}

// object hashes members in any order. Request ids count only when they are all
// there is, since they must then name the thing asked for.
func (r *argumentReader) object() (digest, error) {
	var chosen, ordinary, requestIDs digest
	top := r.dec.StackDepth() == 0
	_, err := r.dec.ReadToken()
	for err == nil && r.dec.PeekKind() != '}' {
		var key jsontext.Token
		if key, err = r.dec.ReadToken(); err != nil {
			break
		}
		name := key.String()
		plain := plainName(name)
		var member digest
		member, err = r.value(plain)
		member = digestOf([]byte(name)).then(member)
		switch {
		case top && slices.Contains(r.identity, name):
			chosen = chosen.plus(member)
		case slices.Contains(requestIDNames, plain):
			requestIDs = requestIDs.plus(member)
		default:
			ordinary = ordinary.plus(member)
		}
	}
	if err == nil {
		_, err = r.dec.ReadToken()
	}
	if !top {
		requestIDs = digest{} // an envelope such as {"meta": {"trace_id": 1}}
	}
	return cmp.Or(chosen, ordinary, requestIDs), err
}

// text hashes a string. Only a short line is normalised: in anything longer,
// such as code, spacing and case carry meaning.
func (r *argumentReader) text(name string, text []byte) digest {
	sum := digestOf(text)
	line := bytes.TrimSpace(text)
	if len(line) > maxPhrase || bytes.IndexByte(line, '\n') >= 0 {
		return sum
	}
	words := strings.Fields(string(line))
	plain := len(words) > 0 && !isStatement(words[0], line)
	query, phrase := plain && slices.Contains(queryNames, name), plain && isPhrase(words)
	for i, word := range words {
		if query || phrase || (isWord(word) && hasNaturalCase(word) && !namesID(name)) {
			words[i] = strings.ToLower(word)
		}
	}
	switch {
	case query:
		r.shape = schemas.ShapeQuery
	case phrase:
		r.shape = cmp.Or(r.shape, schemas.ShapePhrase)
	}
	sum.normal = xxhash.Sum64String(strings.Join(words, " "))
	return sum
}

// isStatement tells a database statement, which is often named query too, from a search.
func isStatement(firstWord string, line []byte) bool {
	_, list, _ := bytes.Cut(line, []byte("("))
	return slices.Contains(statementVerbs, firstWord) || bytes.ContainsAny(line, "={};") || bytes.ContainsAny(list, ",'")
}

// isPhrase reports whether words are several plain words or numbers, or a run of a script without spaces.
func isPhrase(words []string) bool {
	if len(words) == 1 {
		first, _ := utf8.DecodeRuneInString(words[0])
		return utf8.RuneLen(first) > 2 && unicode.IsLetter(first) && utf8.RuneCountInString(words[0]) > 3
	}
	return len(words) > 1 && !slices.ContainsFunc(words, func(word string) bool {
		return !isWord(word) && strings.Trim(word, "0123456789#(),.?") != ""
	})
}

// isWord reports whether word is letters, perhaps with the punctuation of a sentence.
func isWord(word string) bool {
	word = strings.TrimRight(strings.TrimLeft(word, `"'(`), `"'),.:?!`)
	return word != "" && word[0] != '-' && !strings.ContainsFunc(word, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsMark(c) && c != '\'' && c != '-'
	})
}

// hasNaturalCase is true of paris, Paris and PARIS, and false of an id such as pArIs.
func hasNaturalCase(word string) bool {
	_, size := utf8.DecodeRuneInString(word)
	return !strings.ContainsFunc(word[size:], unicode.IsUpper) || !strings.ContainsFunc(word, unicode.IsLower)
}

func namesID(plain string) bool {
	return slices.ContainsFunc([]string{"id", "ids", "key", "code", "token", "path"}, func(end string) bool {
		return strings.HasSuffix(plain, end)
	})
}

// plainName makes request_id, requestId and Request-ID one name.
func plainName(name string) string {
	return strings.Map(func(c rune) rune {
		if c == '_' || c == '-' {
			return -1
		}
		return unicode.ToLower(c)
	}, name)
}

// mix combines two hashes; their order matters.
func mix(a, b uint64) uint64 {
	x := (a*0x9e3779b97f4a7c15 + 1) ^ b
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return x ^ x>>32
}

func encodeHash(sum uint64) string {
	return string(base64.RawURLEncoding.AppendEncode(make([]byte, 0, 11), binary.BigEndian.AppendUint64(make([]byte, 0, 8), sum)))
}
