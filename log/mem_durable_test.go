package log

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/fsio"
)

func TestMemDurableHoldsOnlyWhatWasSynced(t *testing.T) {
	m := NewMemStorage()
	for _, dir := range []string{"a", "b"} {
		require.NoError(t, fsio.MkdirAll(m, dir))
		require.NoError(t, fsio.WriteFile(m, dir+"/file", []byte("synced")))
	}
	f, err := m.Open("a/file")
	require.NoError(t, err)
	_, err = f.WriteAt([]byte("WRITTEN"), 3)
	require.NoError(t, err)
	unnamed, err := m.Create("a/unnamed")
	require.NoError(t, err)
	require.NoError(t, unnamed.Sync())

	durable := m.Durable("a")
	for storage, want := range map[*MemStorage]string{durable: "synced", m: "synWRITTEN"} {
		got, err := fsio.ReadFile(storage, "a/file")
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
	for _, name := range []string{"a/unnamed", "b/file"} {
		_, err = durable.Open(name)
		require.ErrorIs(t, err, fs.ErrNotExist, name)
	}
}
