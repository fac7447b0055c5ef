package secrets_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reins/reins/internal/secrets"
)

func TestSecretNamedFieldsAreMasked(t *testing.T) {
	for args, want := range map[string]string{
		`{"password":"a\"b\\","n":1}`:                      `{"password":"[secret]","n":1}`,
		`[{"X-Api-Key" : 12.5e3},{"clientSecret":""}]`:     `[{"X-Api-Key" : "[secret]"},{"clientSecret":"[secret]"}]`,
		`"{\"token\":\"abc\"}"`:                            `"{\"token\":\"[secret]\"}"`,
		`{"max_tokens":5,"page_token":"p","a":"password"}`: `{"max_tokens":5,"page_token":"p","a":"password"}`,
		`{"password":{"type":"string"}}`:                   `{"password":{"type":"string"}}`,
	} {
		assert.Equal(t, want, string(secrets.MaskFields([]byte(args))))
	}
}

func TestWhatLooksLikeASecretIsMasked(t *testing.T) {
	tail := strings.Repeat("A1b2", 10)
	for text, want := range map[string]string{
		"use sk-" + tail + " now":         "use [secret] now",
		"ghp_" + tail:                     "[secret]",
		"Authorization: Bearer " + tail:   "Authorization: Bearer [secret]",
		"postgres://app:hunter2@db/x":     "postgres://app:[secret]@db/x",
		"export DB_PASSWORD=hunter2; run": "export DB_PASSWORD=[secret]; run",
		"a task-list of the keys, by me":  "a task-list of the keys, by me",
	} {
		assert.Equal(t, want, secrets.MaskText(text))
	}
}

func FuzzMaskFieldsKeepsJSONValid(f *testing.F) {
	f.Add(`{"password":"a\\","b":[{"token":-1}]}`)
	f.Add(`"{\"api_key\":1}"`)
	f.Fuzz(func(t *testing.T, text string) {
		if masked := secrets.MaskFields([]byte(text)); json.Valid([]byte(text)) {
			assert.True(t, json.Valid(masked), "%s", masked)
		}
	})
}
