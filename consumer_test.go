package replog_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/protocol/protocoltest"
	"github.com/replog/replog/log"
)

// promptly is far less than a parked fetch or a periodic refresh takes.
const promptly = 300 * time.Millisecond

func ordersAt(partition int32) replog.TopicPartition {
	return replog.TopicPartition{Topic: "orders", Partition: partition}
}

func joinValues(records []replog.Record) string {
	values := make([]string, len(records))
	for i, r := range records {
		values[i] = string(r.Value)
	}
	return strings.Join(values, " ")
}

// consumeOrders returns a consumer, of "orders" unless cfg names partitions, that has fetched all it can.
func consumeOrders(t *testing.T, client *replog.Client, cfg replog.ConsumerConfig) *replog.Consumer {
	if cfg.Partitions == nil {
		cfg.Topics = []string{"orders"}
	}
	consumer, err := client.NewConsumer(cfg)
	require.NoError(t, err)
	synctest.Wait()
	return consumer
}

// expectValues polls for a while, and requires exactly these values and no error.
func expectValues(t *testing.T, consumer *replog.Consumer, d time.Duration, want string) (all []replog.Record) {
	t.Helper()
	for ctx := endingIn(t, d); ; {
		records, err := consumer.Poll(ctx)
		if err != nil {
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.Equal(t, want, joinValues(all))
			return all
		}
		all = append(all, records...)
	}
}

func pollOnce(t *testing.T, consumer *replog.Consumer) []replog.Record {
	t.Helper()
	records, err := consumer.Poll(endingIn(t, promptly))
	require.NoError(t, err)
	return records
}

func TestConsumerReturnsRecordsAsTheyWereWritten(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		id := c.Create("orders", 1, 2)
		consumer := consumeOrders(t, client, replog.ConsumerConfig{Partitions: []replog.TopicPartition{ordersAt(1)}})
		headers := []replog.Header{{Key: "h", Value: []byte("v")}}
		var b log.Builder
		b.Add(log.Record{UnixMilli: 1234, Key: []byte{}, Headers: headers})
		batch, err := b.Finish(nil, log.NoCompression, nil)
		require.NoError(t, err)
		c.Write(ordersAt(0), "not assigned")
		c.WriteBatch(ordersAt(1), batch)

		r := expectValues(t, consumer, promptly, "")[0]
		require.Equal(t, replog.Position{Topic: "orders", Partition: 1}, r.Position)
		require.Equal(t, []byte{}, r.Key)
		require.Nil(t, r.Value)
		require.Equal(t, headers, r.Headers)
		require.Equal(t, time.UnixMilli(1234), r.Time)
		require.Equal(t, replog.Offset{At: 1, TopicID: id, LeaderEpoch: 1}, r.Next())
	})
}

func TestConsumerStartsWhereItIsTold(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		c.Write(ordersAt(0), "a", "b", "c")
		c.DeleteBefore(ordersAt(0), 1)
		earliest := consumeOrders(t, client, replog.ConsumerConfig{})
		timed := consumeOrders(t, client, replog.ConsumerConfig{Start: replog.AtTime(time.UnixMilli(2))})
		latest := consumeOrders(t, client, replog.ConsumerConfig{Start: replog.Latest()})
		c.Write(ordersAt(0), "d")
		expectValues(t, earliest, promptly, "b c d")
		expectValues(t, timed, promptly, "c d")
		expectValues(t, latest, promptly, "d")
	})
}

func TestLaterTopicsAndPartitionsAreReadFromTheirBeginning(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		whole := consumeOrders(t, client, replog.ConsumerConfig{Start: replog.Latest()})
		one := consumeOrders(t, client, replog.ConsumerConfig{Start: replog.Latest(), Partitions: []replog.TopicPartition{ordersAt(1)}})
		_, err := one.Poll(t.Context())
		require.ErrorIs(t, err, replog.ErrUnknownTopic)
		_, err = whole.Poll(endingIn(t, 20*time.Minute))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, replog.ErrUnknownTopic)
		require.Empty(t, whole.Assignment())

		c.Create("orders", 1)
		c.Write(ordersAt(0), "first")
		expectValues(t, whole, 3*time.Second, "first")
		c.Grow("orders", 2)
		c.Write(ordersAt(1), "second")
		expectValues(t, whole, 3*time.Second, "second")
		expectValues(t, one, promptly, "second")
		require.Equal(t, []replog.TopicPartition{ordersAt(0), ordersAt(1)}, whole.Assignment())
	})
}

