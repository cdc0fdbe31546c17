package log

import (
	"context"
	"runtime"
	"runtime/metrics"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkCompactTenMillionKeys compacts a log on disk in which every tenth key was written twice.
func BenchmarkCompactTenMillionKeys(b *testing.B) {
	const keys, heapLimit = 10_000_000, 128 << 20
	for b.Loop() {
		b.StopTimer()
		l := New(b.TempDir(), Options{})
		appendKeys(b, l, keys, 1)
		appendKeys(b, l, keys, 10)
		require.NoError(b, l.Checkpoint())
		runtime.GC()
		b.StartTimer()

		passes := 0
		peak := peakHeap(func() {
			for ; l.Compacted() < l.End(); passes++ {
				require.NoError(b, l.Compact(b.Context(), Compaction{Committed: l.End()}))
			}
		})

		b.StopTimer()
		left := 0
		require.NoError(b, l.walk(context.Background(), 0, l.End(), func(batch Batch) { left += batch.Count() }))
		require.Equal(b, keys, left)
		require.NoError(b, l.Close())
		require.Less(b, peak, uint64(heapLimit))
		b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		b.ReportMetric(float64(passes), "passes")
		b.StartTimer()
	}
}

func appendKeys(b *testing.B, l *Log, keys, step int) {
	var builder Builder
	key, value := []byte("user-"), make([]byte, 16)
	for i := 0; i < keys; i += step {
		key = strconv.AppendInt(key[:len("user-")], int64(i), 10)
		builder.Add(Record{Key: key, Value: value})
		if builder.Count() == 500 {
			batch, err := builder.Finish(nil, NoCompression, nil)
			require.NoError(b, err)
			_, err = l.Append(batch, 1)
			require.NoError(b, err)
			builder.Reset(batch)
		}
	}
}

// peakHeap returns the most heap, garbage included, that it sees in use while run runs.
func peakHeap(run func()) uint64 {
	done, result := make(chan struct{}), make(chan uint64, 1)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		var peak uint64
		for tick := time.Tick(time.Millisecond); ; {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
			select {
			case <-tick:
			case <-done:
				result <- peak
				return
			}
		}
	}()
	func() {
		defer close(done)
		run()
	}()
	return <-result
}
