package replog_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/protocol/protocoltest"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

func pollError(t *testing.T, consumer *replog.Consumer) error {
	t.Helper()
	records, err := consumer.Poll(endingIn(t, 3*time.Second))
	require.Empty(t, records)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
	return err
}

// uncleanly replaces the first partition's records from offset on.
func uncleanly(c *protocoltest.Cluster, offset int64, values ...string) {
	c.Elect(ordersAt(0), replog.NoNode)
	c.Truncate(ordersAt(0), offset)
	c.Elect(ordersAt(0), 2)
	c.Write(ordersAt(0), values...)
}

func TestConsumerIsToldOfAFork(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp := ordersAt(0)
		c.Create("orders", 1)
		c.Write(tp, "a", "b")
		c.Write(tp, "c", "d")
		running := consumeOrders(t, client, replog.ConsumerConfig{})
		saved := expectValues(t, running, promptly, "a b c d")[3].Next()
		uncleanly(c, 2, "C", "D", "E")
		resumed := consumeOrders(t, client, replog.ConsumerConfig{})
		require.NoError(t, resumed.Seek(tp, saved))

		for _, consumer := range []*replog.Consumer{running, resumed} {
			require.Equal(t, &replog.ForkError{Partition: tp, Reached: 4, Fork: 2}, pollError(t, consumer))
			expectValues(t, consumer, promptly, "C D E")
		}
	})
}

func TestSecondForkBeforeAnyNewRecordIsToldToo(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp := ordersAt(0)
		c.Create("orders", 1)
		for _, value := range []string{"a", "b", "c"} {
			c.Write(tp, value)
		}
		saved := expectValues(t, consumeOrders(t, client, replog.ConsumerConfig{}), promptly, "a b c")[2].Next()
		uncleanly(c, 2, "C")
		resumed := consumeOrders(t, client, replog.ConsumerConfig{})
		require.NoError(t, resumed.Seek(tp, saved))
		require.Equal(t, &replog.ForkError{Partition: tp, Reached: 3, Fork: 2}, pollError(t, resumed))

		require.NoError(t, resumed.Pause(tp))
		uncleanly(c, 1, "X", "Y")
		require.NoError(t, resumed.Resume(tp))
		require.Equal(t, &replog.ForkError{Partition: tp, Reached: 2, Fork: 1}, pollError(t, resumed))
		expectValues(t, resumed, promptly, "X Y")
	})
}

func TestForkInWhatWasOnlyPrefetchedIsNoError(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		c.Write(ordersAt(0), "a", "b")
		c.Write(ordersAt(0), "c", "d")
		consumer := consumeOrders(t, client, replog.ConsumerConfig{MaxPollRecords: 1})
		require.Equal(t, "a", joinValues(pollOnce(t, consumer)))
		uncleanly(c, 2, "C")
		time.Sleep(promptly)
		expectValues(t, consumer, promptly, "b C")
	})
}

func TestNewLeaderThatKnowsLessCausesNoReset(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		c.Write(ordersAt(0), "a")
		c.Node(1).Intercept(func(_ context.Context, call protocoltest.Call) error {
			if call == protocoltest.Offset {
				return replica.ErrOffsetNotAvailable
			}
			return nil
		})
		consumer := consumeOrders(t, client, replog.ConsumerConfig{Start: replog.Latest()})
		_, err := consumer.Poll(endingIn(t, time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, replica.ErrOffsetNotAvailable)

		c.Node(1).Intercept(nil)
		expectValues(t, consumer, promptly, "")
		c.Write(ordersAt(0), "b")
		expectValues(t, consumer, promptly, "b")
	})
}

func TestConsumerIsToldHowMuchItMissed(t *testing.T) {
	for want, policy := range map[string]replog.StartPoint{
		"d e f": replog.Earliest(), "e f": replog.AtTime(time.UnixMilli(4)), "f": replog.Latest(),
	} {
		withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
			tp := ordersAt(0)
			c.Create("orders", 1)
			c.Write(tp, "a")
			consumer := consumeOrders(t, client, replog.ConsumerConfig{OutOfRange: policy})
			c.DeleteBefore(tp, 3)
			synctest.Wait()
			c.Write(tp, "b", "c", "d", "e")

			require.Equal(t, "a", joinValues(pollOnce(t, consumer)), "what was fetched comes first")
			err := pollError(t, consumer)
			require.Equal(t, &replog.GapError{Partition: tp, From: 1, Missed: 2}, err)
			require.ErrorIs(t, err, replog.ErrOffsetOutOfRange)
			synctest.Wait()
			c.Write(tp, "f")
			expectValues(t, consumer, promptly, want)
		})
	}
}

