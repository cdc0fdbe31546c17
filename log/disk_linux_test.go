package log

import (
	"bufio"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDiskCreatesPrivateFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "d")
	require.NoError(t, Disk().Mkdir(dir))
	f, err := Disk().Create(filepath.Join(dir, "a"))
	require.NoError(t, err)
	require.NoError(t, f.Close())
	lock, err := Disk().Lock(dir)
	require.NoError(t, err)
	require.NoError(t, lock.Close())
	for _, name := range []string{".", "a", ".lock"} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, name)
	}
}

func TestDiskNamesAFullDiskOrQuota(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT} {
		err := diskError(&fs.PathError{Op: "write", Path: "a", Err: errno})
		require.ErrorIs(t, err, ErrStorageFull)
		require.ErrorIs(t, err, errno)
	}
	require.NotErrorIs(t, diskError(syscall.EIO), ErrStorageFull)
}

func TestDiskLockExcludesAnotherProcessAndEndsWithIt(t *testing.T) {
	const dirVariable = "REPLOG_TEST_LOCK_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		lock, err := Disk().Lock(dir)
		require.NoError(t, err)
		_, _ = os.Stdout.WriteString("locked\n")
		_, _ = io.Copy(io.Discard, os.Stdin)
		require.NoError(t, lock.Close())
		return
	}
	dir := t.TempDir()
	holder := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	holder.Env = append(os.Environ(), dirVariable+"="+dir)
	_, err := holder.StdinPipe()
	require.NoError(t, err)
	stdout, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "locked\n", line)

	_, err = Disk().Lock(dir)
	require.ErrorIs(t, err, ErrLocked)
	require.ErrorContains(t, err, dir)

	require.NoError(t, holder.Process.Kill())
	require.Error(t, holder.Wait())
	lock, err := Disk().Lock(dir)
	require.NoError(t, err)
	require.NoError(t, lock.Close())
}
