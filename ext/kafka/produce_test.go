package kafka_test

import (
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

func TestBatchesPassThroughByteForByte(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c, codec, value := f.dial(1), log.NewCodec(), []byte(strings.Repeat("value ", 50))
		build := func(compression log.Compression) log.Batch {
			var b log.Builder
			b.Add(log.Record{UnixMilli: 2000, Key: []byte{}, Value: value, Headers: []log.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}}})
			b.Add(log.Record{UnixMilli: 1000})
			batch, err := b.Finish(codec, compression, nil)
			require.NoError(t, err)
			require.Equal(t, compression, batch.Compression())
			return batch
		}
		rawSnappy := edited(t, build(log.NoCompression), func(b *kmsg.RecordBatch) { b.Attributes, b.Records = int16(log.Snappy), snappy.Encode(nil, b.Records) })
		for i, batch := range []log.Batch{build(log.NoCompression), build(log.Gzip), build(log.Snappy), rawSnappy, build(log.LZ4), build(log.Zstd)} {
			offset := int64(2 * i)
			require.Equal(t, offset, c.produced(produce("orders", 0, edited(t, batch, func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = -1 }))).BaseOffset)
			stamped := edited(t, batch, func(b *kmsg.RecordBatch) { b.FirstOffset, b.PartitionLeaderEpoch = offset, 1 })
			assert.Equal(t, []byte(stamped), c.fetched(fetch("orders", 0, offset)).RecordBatches, "batch %d", i)
		}

		native, err := f.Client().Fetch(t.Context(), replog.TopicPartition{Topic: "orders"}, replog.Offset{}, replog.FetchOptions{})
		require.NoError(t, err)
		require.Len(t, native.Records, 12)
		assert.Equal(t, value, native.Records[10].Value)

		unstated := edited(t, build(log.Gzip), func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 })
		c.must(produce("orders", 0, unstated))
		stored := log.Batch(c.fetched(fetch("orders", 0, 12)).RecordBatches)
		require.NoError(t, stored.Verify())
		assert.EqualValues(t, 2000, stored.MaxUnixMilli(), "the broker finds the latest timestamp")
		assert.Equal(t, unstated[log.BatchHeaderBytes:], stored[log.BatchHeaderBytes:])
	})
}

func TestPipelinedProducesAreAppendedAtOnceAndAnsweredInOrder(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		const delay = 50 * time.Millisecond
		f.Delay(2, delay)
		start := time.Now()
		var answers []func() kmsg.Response
		for i := range int32(10) {
			answers = append(answers, c.send(acked(int16(i%2*2-1), produce("orders", 0, batchBy(&log.Producer{ID: 1, Sequence: i}, "a")))))
		}
		end := c.send(listOffsets("orders", 0, -2))
		pass(delay / 2)
		assert.EqualValues(t, 10, ask(f.dial(1), epochEnd("orders", -1, 1)).Topics[0].Partitions[0].EndOffset, "all are in the log")
		assert.Zero(t, f.dial(1).offset("orders", -1).Offset, "none is committed")
		for i, answer := range answers {
			resp, _ := answer().(*kmsg.ProduceResponse)
			assert.EqualValues(t, i, resp.Topics[0].Partitions[0].BaseOffset)
		}
		assert.Equal(t, "OK", outcome(end()))
		assert.Less(t, time.Since(start), 5*delay, "they share round trips")
	})
}

func TestAcksZeroIsNotAnsweredAndItsFailureEndsTheConnection(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		c.send(acked(0, produce("orders", 0, batchOf("a"))))
		assert.EqualValues(t, 1, c.produced(produce("orders", 0, batchOf("b"))).BaseOffset)

		for range 50 {
			c.send(acked(0, produce("orders", 0, batchOf("c"))))
		}
		require.NoError(t, c.Close())
		pass(time.Second)
		assert.EqualValues(t, 52, f.dial(1).offset("orders", -1).Offset, "what was sent before a close is written")

		follower := f.dial(2)
		follower.send(acked(0, produce("orders", 0, batchOf("d"))))
		assert.True(t, follower.endsWithin(time.Second))
	})
}

func TestProduceTellsWhetherItMayHaveWritten(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		c.must(editConfigs("orders", "min.insync.replicas=3"))
		f.Cut(3, 1)
		c.expect("REQUEST_TIMED_OUT", with(produce("orders", 0, batchOf("a")), func(r *kmsg.ProduceRequest) { r.TimeoutMillis = 100 }))
		c.expect("NOT_ENOUGH_REPLICAS_AFTER_APPEND", produce("orders", 0, batchOf("b")))
		c.expect("NOT_ENOUGH_REPLICAS", produce("orders", 0, batchOf("c")))
		f.Heal()
		f.WaitISR("orders", 0, 1, 2, 3)
		pass(time.Second)
		assert.EqualValues(t, 2, c.produced(produce("orders", 0, batchOf("d"))).BaseOffset)
	})
}

func TestFullDiskIsAStorageError(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		f.BreakDisk(1, replogtest.DiskFault{Full: true})
		f.dial(1).at(4).expect("KAFKA_STORAGE_ERROR", produce("orders", 0, batchOf("a")))
		f.dial(1).at(3).expect("NOT_LEADER_OR_FOLLOWER", produce("orders", 0, batchOf("a")), "the code is newer than this version")
	})
}

func TestProducerIsUnknownOnlyIfItsFirstBatchWasNotRefused(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		c.must(produce("orders", 0, batchOf("a", "b")))
		assert.EqualValues(t, 2, ask(c, deleteRecords("orders", -1)).Topics[0].Partitions[0].LowWatermark)
		forgotten := c.produced(produce("orders", 0, batchBy(&log.Producer{ID: 1, Sequence: 4}, "c")))
		assert.Equal(t, "UNKNOWN_PRODUCER_ID", outcome(forgotten))
		for range 2 {
			c.expect("UNKNOWN_PRODUCER_ID", produce("orders", 0, batchBy(&log.Producer{ID: 9, Sequence: 5}, "sent again")))
			c.expect("OUT_OF_ORDER_SEQUENCE_NUMBER", produce("orders", 0, batchBy(&log.Producer{ID: 9, Sequence: 6}, "behind it")))
		}
		assert.EqualValues(t, 2, forgotten.LogStartOffset)

		c = f.dial(1)
		c.expect("CORRUPT_MESSAGE", produce("orders", 0, with(batchBy(&log.Producer{ID: 2}, "d"), func(b log.Batch) { b[17]++ })))
		c.expect("OUT_OF_ORDER_SEQUENCE_NUMBER", produce("orders", 0, batchBy(&log.Producer{ID: 2, Sequence: 1}, "e")))
	})
}

func TestOnePartitionsErrorLeavesTheOthersAlone(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		req := produce("missing", 0, batchOf("a"))
		req.Topics = append(req.Topics, produce("orders", 0, batchOf("b")).Topics...)
		resp := ask(f.dial(1), req)
		assert.Equal(t, []string{unknown, "OK"}, []string{outcome(resp.Topics[0]), outcome(resp.Topics[1])})
	})
}
