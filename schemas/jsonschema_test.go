package schemas_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/schemas"
)

var update = flag.Bool("update", false, "write the JSON Schemas again")

func TestSchemaFilesAreCurrent(t *testing.T) {
	all, err := schemas.JSONSchemas()
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.RemoveAll("json"))
		require.NoError(t, os.Mkdir("json", 0o755))
	}
	for name, schema := range all {
		want, err := json.MarshalIndent(schema, "", "  ")
		require.NoError(t, err)
		path := filepath.Join("json", name+".json")
		if *update {
			require.NoError(t, os.WriteFile(path, append(want, '\n'), 0o644))
		}
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.JSONEq(t, string(want), string(got), "%s has drifted from the Go types: run go generate ./schemas", path)
	}
	files, err := os.ReadDir("json")
	require.NoError(t, err)
	assert.Len(t, files, len(all), "a schema has no type")
}
