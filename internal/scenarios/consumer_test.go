package scenarios_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func followTopic(t *testing.T, client *replog.Client, topic string) *replog.Consumer {
	t.Helper()
	consumer, err := client.NewConsumer(replog.ConsumerConfig{Topics: []string{topic}})
	require.NoError(t, err)
	return consumer
}

// expectPolled polls until as many values have come as are wanted.
func expectPolled(t *testing.T, consumer *replog.Consumer, want ...string) {
	t.Helper()
	var got []string
	for len(got) < len(want) {
		records, err := consumer.Poll(within(t, time.Minute))
		require.NoError(t, err)
		got = append(got, valuesOf(records)...)
	}
	require.Equal(t, want, got)
}

func TestWaitingConsumerFollowsTheLeaderThroughEveryKindOfFault(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		consumer := followTopic(t, c.NewClient(), "orders")
		for i, fault := range []func(replog.NodeID){c.Stop, c.Kill, c.PowerOff, c.Isolate, c.ExpireSession} {
			expectPolled(t, consumer, send(t, c.Client(), "orders", fmt.Sprint("before ", i))...)
			leader := c.Leader("orders", 0)
			fault(leader)
			expectPolled(t, consumer, send(t, c.Client(), "orders", fmt.Sprint("after ", i))...)
			if c.Heal(); i < 3 {
				c.Restart(leader)
			}
			c.WaitISR("orders", 0, threeNodes()...)
		}
	})
}

func TestConsumerOutlivesPowerLossEverywhere(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		consumer := followTopic(t, c.NewClient(), "orders")
		expectPolled(t, consumer, send(t, c.Client(), "orders", "before")...)
		for _, id := range threeNodes() {
			c.PowerOff(id)
		}
		time.Sleep(time.Minute)
		for _, id := range threeNodes() {
			c.Restart(id)
		}
		expectPolled(t, consumer, send(t, c.Client(), "orders", "after")...)
	})
}

func TestConsumerReadsAPartitionThatAnotherClientAdded(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		consumer := followTopic(t, c.NewClient(), "orders")
		expectPolled(t, consumer, send(t, c.Client(), "orders", "first")...)
		require.NoError(t, c.Client().GrowTopic(t.Context(), "orders", 2))
		m := replog.Message{Topic: "orders", Partition: new(int32(1)), Value: []byte("added")}
		_, err := newProducer(t, c.Client(), replog.ProducerConfig{}).Send(t.Context(), m)
		require.NoError(t, err)
		expectPolled(t, consumer, "added")
	})
}

func TestConsumerIsToldOfATopicCreatedAgainWhileItsLeaderWasDown(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		leader, client := createTopic(t, c, "orders", replog.TopicConfig{})[0], c.NewClient()
		consumer := followTopic(t, client, "orders")
		expectPolled(t, consumer, send(t, c.Client(), "orders", "old0", "old1")...)

		c.IsolateClient(client)
		c.Kill(leader)
		require.NoError(t, c.Client().DeleteTopic(t.Context(), "orders"))
		createTopic(t, c, "orders", replog.TopicConfig{})
		want := send(t, c.Client(), "orders", numbered("new", 3)...)
		c.Restart(leader)
		c.Heal()

		_, err := consumer.Poll(within(t, time.Minute))
		require.ErrorAs(t, err, new(*replog.TopicRecreatedError))
		expectPolled(t, consumer, want...)
	})
}
