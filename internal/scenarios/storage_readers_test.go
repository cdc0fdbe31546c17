package scenarios_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/replogtest"
)

// No checkpoint covers the last batch, and no later batch can expose it.
func TestFlippedStampOfTheLastBatchPassesForNoGapOrElection(t *testing.T) {
	for field, at := range map[string]int64{"offset": 6, "length": 11, "leader epoch": 14} {
		t.Run(field, func(t *testing.T) {
			onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
				nodes := createTopic(t, c, "t", replog.TopicConfig{})
				dir := logDirOf(t, c, "t", 0)
				want := send(t, c.Client(), "t", "a", "b")
				c.Blackout(nodes...)
				editSegment(t, c.Storage(nodes[0]), dir, func(f log.File, size int64) error { return flipBitAt(f, size/2+at) })
				for _, id := range nodes {
					c.Restart(id)
				}
				want = append(want, send(t, c.Client(), "t", "c")...)
				requireServedBy(t, c, "t", nodes[0], want)
				for i, r := range readRecords(t, c.Client(), "t", 0) {
					require.EqualValues(t, i, r.Offset)
				}
			})
		})
	}
}

func TestReadersOfALeaderSeeNoneOfWhatItAppendsRollsAndThenCuts(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{SegmentBytes: 1024})
		partition := replica.PartitionID{Topic: describeTopic(t, c.Client(), "t").ID}
		want := send(t, c.Client(), "t", numbered("a", 5)...)
		broker := c.Node(nodes[0]).Broker()
		var readers sync.WaitGroup
		defer readers.Wait()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		for _, from := range []int64{0, 4, 5} {
			readers.Go(func() { assert.Positive(t, readCommittedOnly(ctx, t, broker, partition, from)) })
		}

		c.Isolate(nodes[0])
		for range 40 {
			var b log.Builder
			b.Add(log.Record{Value: []byte("doomed")})
			batch, err := b.Finish(nil, log.NoCompression, nil)
			require.NoError(t, err)
			_, err = broker.Append(ctx, replica.AppendRequest{Partition: partition, Batch: batch})
			require.NoError(t, err)
			time.Sleep(20 * time.Millisecond)
		}
		require.Len(t, recordsOnDisk(t, c, nodes[0], "data/"+partition.String()), 45)
		want = append(want, send(t, c.NewClient(), "t", numbered("b", 5)...)...)
		c.Heal()
		c.WaitISR("t", 0, nodes...)
		require.Equal(t, want, readAll(t, c.Client(), "t"))
		require.Len(t, recordsOnDisk(t, c, nodes[0], "data/"+partition.String()), len(want))
	})
}

// readCommittedOnly fetches from one offset again and again, and returns how often it was answered.
func readCommittedOnly(ctx context.Context, t *testing.T, broker *replog.Broker, id replica.PartitionID, from int64) (answers int) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		results, err := broker.Fetch(ctx, replica.FetchRequest{Partitions: []replica.FetchPartition{{Partition: id, Offset: from}}})
		if err != nil || results[0].Err != nil {
			continue
		}
		answers++
		assert.NotContains(t, string(results[0].Batches), "doomed")
		assert.LessOrEqual(t, results[0].HighWatermark, int64(10))
	}
	return answers
}

func TestConsumersAndANewFollowerStepOverEveryKindOfHole(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", compactedTopic())
		c.Stop(nodes[2])
		p := newProducer(t, c.Client(), replog.ProducerConfig{})
		putPairs(t, p, "a=0", "x=1", "x=2") // loses its tail
		putPairs(t, p, "x=3")               // goes whole
		putPairs(t, p, "b=4")
		for range 8 { // several segments go whole
			putPairs(t, p, "x="+strings.Repeat("x", 900))
		}
		putPairs(t, p, "x=13")
		time.Sleep(time.Minute)
		c.Restart(nodes[2])
		c.WaitISR("t", 0, nodes...)
		leadWith(t, c, "t", nodes[2])
		require.Equal(t, []string{"a=0", "b=4", "x=13"}, retainedPairs(t, c))

		for from := range int64(14) {
			var want []string
			for _, offset := range []int64{0, 4, 13} {
				if offset >= from {
					want = append(want, fmt.Sprint(offset))
				}
			}
			consumer := followTopic(t, c.Client(), "t")
			require.NoError(t, consumer.Seek(replog.TopicPartition{Topic: "t"}, replog.Offset{At: from}))
			expectPolled(t, consumer, want...)
		}
	})
}
