package main

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnInterruptEndsTheWaitForStandardInput(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, typed := io.Pipe()
	t.Cleanup(func() { assert.NoError(t, typed.Close()) })
	go func() {
		defer interrupt()
		_, err := io.WriteString(typed, "{") // returns once it has been read
		assert.NoError(t, err)
	}()
	reader := logReader{stdin: stdin, progress: io.Discard, fail: func(err error) { assert.NoError(t, err, "an interrupt is no fault of the file") }}
	reader.read(ctx, []logFile{{stdinName, true}})
	assert.Error(t, ctx.Err())
}
