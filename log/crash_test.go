package log

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// crashCase is a call during which the machine dies.
type crashCase struct {
	// call returns what the log should hold if it succeeds.
	call func(f *fixture, before logModel) (logModel, error)
	// durable is set if the call promises that its result survives.
	durable bool
}

// produce appends batches from two producers, in a new epoch.
func produce(f *fixture, m logModel, n int) (logModel, error) {
	epoch := m.lastEpoch() + 1
	for i := range n {
		b := stamped(batchOf(m.nextOf(int64(i%modelProducers)), 100, int64(epoch), int64(i)), m.end(), epoch)
		m = m.with(b)
		if _, err := f.Append(slices.Clone(b), epoch); err != nil {
			return m, err
		}
	}
	return m, nil
}

// crashHistories build the logs that the calls start from. Each but the first ends at offset 28.
func crashHistories() map[string]func(f *fixture) logModel {
	grow := func(f *fixture, m logModel, n int) logModel {
		m, err := produce(f, m, n)
		require.NoError(f.t, err)
		return m
	}
	return map[string]func(f *fixture) logModel{
		"new":      func(*fixture) logModel { return logModel{} },
		"unsynced": func(f *fixture) logModel { return grow(f, grow(f, logModel{}, 7), 7) },
		"reopened": func(f *fixture) logModel {
			m := grow(f, grow(f, logModel{}, 7), 7)
			f.restart()
			return m
		},
		"trimmed, with a tail": func(f *fixture) logModel {
			m := grow(f, logModel{}, 10)
			m.start = 8
			require.NoError(f.t, f.DeleteBefore(m.start))
			return grow(f, m, 4)
		},
	}
}

func crashCases() map[string]crashCase {
	then := func(n int, finish func(*Log) error) func(*fixture, logModel) (logModel, error) {
		return func(f *fixture, m logModel) (logModel, error) {
			m, err := produce(f, m, n)
			if err != nil {
				return m, err
			}
			return m, finish(f.Log)
		}
	}
	cases := map[string]crashCase{
		"append and roll": {call: then(5, func(*Log) error { return nil })},
		"sync":            {call: then(2, (*Log).Sync), durable: true},
		"checkpoint":      {call: then(2, (*Log).Checkpoint), durable: true},
		"close":           {call: then(1, (*Log).Close), durable: true},
	}
	for _, offset := range []int64{3, 8, 12, 15, 28} {
		cases[fmt.Sprint("truncate to ", offset)] = crashCase{durable: true, call: func(f *fixture, m logModel) (logModel, error) {
			return m.cut(offset), f.Truncate(offset)
		}}
	}
	for _, offset := range []int64{12, 21, 28} {
		cases[fmt.Sprint("delete before ", offset)] = crashCase{durable: true, call: func(f *fixture, m logModel) (logModel, error) {
			return logModel{start: min(offset, m.end()), history: m.history}, f.DeleteBefore(offset)
		}}
	}
	for _, offset := range []int64{5, 40} {
		cases[fmt.Sprint("reset to ", offset)] = crashCase{durable: true, call: func(f *fixture, _ logModel) (logModel, error) {
			return logModel{start: offset}, f.Reset(offset)
		}}
	}
	return cases
}

// crashAfter lets n operations that change something through, and then crashes. Seed 0 only kills the
// process. It reports whether call was cut short; if not, the crash follows it.
func (f *fixture) crashAfter(n int, seed uint64, call func() error) (interrupted bool) {
	return f.crashAfterAllBut([]Op{OpOpen, OpRead, OpList}, n, seed, call)
}

// crashAfterAllBut is crashAfter with a choice of the operations that do not count.
func (f *fixture) crashAfterAllBut(uncounted []Op, n int, seed uint64, call func() error) (interrupted bool) {
	disk := f.disk
	crash := func() {
		if f.disk = disk.Kill(); seed > 0 {
			f.disk = f.disk.PowerOff(seed)
		}
	}
	disk.Intercept(func(op Op, _ string) error {
		if slices.Contains(uncounted, op) {
			return nil
		}
		if n--; n < 0 {
			crash()
			return errors.New("crashed")
		}
		return nil
	})
	err := call()
	if n >= 0 {
		require.NoError(f.t, err)
		crash()
	}
	return n < 0
}

