package speed_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/replog/replog"
)

func BenchmarkPipelined(b *testing.B) {
	for _, run := range []struct {
		name             string
		size, partitions int
		remote           bool
	}{
		{name: "100B", size: 100, partitions: 1},
		{name: "100B-remote", size: 100, partitions: 1, remote: true},
		{name: "100B-64-partitions", size: 100, partitions: 64},
		{name: "1KiB", size: 1024, partitions: 1},
	} {
		b.Run(run.name, func(b *testing.B) {
			c := startCluster(b)
			client := c.createTopic(b, replog.TopicConfig{Partitions: run.partitions})
			if run.remote {
				client = c.dial(b)
			}
			producer := newProducer(b, client)
			measure(b, run.size, func() { pipeline(b, producer, b.N, run.size) })
			readBack(b, client, b.N)
		})
	}
}

func BenchmarkOneAtATime(b *testing.B) {
	client := startCluster(b).createTopic(b, replog.TopicConfig{})
	producer := newProducer(b, client)
	message := replog.Message{Topic: topic, Value: make([]byte, 100)}
	latencies := make([]time.Duration, b.N)
	measure(b, 100, func() {
		for i := range latencies {
			began := time.Now()
			_, err := producer.Send(b.Context(), message)
			latencies[i] = time.Since(began)
			require.NoError(b, err)
		}
	})
	slices.Sort(latencies)
	b.ReportMetric(float64(latencies[b.N/2].Microseconds()), "p50-µs")
	b.ReportMetric(float64(latencies[b.N*99/100].Microseconds()), "p99-µs")
	readBack(b, client, b.N)
}

func Benchmark64Writers(b *testing.B) {
	client := startCluster(b).createTopic(b, replog.TopicConfig{})
	producer := newProducer(b, client)
	message := replog.Message{Topic: topic, Value: make([]byte, 100)}
	measure(b, 100, func() {
		var writers errgroup.Group
		var sent atomic.Int64
		for range 64 {
			writers.Go(func() (err error) {
				for err == nil && sent.Add(1) <= int64(b.N) {
					_, err = producer.Send(b.Context(), message)
				}
				return err
			})
		}
		require.NoError(b, writers.Wait())
	})
	readBack(b, client, b.N)
}

func BenchmarkCatchUpRead(b *testing.B) {
	client := startCluster(b).createTopic(b, replog.TopicConfig{})
	pipeline(b, newProducer(b, client), b.N, 100)
	measure(b, 100, func() { readBack(b, client, b.N) })
}

// BenchmarkHeapAsTheLogGrows reports the live heap of all three nodes and the producer after one
// and after twenty million records. Run it with -benchtime 1x.
func BenchmarkHeapAsTheLogGrows(b *testing.B) {
	producer := newProducer(b, startCluster(b).createTopic(b, replog.TopicConfig{}))
	pipeline(b, producer, 1_000_000, 100)
	b.ReportMetric(liveHeapMiB(), "MiB-at-100MB")
	pipeline(b, producer, 19_000_000, 100)
	b.ReportMetric(liveHeapMiB(), "MiB-at-2GB")
}
