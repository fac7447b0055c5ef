package reins_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLibraryLinksNoTelemetryAndNoCLI(t *testing.T) {
	t.Parallel()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "reins/consumers/alerts\n")
	assert.NotRegexp(t, "prometheus|opentelemetry|grpc|protobuf|cobra|pflag|standard-webhooks", string(packages))
}
