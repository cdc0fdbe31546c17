package log

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
)

// dirtyHistory builds a log in which a pass rewrites one segment, merges several, and drops a tombstone.
func dirtyHistory(f *fixture) (m logModel) {
	add := func(epoch int32, texts ...string) {
		b := pairs(m.nextOf(int64(len(m.history)%modelProducers)), texts...)
		f.append(b, epoch)
		m = m.with(b)
	}
	add(1, "gone=1", "gone")
	f.compact()
	for i := range 30 {
		if i < 8 {
			add(1, fmt.Sprintf("own%d=%0100d", i, i), "k=0")
		} else {
			add(int32(i/10+1), fmt.Sprintf("k=%050d", i))
		}
	}
	m.committed = m.end()
	return m
}

func TestACrashDuringCompactionLosesNoSurvivor(t *testing.T) {
	for _, name := range []string{"all", "all but the tail", "checkpoint lost too"} {
		t.Run(name, func(t *testing.T) {
			sweep(t, func(n int, seed uint64) bool {
				f := newFixture(t, smallSegments)
				m := dirtyHistory(f)
				require.NoError(t, f.Sync())
				c := Compaction{Committed: f.End(), TombstonesBefore: 2, TombstoneAge: atOnce}
				if name == "all but the tail" {
					c.Committed = f.state.active().base
				}
				before := f.records()
				want := survivors(before, c.Committed, 2)
				interrupted := f.crashAfter(n, seed, func() error { return f.Compact(context.Background(), c) })
				if name == "checkpoint lost too" {
					f.remove(f.files("checkpoint")...)
				}
				f.crashAfter(n%7, seed, func() error { return f.tryOpen(context.Background()) })
				f.open()

				require.Equal(t, Intact, f.Damage())
				require.Subset(t, before, f.records())
				require.Subset(t, f.records(), want)
				if name != "checkpoint lost too" && (!interrupted || f.Compacted() > 2) {
					require.Equal(t, c.Committed, f.Compacted())
					require.Equal(t, want, f.records())
				}
				m.adopt(f).requireMatch(f)
				for range 2 {
					require.NoError(t, f.Compact(context.Background(), c))
				}
				require.Equal(t, want, f.records())
				require.Equal(t, f.files(""), f.files(".log", ".index", ".producers", "checkpoint", "checkpoint.tmp"))
				requireStable(f, m.adopt(f), seed)
				return interrupted
			})
		})
	}
}

func TestAFileThatOnlyResemblesASwapReplacesNoSegment(t *testing.T) {
	f := newFixture(t, smallSegments)
	dirtyHistory(f)
	want, backup := f.records(), swap{0, f.End(), 1}.name()
	backup.kind += ".bak"
	require.NoError(t, f.dir.touch(backup))
	require.NoError(t, f.Close())
	f.remove(f.files("checkpoint")...)
	f.open()
	require.Equal(t, want, f.records())
	require.Len(t, f.files(".bak"), 1)
}

func TestAFullDiskAtAnyStepLeavesTheLogUsable(t *testing.T) {
	for n, full := 0, true; full; n++ {
		f := newFixture(t, smallSegments)
		m := dirtyHistory(f)
		require.NoError(t, f.Sync())
		want, left := survivors(f.records(), f.End(), 0), n
		f.disk.Intercept(func(op Op, _ string) error {
			if op != OpWrite && op != OpCreate {
				return nil
			}
			if left--; left < 0 {
				return ErrStorageFull
			}
			return nil
		})
		if err := f.Compact(t.Context(), f.everything()); left < 0 {
			require.ErrorIs(t, err, ErrStorageFull)
		}
		full = left < 0
		f.disk.Intercept(nil)
		require.Equal(t, f.files(""), f.files(".log", ".index", ".producers", "checkpoint"))
		require.Subset(t, f.records(), want)
		requireStable(f, m.adopt(f), uint64(n))
		require.NoError(t, f.Compact(t.Context(), Compaction{Committed: m.end()}))
	}
}

func TestATruncationDuringAPassKeepsWhatItUncovers(t *testing.T) {
	f := newFixture(t, smallSegments)
	f.put("a=old")
	f.put(cycle(40, 40)...)
	f.put("a=new")
	f.onFirst(OpCreate, string(kindDraft), func() { require.NoError(t, f.Truncate(41)) })
	f.compact()
	require.Equal(t, "a=old", f.texts()[0])
	require.Zero(t, f.Compacted())
	require.Empty(t, f.files(".tmp"))

	f.compact()
	require.NoError(t, f.Truncate(30))
	f.restart()
	require.EqualValues(t, 30, f.Compacted())
}

func TestADeletionDuringAPassDoesNotUndoIt(t *testing.T) {
	f := newFixture(t, smallSegments)
	f.put(cycle(100, 2)...)
	f.onFirst(OpSync, string(kindDraft), func() { require.NoError(t, f.DeleteBefore(30)) })
	f.compact()
	f.kill()
	require.Equal(t, []string{"k0=98", "k1=99"}, f.texts())
	require.Equal(t, [2]int64{30, 100}, [2]int64{f.Start(), f.Compacted()})
}

func TestCloseAndCancellationStopAPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, smallSegments)
		f.put(cycle(100, 2)...)
		ctx, cancel := context.WithCancel(t.Context())
		f.onFirst(OpCreate, string(kindDraft), cancel)
		require.ErrorIs(t, f.Compact(ctx, f.everything()), context.Canceled)

		closed := make(chan error)
		f.onFirst(OpCreate, string(kindDraft), func() {
			go func() { closed <- f.Close() }()
			synctest.Wait()
		})
		require.ErrorIs(t, f.Compact(t.Context(), f.everything()), errcode.ErrClosed)
		require.NoError(t, <-closed)
		require.Empty(t, f.files(".tmp"))
		f.open()
		require.Equal(t, cycle(100, 2), f.texts())
	})
}

func TestCompactionDoesNotLaunderDamage(t *testing.T) {
	f := newFixture(t, smallSegments)
	f.put(cycle(100, 2)...)
	f.restart()
	f.flip(f.files(".log")[1], 100, 1)
	require.ErrorIs(t, f.Compact(t.Context(), f.everything()), ErrCorrupt)
	require.Equal(t, Corrupt, f.Damage())
}

func TestReadersSeeEveryKeyWhileAppendsAndPassesRun(t *testing.T) {
	const keys = 5
	f := newFixture(t, smallSegments)
	f.options.Files = NewFileCache(1)
	f.restart()
	f.put(cycle(keys, keys)...)
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		for ctx.Err() == nil {
			f.compact()
		}
	})
	wg.Go(func() {
		for ctx.Err() == nil {
			seen := map[string]bool{}
			for next := int64(0); next < f.End(); {
				data, err := f.Read(nil, next, f.End(), 300)
				require.NoError(t, err)
				for _, r := range recordsOf(t, splitBatches(t, data), next) {
					seen[string(r.Key)] = true
				}
				for _, b := range splitBatches(t, data) {
					next = b.NextOffset()
				}
			}
			require.Len(t, seen, keys)
		}
	})
	for f.Compacted() < 5000 && !t.Failed() {
		f.put(cycle(keys, keys)...)
		require.NoError(t, f.Sync())
	}
	require.Equal(t, Intact, f.Damage())
}
