package log

import (
	"math"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAnUnwrittenLogDoesNoIO(t *testing.T) {
	f := newFixture(t, 0)
	require.Empty(t, f.record("", func() {
		f.Log = New(fixtureDir, f.options)
		require.Empty(t, f.contents())
		require.NoError(t, f.Sync())
		require.NoError(t, f.Truncate(0))
		require.NoError(t, f.Reset(0))
		require.NoError(t, f.Checkpoint())
		f.close()
	}))
}

func TestTheSteadyStateCostsOneOperationACall(t *testing.T) {
	f := newFixture(t, 0)
	require.Equal(t, []Op{OpMkdir, OpCreate, OpWrite}, f.record("", func() { f.fill(1, 1) }))
	sync := func() { require.NoError(t, f.Sync()) }
	require.Equal(t, []Op{OpSync, OpSyncDir, OpSyncDir}, f.record("", sync))
	require.Equal(t, slices.Repeat([]Op{OpWrite}, 500), f.record("", func() { f.fill(500, 1) }))
	require.Equal(t, []Op{OpSync}, f.record("", sync))
	require.Empty(t, f.record("", sync))
	for _, from := range []int64{f.End() - 2, f.End() - 101, 0} {
		require.Equal(t, []Op{OpRead}, f.record("", func() {
			_, err := f.Read(nil, from, f.End(), 10_000)
			require.NoError(t, err)
		}))
	}
	require.NoError(t, f.Checkpoint())
	require.Empty(t, f.record("", func() { require.NoError(t, f.Checkpoint()) }))
}

func diskLog(tb testing.TB) *Log {
	l := New(filepath.Join(tb.TempDir(), "log"), Options{})
	tb.Cleanup(func() { require.NoError(tb, l.Close()) })
	return l
}

func TestAppendingAndReadingTheTailDoNotAllocate(t *testing.T) {
	l, p := diskLog(t), Producer{ID: 1}
	b := batchOf(&p, 100, 1)
	var buf []byte
	require.Zero(t, testing.AllocsPerRun(200, func() {
		b.SetProducer(p)
		p.Sequence++
		at, err := l.Append(b, 1)
		if err == nil {
			buf, err = l.Read(buf[:0], at.Base, at.Next, 1<<20)
		}
		if err != nil || len(buf) != len(b) {
			t.Fatal(len(buf), err)
		}
	}))
}

func TestSealedIndexesLeaveMemoryEvenWithoutCheckpoints(t *testing.T) {
	f := newFixture(t, 1)
	for range 5 * maxUnsavedSegments {
		f.fill(1, 1)
		require.NoError(t, f.Sync())
	}
	inMemory := slices.DeleteFunc(slices.Clone(f.state.segments), func(s segment) bool { return s.index == nil })
	require.LessOrEqual(t, len(inMemory), maxUnsavedSegments)
}

func TestOffsetsOutsideTheLogAreRefused(t *testing.T) {
	f := newFixture(t, 0)
	f.fill(3, 1)
	require.NoError(t, f.DeleteBefore(2))
	for _, from := range []int64{-1, 1, 7} {
		_, err := f.Read(nil, from, math.MaxInt64, 1)
		require.ErrorIs(t, err, ErrOutOfRange)
	}
	require.ErrorIs(t, f.Truncate(-1), ErrOutOfRange)
	require.ErrorIs(t, f.Reset(-1), ErrOutOfRange)
	require.Len(t, f.contents(), 2)
}

func TestBadBatchesAreRefusedWhole(t *testing.T) {
	f := newFixture(t, 0)
	batches := f.fill(2, 5)
	good := stamped(batchOf(nil, 10, 1), 4, 5)
	flipped := stamped(batchOf(nil, 10, 1), 5, 5)
	flipped[len(flipped)-2] ^= 1
	for name, bad := range map[string]Batch{
		"bad CRC":       flipped,
		"short":         good[:len(good)-1],
		"lower offset":  stamped(batchOf(nil, 10, 1), 4, 5),
		"earlier epoch": stamped(batchOf(nil, 10, 1), 5, 4),
	} {
		require.ErrorIs(t, f.Replicate(slices.Concat(good, bad)), ErrInvalidBatch, name)
	}
	_, err := f.Append(flipped, 5)
	require.ErrorIs(t, err, ErrInvalidBatch)
	_, err = f.Append(good, 4)
	require.ErrorIs(t, err, ErrInvalidBatch)
	require.Equal(t, batches, f.contents())
}

func TestEpochEndNamesWhereToCut(t *testing.T) {
	f := newFixture(t, 0)
	require.NoError(t, f.Reset(10))
	type answer struct {
		found int32
		end   int64
	}
	ask := func(epoch int32) (a answer) {
		a.found, a.end = f.EpochEnd(epoch)
		return a
	}
	require.Equal(t, answer{0, 10}, ask(3))
	f.fill(1, 2)
	f.fill(2, 5)
	for epoch, want := range []answer{{0, 10}, {0, 10}, {2, 12}, {2, 12}, {2, 12}, {5, 16}, {5, 16}} {
		require.Equal(t, want, ask(int32(epoch)), "epoch %d", epoch)
	}
	require.Zero(t, f.EpochAt(9))
	require.Zero(t, f.EpochAt(16))
}

func TestAnEmptiedLogKeepsItsEndAndEpoch(t *testing.T) {
	f := newFixture(t, smallSegments)
	f.fill(7, 3)
	require.NoError(t, f.DeleteBefore(math.MaxInt64))
	require.Empty(t, f.files(".log", ".index", ".producers"))
	f.powerOff(1)
	require.Equal(t, [3]int64{14, 14, 3}, [3]int64{f.Start(), f.End(), int64(f.LastEpoch())})
	f.close()
	f.remove(f.files("checkpoint")...)
	f.open()
	require.Equal(t, Appended{Base: 14, Next: 15}, f.append(batchOf(nil, 1, 1), 3))
}

func TestAFollowerRestartsAtALeadersStartWithinABatch(t *testing.T) {
	leader, follower := newFixture(t, smallSegments), newFixture(t, smallSegments)
	batches := leader.fill(8, 1)
	require.NoError(t, follower.Replicate(batches[0]))
	require.NoError(t, leader.DeleteBefore(9))
	require.NoError(t, follower.Reset(leader.Start()))
	require.NoError(t, follower.Replicate(slices.Concat(leader.contents()...)))
	require.NoError(t, follower.Sync())
	follower.powerOff(1)
	require.EqualValues(t, 9, follower.Start())
	require.Equal(t, batches[4:], follower.contents())
}

func TestSegmentsRememberTheirLastAppendByTheLogsClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, smallSegments)
		var want []int64
		for range 3 {
			f.fill(2, 1)
			time.Sleep(time.Hour)
			f.fill(1, 1)
			want = append(want, time.Now().UnixMilli())
		}
		time.Sleep(time.Hour)
		times := func() (got []int64) {
			for _, s := range f.state.segments {
				got = append(got, s.appendedMilli)
			}
			return got
		}
		require.NoError(t, f.Truncate(f.End()-2))
		f.restart()
		require.Equal(t, want, times())
		f.remove(f.files("checkpoint")...)
		f.kill()
		require.Equal(t, append(want[:2], time.Now().UnixMilli()), times())
	})
}

