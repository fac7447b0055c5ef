package loops

import (
	"bytes"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/reins/reins/schemas"
)

const (
	// strayIDs is how many ids a result may hold before they are its content rather than a stamp on it.
	strayIDs = 8
	// shortResult is the most tokens of a result that is compared whole and not sampled.
	shortResult = 24
	// echoReach is the size in bytes of the longest result that is searched for its arguments.
	echoReach = 2048
	// maxEchoes is how many of the arguments' strings are looked for.
	maxEchoes = 8
)

// rooms saves most results a buffer of their own.
var rooms = sync.Pool{New: func() any { return new([smallText]byte) }}

const smallText = 8 << 10

// PrintResult fingerprints a tool's result, given the call's arguments. Both
// are JSON; what is not is taken as text. Time is linear in their size.
func PrintResult(args, result []byte) schemas.ResultPrint {
	room := rooms.Get().(*[smallText]byte)
	defer rooms.Put(room)
	text := appendText(slices.Grow(room[:0], len(result)), result, 1)
	text, echoed := withoutEchoes(text, args)
	var c content
	c.read(text)
	out := schemas.ResultPrint{Hash: encodeHash(c.hash())}
	if c.tokens > shortResult {
		out.Sample = c.sample.encode()
	}
	switch {
	case readsAsError(text):
		out.Shape = schemas.ShapeError
	case c.tokens <= shortResult:
		out.Shape = shapeOfShort(text, echoed)
	}
	return out
}

// withoutEchoes cuts the arguments' strings, in any letter case, out of a small result.
func withoutEchoes(text, args []byte) (rest []byte, echoed bool) {
	if len(text) > echoReach {
		return text, false
	}
	values, spare := make([][]byte, 0, maxEchoes), text[len(text):]
	for len(values) < maxEchoes {
		open := bytes.IndexByte(args, '"')
		if open < 0 {
			break
		}
		end := endOfString(args, open)
		quoted := args[open:end]
		args = bytes.TrimLeft(args[end:], " \t\r\n")
		if !bytes.HasPrefix(args, []byte(":")) && len(quoted) <= echoReach {
			value := appendUnquoted(spare, quoted)
			values, spare = append(values, bytes.TrimSpace(value)), value[len(value):]
		}
	}
	slices.SortStableFunc(values, func(a, b []byte) int { return len(b) - len(a) })
	for _, value := range values {
		size := len(text)
		text = cut(text, value)
		echoed = echoed || len(text) < size
	}
	return text, echoed
}

// cut removes, in place, each occurrence of value that is not part of a longer word.
func cut(text, value []byte) []byte {
	if len(value) < 2 {
		return text
	}
	inWord := func(i int) bool { return i >= 0 && i < len(text) && text[i] < 0x80 && classes[text[i]] != 0 }
	out, kept := text[:0], 0
	for i := 0; i+len(value) <= len(text); i++ {
		end := i + len(value)
		if text[i]|0x20 == value[0]|0x20 && !inWord(i-1) && !inWord(end) && bytes.EqualFold(text[i:end], value) {
			out = append(out, text[kept:i]...)
			kept, i = end, end-1
		}
	}
	return append(out, text[kept:]...)
}

// content sums up a text, keeping apart the tokens that may be volatile.
type content struct {
	prose, figures, ids uint64 // hashes: words and punctuation; numbers and labels; ids
	tokens, words       int
	figureCount         int
	stamped, measured   bool     // it holds a time of day; a figure is named, or is a percentage
	listed              bool     // its ids are a list, and so its content
	idNames             []uint64 // the token before each id, and the id
	sample              sample
}

func (c *content) read(text []byte) {
	var last, beforeLast uint64
	s := scanner{text: text}
	for s.next() {
		for _, b := range s.gap {
			c.prose = c.prose*31 + uint64(b)
		}
		sum := xxhash.Sum64(s.token)
		switch s.kind {
		case stampToken, durationToken:
			c.stamped = c.stamped || s.kind == stampToken
			continue
		case idToken:
			if c.addID(&s, sum); !c.listed {
				continue
			}
		case numberToken, labelToken:
			c.addFigure(&s, sum)
		case wordToken:
			c.prose = mix(c.prose, sum)
			c.words++
		}
		if c.tokens++; c.tokens > 2 {
			c.sample.add(mix(beforeLast*31+last, sum))
		}
		beforeLast, last = last, sum
	}
	c.prose = mix(c.prose, xxhash.Sum64(s.gap))
}

// addID takes ids for a list once two share a name or stand side by side, or there are many.
func (c *content) addID(s *scanner, sum uint64) {
	c.ids = mix(c.ids, sum)
	if !c.listed {
		name := xxhash.Sum64(s.previous)
		c.listed = len(c.idNames) == 2*strayIDs || slices.Contains(c.idNames, name)
		c.idNames = append(c.idNames, name, sum)
	}
}

func (c *content) addFigure(s *scanner, sum uint64) {
	if c.tokens <= shortResult && s.kind == numberToken {
		if bytes.Count(s.token, []byte("-")) == 2 { // a date is no id
			c.prose = mix(c.prose, sum)
			return
		}
		c.measured = c.measured || isAssignment(s.gap) || bytes.HasPrefix(s.text[s.end:], []byte("%"))
	}
	c.figures = mix(c.figures, sum)
	c.figureCount++
}

func (c *content) hash() uint64 {
	sum := c.prose
	// In a receipt such as "queued as 1042 at 10:15:02" the only figure is an id.
	receipt := c.stamped && c.tokens <= shortResult && len(c.idNames) == 0 && c.figureCount == 1 && !c.measured
	if !receipt {
		sum = mix(sum, c.figures)
	}
	if c.listed || c.words == 0 && !c.stamped {
		sum = mix(sum, c.ids)
	}
	return sum
}