func TestConsumerFollowsTheLeader(t *testing.T) {
	for name, test := range map[string]struct {
		fault func(*protocoltest.Cluster)
		delay time.Duration
	}{
		"handed over": {func(*protocoltest.Cluster) {}, promptly},
		"killed":      {func(c *protocoltest.Cluster) { c.Node(1).Stop() }, promptly},
		"silent":      {func(c *protocoltest.Cluster) { c.Net.Cut("", c.Node(1).Host()) }, 2*time.Second + promptly},
		"offline": {func(c *protocoltest.Cluster) {
			c.Elect(ordersAt(0), replog.NoNode)
			time.Sleep(4100 * time.Millisecond)
		}, promptly},
	} {
		t.Run(name, func(t *testing.T) {
			withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
				c.Create("orders", 1)
				c.Write(ordersAt(0), "a")
				consumer := consumeOrders(t, client, replog.ConsumerConfig{})
				test.fault(c)
				c.Elect(ordersAt(0), 2)
				c.Write(ordersAt(0), "b")
				expectValues(t, consumer, test.delay, "a b")
			})
		})
	}
}

func TestTroubledPartitionHoldsUpNoOther(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1, 1, 2, 3)
		c.Node(1).Freeze(false)
		c.Elect(ordersAt(0), 1) // which the node has not heard of
		c.Net.Cut("", c.Node(2).Host())
		c.Elect(ordersAt(3), replog.NoNode)
		_, err := client.DescribeTopic(t.Context(), "orders")
		require.NoError(t, err)
		consumer := consumeOrders(t, client, replog.ConsumerConfig{})

		time.Sleep(5 * time.Second)
		c.Write(ordersAt(1), "a")
		expectValues(t, consumer, time.Millisecond, "a")
		require.Less(t, c.Calls(protocoltest.Fetch)+c.Calls(protocoltest.Offset), 150, "retries are paced")
	})
}

func TestIdleConsumerLongPolls(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1, 1, 1, 1)
		consumer := consumeOrders(t, client, replog.ConsumerConfig{})
		expectValues(t, consumer, time.Minute, "")
		require.Less(t, c.Calls(protocoltest.Fetch), 10)
	})
}

func TestSeekDropsWhatWasPrefetched(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp := ordersAt(0)
		c.Create("orders", 1)
		c.Write(tp, "a", "b", "c")
		c.Write(tp, "d", "e")
		consumer, err := client.NewConsumer(replog.ConsumerConfig{Topics: []string{"orders"}, MaxPollRecords: 1})
		require.NoError(t, err)
		require.NoError(t, consumer.Seek(tp, replog.Offset{At: 1}), "before the topic is known")
		require.Equal(t, "b", joinValues(pollOnce(t, consumer)))
		require.NoError(t, consumer.Seek(tp, replog.Offset{At: 4}))
		expectValues(t, consumer, promptly, "e")
		require.NoError(t, consumer.SeekToTime(tp, time.UnixMilli(2)))
		expectValues(t, consumer, promptly, "c d e")

		c.Net.Delay("", "", 10*time.Millisecond)
		c.Write(tp, "f")
		synctest.Wait() // its answer is on the way
		require.NoError(t, consumer.Seek(tp, replog.Offset{At: 4}))
		expectValues(t, consumer, promptly, "e f")

		require.ErrorIs(t, consumer.Seek(tp, replog.Offset{At: -1}), replog.ErrInvalidConfig)
		require.ErrorIs(t, consumer.Seek(replog.TopicPartition{Topic: "other"}, replog.Offset{}), replog.ErrInvalidConfig)
	})
}

func TestPausedPartitionKeepsItsPlaceAndNoRoom(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1, 1)
		c.Write(ordersAt(0), "a", "b", "c")
		consumer := consumeOrders(t, client, replog.ConsumerConfig{MaxPollRecords: 1, PrefetchBytes: 1})
		require.Equal(t, "a", joinValues(pollOnce(t, consumer)))
		require.NoError(t, consumer.Pause(ordersAt(0)))
		require.Error(t, consumer.Pause(ordersAt(1), replog.TopicPartition{Topic: "other"}))
		c.Write(ordersAt(1), "x")
		expectValues(t, consumer, promptly, "x")
		require.NoError(t, consumer.Resume(ordersAt(0)))
		expectValues(t, consumer, promptly, "b c")
	})
}

func TestRecordsGivesBackTheRecordItWasLeftOn(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp := ordersAt(0)
		c.Create("orders", 1)
		c.Write(tp, "a", "b", "c", "d", "e")
		consumer := consumeOrders(t, client, replog.ConsumerConfig{})
		var seen []replog.Record
		until := func(value string, last func(replog.Record)) {
			for r, err := range consumer.Records(endingIn(t, promptly)) {
				require.NoError(t, err)
				if seen = append(seen, r); string(r.Value) == value {
					last(r)
					break
				}
			}
		}
		until("b", func(replog.Record) {})
		until("c", func(replog.Record) { require.NoError(t, consumer.Pause(tp)) })
		require.NoError(t, consumer.Resume(tp))
		until("d", func(r replog.Record) { require.NoError(t, consumer.Seek(tp, r.Next())) })
		require.Panics(t, func() { until("e", func(replog.Record) { panic("in the body") }) })
		require.Equal(t, "a b b c c d e", joinValues(seen))
		expectValues(t, consumer, promptly, "e")
	})
}

