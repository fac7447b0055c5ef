package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reins/reins/adapters/stepapi"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/schemas"
)

func TestTheReportOfARunMasksSecrets(t *testing.T) {
	t.Parallel()
	const key = "sk-abcdefghijklmnopqrstuvwxyz"
	var out strings.Builder
	a := &app{stdout: &out, stderr: &out, json: true}
	err := a.reportRun(stepapi.Run{
		Summary: schemas.Summary{ID: "r", Status: schemas.Finished, Reason: schemas.AbortedByModel, Message: key},
		Output:  []byte(`"` + key + `"`),
		Partial: engine.Partial{
			Summary: key, Remaining: []string{key}, Abort: &schemas.Abort{Reason: key},
			Done: []engine.StepReport{{Kind: schemas.KindTool, Result: []byte(`{"passphrase":"` + key + `","token":"abcdef"}`)}},
		},
	}, 0, true)
	assert.Equal(t, exitStatus(exitHalted), err)
	assert.Contains(t, out.String(), `"output":"[secret]"`)
	assert.NotContains(t, out.String(), "abcdef")
}
