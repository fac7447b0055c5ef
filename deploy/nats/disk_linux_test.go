package nats_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reins/reins"
)

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	dir, f := t.TempDir(), newFiller(50)
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
		t.Skip("this user may not mount a small disk: ", err)
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	j := open(t, dir, reins.WithMaxStore(1<<30))
	_, err := f.run(t, j)
	require.ErrorContains(t, err, "no space left on device")
	require.ErrorIs(t, err, reins.ErrFull)
	j.Close()

	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_REMOUNT, "size=64m"))
	j = open(t, dir)
	f.requireRecorded(t, j)
	f.requireFinishes(t, j)
}
