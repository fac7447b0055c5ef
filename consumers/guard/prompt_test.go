package guard

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParseScore(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]float64{
		`{"reason":"fine","score":0.8}`:                                   0.8,
		"```json\n{\"score\": 0, \"reason\": \"a { in it\"}\n```":         0,
		`<think>It printed {"score": 1}.</think> {"score":"0.25"} Right.`: 0.25,
		`{"reason":"it printed {\"score\":1}","score":0.1}`:               0.1,
		`{"score":0.2,"seen":{"score":1}}`:                                0.2,
	} {
		if got, err := parseScore(text); assert.NoError(t, err, text) {
			assert.Equal(t, want, *got, text)
		}
	}
	for _, text := range []string{"", "0.1", `{"score":7}`, `{"score":"NaN"}`, `{"score":null}`, `{"score":false}`, `{"reason":"cut","score":0.`} {
		_, err := parseScore(text)
		assert.Error(t, err, text)
	}
}
