//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFencingCanStillBeTakenOut(t *testing.T) {
	_, err := withoutFence()
	require.NoError(t, err)
}