const crashSeeds = 4

// sweepsAreThinned reports whether to try one seed at each step. The race detector makes a sweep ten
// times slower, and has nothing to find in its single goroutine.
func sweepsAreThinned() bool {
	info, ok := debug.ReadBuildInfo()
	return testing.Short() || ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// sweep calls try with ever later crashes, until it is no longer interrupted.
func sweep(t *testing.T, try func(n int, seed uint64) (interrupted bool)) {
	n, seed := 0, uint64(0)
	defer func() {
		if t.Failed() {
			t.Logf("crashed after %d operations, with seed %d", n, seed)
		}
	}()
	thinned := sweepsAreThinned()
	for interrupted := true; interrupted; n++ {
		for i := range crashSeeds {
			if !thinned || i == n%crashSeeds {
				seed = uint64(i * (1 + n*crashSeeds))
				interrupted = try(n, seed)
			}
		}
	}
}

// requireStable checks that what recovery reported was durable, and that the log is of use.
func requireStable(f *fixture, m logModel, seed uint64) {
	m.requireMatch(f)
	damage := f.Damage()
	require.NotEqual(f.t, Corrupt, damage)
	f.powerOff(seed)
	m.requireMatch(f)
	require.Equal(f.t, damage, f.Damage())
	m, err := produce(f, m, 2)
	require.NoError(f.t, err)
	require.NoError(f.t, f.Sync())
	f.powerOff(seed)
	m.requireMatch(f)
}

func TestACrashAfterAnyFileOperationLeavesTheLogWhole(t *testing.T) {
	for historyName, history := range crashHistories() {
		for name, c := range crashCases() {
			t.Run(historyName+"/"+name, func(t *testing.T) {
				sweep(t, func(n int, seed uint64) bool { return c.try(t, history, n, seed) })
			})
		}
	}
}

func (c crashCase) try(t *testing.T, history func(*fixture) logModel, n int, seed uint64) bool {
	f := newFixture(t, smallSegments)
	before := history(f)
	synced := f.Synced()
	var after logModel
	interrupted := f.crashAfter(n, seed, func() (err error) {
		after, err = c.call(f, before)
		return err
	})
	f.open()
	want := after
	if interrupted || !c.durable {
		if f.Start() != after.start || f.End() > after.end() {
			want = before
		}
		if before.start == after.start {
			synced = min(synced, after.end())
		} else if f.Start() == after.start {
			synced = after.end()
		}
		require.GreaterOrEqual(t, f.End(), synced)
		want = want.cut(f.End())
	}
	requireStable(f, want, seed)
	return interrupted
}

func TestACrashDuringRecoveryLosesNothingAndHidesNoCut(t *testing.T) {
	for name, history := range crashHistories() {
		if name == "new" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			sweep(t, func(n int, seed uint64) bool {
				f := newFixture(t, smallSegments)
				m, err := produce(f, history(f), 5)
				require.NoError(t, err)
				f.disk = f.disk.Kill()
				f.flip(fixtureDir+"/"+fileName{30, kindSegment}.String(), 400, 1)
				interrupted := f.crashAfter(n, seed, func() error { return f.tryOpen(context.Background()) })
				f.open()
				if seed == 0 || !interrupted {
					require.Equal(t, TornTail, f.Damage())
					require.EqualValues(t, 32, f.End())
				}
				requireStable(f, m.cut(f.End()), seed)
				return interrupted
			})
		})
	}
}