func BenchmarkAppend(b *testing.B) {
	for name, records := range map[string]int{"1x100B": 1, "500x100B": 500} {
		b.Run(name, func(b *testing.B) {
			l, batch := diskLog(b), batchOf(nil, 100, make([]int64, records)...)
			b.SetBytes(int64(len(batch)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := l.Append(batch, 1); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	f := fixture{t: b, Log: diskLog(b)}
	f.SetSegmentBytes(8 << 20)
	for range 3000 {
		f.append(batchOf(nil, 100, make([]int64, 100)...), 1)
	}
	f.fill(1, 1)
	require.NoError(b, f.Checkpoint())
	for name, first := range map[string]int64{"tail": f.End() - 2, "catch-up": 0} {
		b.Run(name, func(b *testing.B) {
			var buf []byte
			var total int64
			b.ReportAllocs()
			for from := first; b.Loop(); total += int64(len(buf)) {
				var err error
				if buf, err = f.Read(buf[:0], from, math.MaxInt64, 1<<20); err != nil {
					b.Fatal(err)
				}
				for rest := buf; len(rest) > 0; {
					var batch Batch
					batch, rest, _ = NextBatch(rest)
					from = batch.NextOffset()
				}
				if from == f.End() {
					from = first
				}
			}
			b.SetBytes(total / int64(b.N))
		})
	}
}
