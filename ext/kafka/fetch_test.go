package kafka_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
)

func waiting(req *kmsg.FetchRequest, minBytes int) *kmsg.FetchRequest {
	req.MinBytes, req.MaxWaitMillis = int32(minBytes), 10_000
	return req
}

func TestFetchWaitsForMinBytesOrMaxWait(t *testing.T) {
	size := len(batchOf("a"))
	limited := func(request, partition int) *kmsg.FetchRequest {
		req := waiting(fetch("orders", 0, 0), 100*size)
		req.MaxBytes, req.Topics[0].Partitions[0].PartitionMaxBytes = int32(request), int32(partition)
		return req
	}
	// A batch arrives after each of the first three seconds.
	for name, tc := range map[string]struct {
		req  *kmsg.FetchRequest
		want string
	}{
		"no minimum":                   {waiting(fetch("orders", 0, 0), 0), "[] after 0s"},
		"no wait":                      {fetch("orders", 0, 0), "[] after 0s"},
		"any byte":                     {waiting(fetch("orders", 0, 0), 1), "[0] after 1s"},
		"two batches":                  {waiting(fetch("orders", 0, 0), size+1), "[0 1] after 2s"},
		"more than comes":              {waiting(fetch("orders", 0, 0), 100*size), "[0 1 2] after 10s"},
		"up to the request's limit":    {limited(2*size-1, 1<<20), "[0] after 2s"},
		"up to the partition's limit":  {limited(1<<20, 2*size-1), "[0] after 2s"},
		"an error ends the wait early": {with(waiting(fetch("orders", 0, 0), 1), func(r *kmsg.FetchRequest) { r.Topics = append(r.Topics, fetch("orders", 0, 9).Topics...) }), "[] after 0s"},
	} {
		t.Run(name, func(t *testing.T) {
			onOne(t, func(t *testing.T, f *fixture) {
				c, start := f.dial(1), time.Now()
				writer := f.dial(1)
				for i := range 3 {
					frame := frameOf(newest(produce("orders", 0, batchOf("a"))), 0)
					defer time.AfterFunc(time.Duration(i+1)*time.Second, func() { _, _ = writer.Write(frame) }).Stop()
				}
				p := c.fetched(tc.req)
				assert.Equal(t, "OK", outcome(p))
				assert.Equal(t, tc.want, fmt.Sprint(bases(t, p.RecordBatches), " after ", time.Since(start).Round(time.Second)))
			})
		})
	}
}

func TestFetchKeepsToItsByteLimitsButAlwaysMakesProgress(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c, size := f.dial(1), int32(len(batchOf("a")))
		c.must(createPartitions("orders", 2))
		for i := range int32(6) {
			c.must(produce("orders", i%2, batchOf("a")))
		}
		read := func(request, partition int32) string {
			req := fetch("orders", 0, 0)
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, fetch("orders", 1, 0).Topics[0].Partitions...)
			req.MaxBytes, req.Topics[0].Partitions[0].PartitionMaxBytes, req.Topics[0].Partitions[1].PartitionMaxBytes = request, partition, partition
			req.SessionEpoch = 0 // asks for a session
			resp := ask(c, req)
			assert.Zero(t, resp.SessionID)
			p := resp.Topics[0].Partitions
			assert.EqualValues(t, 3, p[1].LastStableOffset)
			return fmt.Sprint(bases(t, p[0].RecordBatches), bases(t, p[1].RecordBatches))
		}
		assert.Equal(t, "[0 1 2] [0 1 2]", read(1<<20, 1<<20))
		assert.Equal(t, "[0 1] [0 1]", read(1<<20, 3*size-1))
		assert.Equal(t, "[0 1 2] [0]", read(5*size-1, 1<<20))
		assert.Equal(t, "[0] []", read(1, 1<<20))
		assert.Equal(t, "[0] []", read(1<<20, 1))
		assert.Equal(t, "[0] []", read(-1, -1))

		c.must(deleteRecords("orders", 2))
		p := c.fetched(fetch("orders", 0, 1))
		assert.Equal(t, "OFFSET_OUT_OF_RANGE 2 3", fmt.Sprint(outcome(p), " ", p.LogStartOffset, p.HighWatermark))
		assert.Equal(t, []byte{}, c.fetched(fetch("missing", 0, 0)).RecordBatches, "never null")
	})
}