func TestACrashDuringRepairKeepsTheMarkAndTheDamagedFiles(t *testing.T) {
	for name, pos := range map[string]int{"first batch": 100, "later batch": 400} {
		t.Run(name, func(t *testing.T) {
			sweep(t, func(n int, seed uint64) bool {
				f := newFixture(t, smallSegments)
				m := crashHistories()["reopened"](f)
				segments := f.files(".log")
				f.flip(segments[2], pos, 1)
				atRisk := f.snapshotFiles()
				_, err := f.Read(nil, 0, f.End(), 1<<20)
				require.ErrorIs(t, err, ErrCorrupt)

				interrupted := f.crashAfter(n, seed, f.Repair)
				f.open()
				require.True(t, interrupted || f.Damage() == Intact)
				require.NoError(t, f.Repair())
				var kept [][]byte
				for _, path := range f.files(".damaged-1", ".damaged-2") {
					kept = append(kept, f.readFile(path))
				}
				for _, path := range segments[2:] {
					require.Contains(t, kept, atRisk[path])
				}
				requireStable(f, m.cut(12+2*int64(pos/len(m.history[0]))), seed)
				return interrupted
			})
		})
	}
}

func TestACrashDuringTheLoadAfterACleanStopLosesNothingAndLeavesNoFalseMark(t *testing.T) {
	// A load that finds the files as they were left only removes the mark. The others also write.
	meanwhile := map[string]struct {
		change func(f *fixture)
		want   Damage
	}{
		"untouched":       {func(*fixture) {}, Intact},
		"checkpoint lost": {func(f *fixture) { f.remove(f.files(string(kindCheckpoint))...) }, Intact},
		"junk at the end": {func(f *fixture) {
			f.edit(slices.Max(f.files(".log")), func(data []byte) []byte { return append(data, "junk"...) })
		}, TornTail},
	}
	for _, history := range []string{"unsynced", "trimmed, with a tail"} {
		for name, c := range meanwhile {
			t.Run(history+"/"+name, func(t *testing.T) {
				sweep(t, func(n int, seed uint64) bool {
					f := newFixture(t, smallSegments)
					m := crashHistories()[history](f)
					f.close()
					c.change(f)
					require.True(t, f.markedClosed())
					atStop := f.snapshotFiles()

					interrupted := f.crashAfterAllBut(nil, n, seed, func() error { return f.tryOpen(context.Background()) })
					marked := f.markedClosed()
					if marked && seed == 0 { // After a power loss nothing is unsynced, so the mark is true anyway.
						require.Equal(t, atStop, f.snapshotFiles(), "the mark outlived a change")
					}
					trusted := !slices.Contains(f.record(".log", f.open), OpSync)
					if !marked || name == "untouched" {
						require.Equal(t, marked, trusted, "the mark, and only the mark, spares the sync")
					}
					require.False(t, f.markedClosed())
					require.Equal(t, c.want, f.Damage())
					requireStable(f, m, seed)
					return interrupted
				})
			})
		}
	}
}

func (f *fixture) markedClosed() bool { return len(f.files("."+string(markClosed))) > 0 }

func TestACleanStopIsNotTrustedAfterTheNextRunCrashes(t *testing.T) {
	f := newFixture(t, smallSegments)
	m := crashHistories()["reopened"](f)
	f.close()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, f.tryOpen(ended), context.Canceled)
	f.open()

	// The process dies when the file has been cut but not synced, so the log looks clean.
	disk, cut := f.disk, false
	disk.Intercept(func(op Op, _ string) error {
		if cut {
			f.disk = disk.Kill()
		}
		cut = op == OpTruncate
		return nil
	})
	require.Error(t, f.Truncate(26))
	require.Contains(t, f.record(".log", f.open), OpSync)
	requireStable(f, m.cut(26), 1)
}

func TestRecoveryStopsWhenItsContextEnds(t *testing.T) {
	f := newFixture(t, smallSegments)
	m := crashHistories()["unsynced"](f)
	f.disk = f.disk.Kill()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.disk.Intercept(func(op Op, _ string) error {
		if op == OpRead {
			cancel()
		}
		return nil
	})
	f.options.Files = NewFileCache(4)
	require.ErrorIs(t, f.tryOpen(ctx), context.Canceled)
	require.Zero(t, f.options.Files.taken)
	f.open()
	requireStable(f, m, 1)
}
