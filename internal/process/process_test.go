//go:build unix

package process

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAResizedWindowDoesNotCutTheGraceShort(t *testing.T) {
	stdin, typed, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	cmd := exec.CommandContext(t.Context(), "cat")
	cmd.Stdin = stdin
	g, err := start(cmd)
	require.NoError(t, err)
	defer g.close()

	signals, stop := make(chan os.Signal), make(chan struct{})
	go func() {
		defer typed.Close() // the command then exits by itself
		stop <- struct{}{}
		for range 100 {
			signals <- syscall.SIGWINCH
		}
	}()
	exit, err := g.supervise(signals, stop, Patience{Grace: time.Hour})
	require.NoError(t, err)
	assert.Equal(t, Exit{}, exit)
}
