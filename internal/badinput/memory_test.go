package badinput_test

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// The tests of this package do not run in parallel, so the process's memory is that of one.

const mib = 1 << 20

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

// requireHoldsAtMost caps what run leaves in memory.
func requireHoldsAtMost(t *testing.T, limit int64, run func()) {
	t.Helper()
	before := liveBytes()
	run()
	held := liveBytes() - before
	t.Logf("holds %d MiB", held/mib)
	require.LessOrEqual(t, held, limit)
}

// requireAllocatesAtMost caps all that run allocates, whether it is kept or not.
func requireAllocatesAtMost(t *testing.T, limit uint64, run func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	require.LessOrEqual(t, after.TotalAlloc-before.TotalAlloc, limit)
}

// requirePeaksAtMost caps what any collection during run finds alive.
func requirePeaksAtMost(t *testing.T, limit int64, run func()) {
	t.Helper()
	defer debug.SetGCPercent(debug.SetGCPercent(10))
	before := liveBytes()
	var w peakWatch
	w.sample(0)
	run()
	w.stopped.Store(true)
	t.Logf("peaks at %d MiB", (w.peak.Load()-before)/mib)
	require.LessOrEqual(t, w.peak.Load()-before, limit)
}

type peakWatch struct {
	peak    atomic.Int64
	stopped atomic.Bool
}

// sample has itself called again after the next collection.
func (w *peakWatch) sample(int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	w.peak.Store(max(w.peak.Load(), int64(live[0].Value.Uint64())))
	if !w.stopped.Load() {
		runtime.AddCleanup(new([64]byte), w.sample, 0)
	}
}
