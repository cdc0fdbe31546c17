package replica

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBucketCountsTheDurationsUpToItsBound(t *testing.T) {
	var l latencies
	durations := []time.Duration{0, time.Hour}
	for _, b := range l.snapshot().Buckets {
		durations = append(durations, b.Max-1, b.Max, b.Max+1)
	}
	for _, d := range durations {
		l.observe(d)
	}
	h := l.snapshot()
	require.EqualValues(t, len(durations), h.Count)
	for _, b := range h.Buckets {
		var want uint64
		for _, d := range durations {
			if d <= b.Max {
				want++
			}
		}
		require.Equal(t, want, b.Count, "up to %v", b.Max)
	}
}