func TestRecordsObeysItsBodyFromTheNextRecord(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		c.Write(ordersAt(0), "a", "b", "c", "d", "e")
		consumer := consumeOrders(t, client, replog.ConsumerConfig{})
		var seen []string
		for r, err := range consumer.Records(t.Context()) {
			switch seen = append(seen, fmt.Sprintf("%s/%v", r.Value, err)); string(r.Value) {
			case "a":
				require.NoError(t, consumer.Seek(ordersAt(0), replog.Offset{At: 2}))
			case "d":
				require.NoError(t, consumer.Close())
			}
		}
		require.Equal(t, []string{"a/<nil>", "c/<nil>", "d/<nil>", "/consumer is closed"}, seen)
	})
}

func TestSecondPollerIsRefused(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		consumer := consumeOrders(t, client, replog.ConsumerConfig{})
		go func() { _, _ = consumer.Poll(t.Context()) }()
		synctest.Wait()
		_, err := consumer.Poll(t.Context())
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
		for _, err := range consumer.Records(t.Context()) {
			require.ErrorIs(t, err, replog.ErrInvalidConfig)
		}
	})
}

func TestCancelledPollConsumesNothing(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		c.Write(ordersAt(0), "a")
		consumer := consumeOrders(t, client, replog.ConsumerConfig{})
		records, err := consumer.Poll(endingIn(t, 0))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Empty(t, records)
		expectValues(t, consumer, promptly, "a")
	})
}

func TestConsumerCloseWaitsForNoNode(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1, 2)
		c.Net.Cut("", c.Node(2).Host())
		consumer := consumeOrders(t, client, replog.ConsumerConfig{})
		c.Net.Cut("", "")
		polled := make(chan error)
		go func() { _, err := consumer.Poll(t.Context()); polled <- err }()
		synctest.Wait()

		began := time.Now()
		go func() { _ = consumer.Close() }()
		require.NoError(t, consumer.Close())
		require.ErrorIs(t, <-polled, replog.ErrClosed)
		require.Zero(t, time.Since(began))
		require.ErrorIs(t, consumer.Pause(ordersAt(0)), replog.ErrClosed)
	})
}

func TestPrefetchIsBoundedAndFair(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		const partitions, batches, budget = 12, 40, 16_000
		c.Create("orders", slices.Repeat([]replog.NodeID{1, 2}, partitions/2)...)
		for i := range int32(partitions * batches) {
			c.Write(ordersAt(i%partitions), strings.Repeat("x", 900))
		}
		consumer := consumeOrders(t, client, replog.ConsumerConfig{PrefetchBytes: budget, MaxPollRecords: 1})
		counts := make([]int, partitions)
		for taken := range partitions * batches / 2 {
			synctest.Wait()
			require.LessOrEqual(t, c.Node(1).FetchedBytes()+c.Node(2).FetchedBytes(), taken*970+budget)
			counts[pollOnce(t, consumer)[0].Partition]++
		}
		require.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 4, counts)
	})
}

func TestPollIsBoundedAfterDecompressionAndItsBytesStay(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		var want []string
		for i, compression := range []log.Compression{log.Gzip, log.Snappy, log.LZ4, log.Zstd} {
			want = append(want, strings.Repeat(fmt.Sprint(i), 60_000))
			c.WriteBatch(ordersAt(0), protocoltest.Batch(compression, 0, want[i]))
		}
		consumer := consumeOrders(t, client, replog.ConsumerConfig{PrefetchBytes: 100_000})
		first := pollOnce(t, consumer)
		require.Len(t, first, 2)
		require.True(t, strings.Join(want, " ") == joinValues(append(first, pollOnce(t, consumer)...)))
	})
}

func TestConsumerStepsOverHoles(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp := ordersAt(0)
		c.Create("orders", 1)
		c.WriteBatch(tp, protocoltest.Compacted(5, "a"))
		c.Skip(tp, 100)
		c.WriteBatch(tp, protocoltest.Compacted(5))
		consumer := consumeOrders(t, client, replog.ConsumerConfig{PrefetchBytes: 1})
		expectValues(t, consumer, promptly, "a")
		c.Write(tp, "b")
		require.EqualValues(t, 110, expectValues(t, consumer, promptly, "b")[0].Offset)
		require.NoError(t, consumer.Seek(tp, replog.Offset{At: 3}))
		expectValues(t, consumer, promptly, "b")
	})
}
