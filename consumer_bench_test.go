package replog_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/protocol/protocoltest"
	"github.com/replog/replog/log"
)

const backlogRecords = 200_000

// backlogConsumer returns a consumer of 100-byte records on a pretend node, so that only the
// client and the protocol are measured.
func backlogConsumer(t testing.TB, perBatch int) *replog.Consumer {
	c := protocoltest.New(t, 1)
	c.Create("orders", 1)
	batch := protocoltest.Batch(log.NoCompression, 0, slices.Repeat([]string{strings.Repeat("x", 100)}, perBatch)...)
	for range backlogRecords / perBatch {
		c.WriteBatch(ordersAt(0), batch)
	}
	client, err := replog.Dial(t.Context(), pretendConfig(c))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	consumer, err := client.NewConsumer(replog.ConsumerConfig{Topics: []string{"orders"}})
	require.NoError(t, err)
	return consumer
}

var backlogReaders = map[string]func(testing.TB, *replog.Consumer){
	"Poll": func(t testing.TB, consumer *replog.Consumer) {
		for read := 0; read < backlogRecords; {
			records, err := consumer.Poll(t.Context())
			require.NoError(t, err)
			read += len(records)
		}
	},
	"Records": func(t testing.TB, consumer *replog.Consumer) {
		for r, err := range consumer.Records(t.Context()) {
			if err != nil || r.Offset == backlogRecords-1 {
				require.NoError(t, err)
				return
			}
		}
	},
}

func TestReadingHardlyAllocates(t *testing.T) {
	for name, read := range backlogReaders {
		for _, perBatch := range []int{1, 1000} {
			consumer := backlogConsumer(t, perBatch)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			read(t, consumer)
			runtime.ReadMemStats(&after)
			require.Less(t, float64(after.Mallocs-before.Mallocs)/backlogRecords, 0.1, "%s, %d a batch", name, perBatch)
		}
	}
}

func BenchmarkConsumerAlone(b *testing.B) {
	for name, read := range backlogReaders {
		b.Run(name, func(b *testing.B) {
			consumer := backlogConsumer(b, 1000)
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, consumer.Seek(ordersAt(0), replog.Offset{}))
				read(b, consumer)
			}
			b.ReportMetric(float64(b.N)*backlogRecords/b.Elapsed().Seconds(), "records/s")
		})
	}
}
