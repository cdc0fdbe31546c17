package replog_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/protocol/protocoltest"
	"github.com/replog/replog/replica"
)

func TestLatestSkipsNothingOfATopicReplacedBeforeItsEndIsFound(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		c.Elect(ordersAt(0), replica.NoNode)
		consumer := consumeOrders(t, client, replog.ConsumerConfig{Start: replog.Latest()})
		time.Sleep(promptly)
		c.Create("orders", 2)
		c.Write(ordersAt(0), "a", "b")
		expectValues(t, consumer, time.Second, "a b")
	})
}

func TestLatestHoldsForATopicThatIsNewerThanTheCache(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		_, err := client.EndOffset(t.Context(), ordersAt(0))
		require.NoError(t, err)
		c.Create("orders", 2)
		c.Write(ordersAt(0), "a")
		consumer := consumeOrders(t, client, replog.ConsumerConfig{Start: replog.Latest()})
		_, err = consumer.Poll(endingIn(t, time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		c.Write(ordersAt(0), "b")
		expectValues(t, consumer, promptly, "b")
	})
}

func TestForkOfAStoredOffsetWhoseEpochIsGoneSkipsNothing(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp := ordersAt(0)
		// The reader had "a", and then three records of epoch 2. The replica that is elected in
		// epoch 3 has none of those, and more of epoch 1.
		saved := replog.Offset{At: 5, TopicID: c.Create("orders", 1), LeaderEpoch: 2}
		c.Write(tp, "deleted")
		c.Write(tp, "a", "B", "C", "D", "E")
		c.Elect(tp, 2)
		c.Elect(tp, 1)
		c.DeleteBefore(tp, 1)

		fork := &replog.ForkError{Partition: tp, Reached: 5, Fork: 1}
		_, err := client.Fetch(t.Context(), tp, saved, replog.FetchOptions{})
		require.Equal(t, fork, err)
		resumed := consumeOrders(t, client, replog.ConsumerConfig{})
		require.NoError(t, resumed.Seek(tp, saved))
		require.Equal(t, fork, pollError(t, resumed))
		expectValues(t, resumed, promptly, "a B C D E")
	})
}