func TestListOffsetsByTime(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		at := func(timestamp int64) string {
			p := c.offset("orders", timestamp)
			return fmt.Sprint(outcome(p), " ", p.Offset, p.Timestamp)
		}
		assert.Equal(t, "OK -1 -1", at(-3))
		assert.Equal(t, "OK -1 -1", at(0))
		for _, times := range [][]int64{{100, 300}, {200, 901, 900}, {901, 400}} {
			var b log.Builder
			for _, unixMilli := range times {
				b.Add(log.Record{UnixMilli: unixMilli})
			}
			batch, err := b.Finish(nil, log.NoCompression, nil)
			require.NoError(t, err)
			c.must(produce("orders", 0, batch))
		}
		for timestamp, want := range map[int64]string{
			0: "OK 0 100", 100: "OK 0 100", 101: "OK 1 300", 301: "OK 3 901", 902: "OK -1 -1", -1: "OK 7 -1", -2: "OK 0 -1", -3: "OK 3 901",
		} {
			assert.Equal(t, want, at(timestamp), "timestamp %d", timestamp)
		}
	})
}

func (c *client) epochEnd(current, epoch int32) string {
	p := ask(c, epochEnd("orders", current, epoch)).Topics[0].Partitions[0]
	return fmt.Sprint(outcome(p), " ", p.LeaderEpoch, p.EndOffset)
}

func TestEpochsFenceReadersAfterAFailover(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		batch := batchBy(&log.Producer{ID: 1}, "a", "b")
		f.dial(1).must(produce("orders", 0, batch))
		f.Kill(1)
		c := f.dial(f.Leader("orders", 0))
		pass(time.Second)
		epoch := ask(c, metadata("orders")).Topics[0].Partitions[0].LeaderEpoch
		require.Greater(t, epoch, int32(1))
		assert.Equal(t, "OK 1 2", c.epochEnd(epoch, 1), "before the new epoch has a record")
		assert.Zero(t, c.produced(produce("orders", 0, batch)).BaseOffset, "the new leader knows a retry")
		c.must(produce("orders", 0, batchOf("c")))

		assert.Equal(t, "OK 1 2", c.epochEnd(epoch, 1))
		assert.Equal(t, fmt.Sprint("OK ", epoch, 3), c.epochEnd(-1, epoch))
		assert.Equal(t, "OK -1 -1", c.epochEnd(-1, epoch+1))
		assert.Equal(t, "OK -1 -1", c.epochEnd(-1, -1))
		assert.Equal(t, epoch, c.offset("orders", -1).LeaderEpoch)
		for known, want := range map[int32]string{-1: "OK", 1: "FENCED_LEADER_EPOCH", epoch: "OK", epoch + 1: "UNKNOWN_LEADER_EPOCH"} {
			c.expect(want, with(fetch("orders", 0, 0), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = known }))
			c.expect(want, with(listOffsets("orders", 0, -1), func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = known }))
			c.expect(want, epochEnd("orders", known, 1))
		}
	})
}

func TestReaderLearnsOfTheForkAfterAnUncleanElection(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		c.must(deleteTopics("orders"))
		f.create("orders", replog.TopicConfig{MinInSyncReplicas: 1}, []replog.NodeID{1, 2})
		c.must(produce("orders", 0, batchOf("kept")))
		f.Stop(2)
		f.WaitISR("orders", 0, 1)
		c.must(produce("orders", 0, batchOf("lost")))
		lastEpoch := log.Batch(c.fetched(fetch("orders", 0, 1)).RecordBatches).LeaderEpoch()
		f.Stop(1)
		pass(time.Second) // The last in-sync replica leads until the controller sees that it is gone.
		f.dial(3).expect("ELIGIBLE_LEADERS_NOT_AVAILABLE", elect(1, "orders", 0))
		f.Restart(2)
		pass(time.Second)

		c = f.dial(2)
		p := ask(c, metadata("orders")).Topics[0].Partitions[0]
		assert.Equal(t, "LEADER_NOT_AVAILABLE -1", fmt.Sprint(outcome(p), " ", p.Leader))
		c.expect("PREFERRED_LEADER_NOT_AVAILABLE", elect(0, "orders", 0))
		c.must(elect(1, "orders", 0))
		c.must(produce("orders", 0, batchOf("x", "y")))

		assert.Equal(t, "OK 1 1", c.epochEnd(-1, lastEpoch))
		read := c.fetched(with(waiting(fetch("orders", 0, 2), 1), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].LastFetchedEpoch = lastEpoch }))
		assert.Equal(t, "OK 1 1", fmt.Sprint(outcome(read), " ", read.DivergingEpoch.Epoch, read.DivergingEpoch.EndOffset))
		assert.Empty(t, read.RecordBatches)
	})
}
