package replay

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/reins/reins/schemas"
)

const (
	maxDifferenceDepth = 32
	excerpt            = 80
)

// Difference says in a few words where two JSON values first differ.
func Difference(was, now []byte) string {
	a, b := gjson.ParseBytes(was), gjson.ParseBytes(now)
	var path []string
	for len(path) < maxDifferenceDepth && ((a.IsObject() && b.IsObject()) || (a.IsArray() && b.IsArray())) {
		key, x, y, found := firstDifferentMember(a, b)
		if !found {
			break
		}
		path, a, b = append(path, schemas.Clip(key, excerpt)), x, y
	}
	if a.Raw == b.Raw {
		return "the values differ in a part that is not stored, such as a secret-named field"
	}
	where := "the value"
	if len(path) > 0 {
		where = strings.Join(path, ".")
	}
	same := 0
	for same < min(len(a.Raw), len(b.Raw)) && a.Raw[same] == b.Raw[same] {
		same++
	}
	return fmt.Sprintf("%s was %s and is now %s", where, near(a.Raw, same), near(b.Raw, same))
}

func firstDifferentMember(a, b gjson.Result) (key string, x, y gjson.Result, found bool) {
	var keys []string
	members := func(v gjson.Result) map[string]gjson.Result {
		m := map[string]gjson.Result{}
		v.ForEach(func(key, value gjson.Result) bool {
			keys, m[key.String()] = append(keys, key.String()), value
			return true
		})
		return m
	}
	inA, inB := members(a), members(b)
	for _, key := range keys {
		if inA[key].Raw != inB[key].Raw {
			return key, inA[key], inB[key], true
		}
	}
	return "", x, y, false
}

// near returns a short piece of text that shows the byte at offset.
func near(text string, offset int) string {
	if text == "" {
		return "absent"
	}
	if offset > excerpt/2 {
		text = "…" + strings.ToValidUTF8(text[offset-excerpt/4:], "")
	}
	return schemas.Clip(text, excerpt)
}
