package log

import (
	"errors"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/fsio"
)

// memSyncedFile returns an open file whose name and content are durable.
func memSyncedFile(t *testing.T, m *MemStorage, name, content string) File {
	t.Helper()
	require.NoError(t, fsio.WriteFile(m, name, []byte(content)))
	f, err := m.Open(name)
	require.NoError(t, err)
	return f
}

func memWrite(t *testing.T, f File, content string, off int64) {
	t.Helper()
	_, err := f.WriteAt([]byte(content), off)
	require.NoError(t, err)
}

func memRead(t *testing.T, m *MemStorage, name string) string {
	t.Helper()
	data, err := fsio.ReadFile(m, name)
	require.NoError(t, err)
	return string(data)
}

func TestMemKillKeepsWritesFreesLocksAndCutsOffTheDead(t *testing.T) {
	m := NewMemStorage()
	lock, err := m.Lock(".")
	require.NoError(t, err)
	f, err := m.Create("a")
	require.NoError(t, err)
	memWrite(t, f, "unsynced", 0)
	m.Intercept(func(Op, string) error { return errors.New("not inherited") })

	next := m.Kill()
	_, err = next.Lock(".")
	require.NoError(t, err)

	_, err = f.WriteAt([]byte("late"), 0)
	require.ErrorIs(t, err, errMemKilled)
	for _, err := range []error{f.Sync(), f.Truncate(0), lock.Close(), m.Remove("a"), m.PowerOff(1).Mkdir("d")} {
		require.ErrorIs(t, err, errMemKilled)
	}
	require.Equal(t, "unsynced", memRead(t, next, "a"))
	_, err = next.Lock(".")
	require.ErrorIs(t, err, ErrLocked)
}

func TestMemKillFailsACallThatWasStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemStorage()
		f := memSyncedFile(t, m, "a", "old")
		m.Intercept(func(op Op, _ string) error {
			if op == OpWrite {
				time.Sleep(time.Hour)
			}
			return nil
		})
		result := make(chan error)
		go func() {
			_, err := f.WriteAt([]byte("new"), 0)
			result <- err
		}()
		synctest.Wait()
		require.Equal(t, "old", memRead(t, m, "a"), "other calls go on during the stall")
		next := m.Kill()
		require.ErrorIs(t, <-result, errMemKilled)
		require.Equal(t, "old", memRead(t, next, "a"))
	})
}

func TestMemInterceptSeesAndFailsEveryOperation(t *testing.T) {
	m := NewMemStorage()
	f := memSyncedFile(t, m, "a", "kept")
	injected := errors.New("injected")
	var seen []string
	m.Intercept(func(op Op, name string) error {
		seen = append(seen, op.String()+" "+name)
		return injected
	})
	_, openErr := m.Open("a")
	_, createErr := m.Create("a")
	_, listErr := m.List(".")
	_, lockErr := m.Lock(".")
	_, readErr := f.ReadAt(make([]byte, 1), 0)
	_, writeErr := f.WriteAt([]byte("x"), 0)
	for _, err := range []error{
		openErr, createErr, listErr, lockErr, readErr, writeErr,
		f.Truncate(0), f.Sync(), m.Mkdir("d"), m.Rename("a", "b"), m.Remove("a"), m.SyncDir("."),
	} {
		require.ErrorIs(t, err, injected)
	}
	require.Equal(t, []string{
		"open a", "create a", "list .", "lock .", "read a", "write a",
		"truncate a", "sync a", "mkdir d", "rename b", "remove a", "syncdir .",
	}, seen)
	m.Intercept(nil)
	require.Equal(t, "/a=kept ", memDump(t, m, "/"))
}

func TestMemFillsUpAndRecoversWhenSpaceIsFreed(t *testing.T) {
	m := NewMemStorage()
	m.SetCapacity(10)
	hog := memSyncedFile(t, m, "hog", "123456")
	f := memSyncedFile(t, m, "a", "")

	n, err := f.WriteAt([]byte("abcdef"), 0)
	require.ErrorIs(t, err, ErrStorageFull)
	require.Equal(t, 4, n)
	require.Equal(t, "abcd", memRead(t, m, "a"))
	memWrite(t, f, "AB", 0)

	require.NoError(t, m.Remove("hog"))
	require.ErrorIs(t, f.Truncate(5), ErrStorageFull, "the removed file is still open")
	require.NoError(t, hog.Close())
	memWrite(t, f, "efghij", 4)

	next := m.Kill()
	require.ErrorIs(t, fsio.WriteFile(next, "b", []byte("x")), ErrStorageFull)
	require.NoError(t, fsio.WriteFile(next, "a", nil))
	require.NoError(t, fsio.WriteFile(next, "b", []byte("0123456789")))
}

func TestMemRefusesWhatNoDiskWouldDo(t *testing.T) {
	m := NewMemStorage()
	f := memSyncedFile(t, m, "a", "")
	_, err := f.WriteAt([]byte("x"), 1<<62)
	require.ErrorIs(t, err, ErrStorageFull)
	_, err = m.List("")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorIs(t, m.Mkdir("/"), fs.ErrExist)
	require.ErrorIs(t, m.Remove("."), fs.ErrInvalid)
}

func TestMemForgetsHistoryOnceItIsSynced(t *testing.T) {
	m := NewMemStorage()
	for range 10 {
		require.NoError(t, fsio.MkdirAll(m, "d"))
		require.NoError(t, fsio.WriteFile(m, "d/a", []byte("x")))
		require.NoError(t, m.Remove("d"))
	}
	f := memSyncedFile(t, m, "a", "x")
	require.Empty(t, f.(*memFile).node.content.history)
	require.Empty(t, m.tree.unsynced)
	require.Empty(t, m.tree.root.dir.latest)
	require.EqualValues(t, 1, m.tree.used)
}

func BenchmarkMemAppendAndSync(b *testing.B) {
	f, err := NewMemStorage().Create("a")
	require.NoError(b, err)
	p := make([]byte, 1000)
	b.SetBytes(int64(len(p)))
	b.ReportAllocs()
	for off := int64(0); b.Loop(); off += int64(len(p)) {
		if off > 64<<20 {
			off = 0
			require.NoError(b, f.Truncate(0))
		}
		if _, err := f.WriteAt(p, off); err != nil || f.Sync() != nil {
			b.Fatal("write or sync failed")
		}
	}
}