func TestPositionPastTheEndIsReported(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp := ordersAt(0)
		c.Create("orders", 1, 1)
		c.Write(tp, "a", "b")
		resetting := consumeOrders(t, client, replog.ConsumerConfig{})
		require.NoError(t, resetting.Seek(tp, replog.Offset{At: 9}))
		require.ErrorIs(t, pollError(t, resetting), replog.ErrOffsetOutOfRange)
		expectValues(t, resetting, promptly, "a b")

		failing := consumeOrders(t, client, replog.ConsumerConfig{OutOfRange: replog.NoReset()})
		require.NoError(t, failing.Seek(tp, replog.Offset{At: 9}))
		require.ErrorIs(t, pollError(t, failing), replog.ErrOffsetOutOfRange)
		c.Write(ordersAt(1), "other")
		expectValues(t, failing, promptly, "other")
		require.ErrorIs(t, pollError(t, failing), replog.ErrOffsetOutOfRange)
		require.NoError(t, failing.Seek(tp, replog.Offset{At: 1}))
		expectValues(t, failing, promptly, "b")
	})
}

func TestConsumerIsToldOfARecreatedTopic(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp, oldID := ordersAt(0), c.Create("orders", 1)
		c.Elect(tp, 1)
		c.Write(tp, "old")
		running := consumeOrders(t, client, replog.ConsumerConfig{})
		saved := expectValues(t, running, promptly, "old")[0].Next()
		plain := consumeOrders(t, client, replog.ConsumerConfig{})
		require.NoError(t, plain.Seek(tp, replog.Offset{At: 1}))
		time.Sleep(promptly)

		c.Delete("orders")
		expectValues(t, running, time.Minute, "")
		newID := c.Create("orders", 2)
		c.Write(tp, "a", "b")
		resumed := consumeOrders(t, client, replog.ConsumerConfig{})
		require.NoError(t, resumed.Seek(tp, saved))
		for _, consumer := range []*replog.Consumer{running, plain, resumed} {
			require.Equal(t, &replog.TopicRecreatedError{Partition: tp, OldID: oldID, NewID: newID}, pollError(t, consumer))
			expectValues(t, consumer, promptly, "a b")
		}
	})
}

func TestOffsetNewerThanTheCacheIsNotTakenForAnOldOne(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp := ordersAt(0)
		c.Create("orders", 1)
		_, err := client.DescribeTopic(t.Context(), "orders")
		require.NoError(t, err)
		c.Node(1).Freeze(false)
		from := replog.Offset{At: 1, TopicID: c.Create("orders", 2)}
		c.Write(tp, "a", "b")

		consumer, err := client.NewConsumer(replog.ConsumerConfig{Topics: []string{"orders"}})
		require.NoError(t, err)
		require.NoError(t, consumer.Seek(tp, from))
		expectValues(t, consumer, promptly, "b")

		from.TopicID = c.Create("orders", 3)
		c.Write(tp, "c", "d")
		page, err := client.Fetch(t.Context(), tp, from, replog.FetchOptions{})
		require.NoError(t, err)
		require.Equal(t, "d", joinValues(page.Records))
	})
}

func TestDamagedBatchIsNeitherDeliveredNorSkipped(t *testing.T) {
	unreadable := protocoltest.Batch(log.NoCompression, 0, "intact")
	unreadable[log.BatchHeaderBytes] = 0x7e // the record's length
	unreadable.SetProducer(unreadable.Producer())
	for _, bad := range []log.Batch{flippedBatch(), unreadable} {
		withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
			tp := ordersAt(0)
			c.Create("orders", 1)
			c.Write(tp, "a")
			c.WriteBatch(tp, bad)
			c.Write(tp, "c")
			consumer := consumeOrders(t, client, replog.ConsumerConfig{})
			require.Equal(t, "a", joinValues(pollOnce(t, consumer)))
			for range 2 {
				require.ErrorIs(t, pollError(t, consumer), log.ErrInvalidBatch)
			}
			require.NoError(t, consumer.Seek(tp, replog.Offset{At: 2}))
			expectValues(t, consumer, promptly, "c")
		})
	}
}
