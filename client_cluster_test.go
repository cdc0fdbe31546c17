package replog_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func sendOrders(t *testing.T, client *replog.Client, partition int32, values ...string) {
	t.Helper()
	producer, err := client.NewProducer(replog.ProducerConfig{})
	require.NoError(t, err)
	for _, v := range values {
		_, err := producer.Send(t.Context(), replog.Message{Topic: "orders", Partition: &partition, Value: []byte(v)})
		require.NoError(t, err)
		time.Sleep(time.Millisecond)
	}
	require.NoError(t, producer.Close())
}

func TestTopicIsManagedFromCreationToDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := replogtest.NewCluster(t, replogtest.Config{})
		ctx, client, local := t.Context(), cluster.Client(), cluster.Node(2).Client()
		require.NoError(t, local.Close(), "does nothing")
		require.NoError(t, client.CreateTopic(ctx, "orders", replog.TopicConfig{Partitions: 2, MaxBatchBytes: 4096}))
		require.ErrorIs(t, local.CreateTopic(ctx, "orders", replog.TopicConfig{}), replog.ErrTopicExists)
		require.NoError(t, local.GrowTopic(ctx, "orders", 3))
		require.ErrorIs(t, client.GrowTopic(ctx, "orders", 1), replog.ErrInvalidConfig)
		require.NoError(t, client.AlterTopic(ctx, "orders", replog.TopicConfig{MinInSyncReplicas: 3}))

		info, err := local.DescribeTopic(ctx, "orders")
		require.NoError(t, err)
		require.Len(t, info.Partitions, 3)
		require.Equal(t, 3, info.Config.MinInSyncReplicas)
		require.Equal(t, 4096, info.Config.MaxBatchBytes)

		cluster.Kill(cluster.Controller())
		require.NoError(t, client.DeleteTopic(ctx, "orders"))
		names, err := client.ListTopics(ctx)
		require.NoError(t, err)
		require.Empty(t, names)
		described, err := client.DescribeCluster(ctx)
		require.NoError(t, err)
		require.Len(t, described.Nodes, 3)
		require.Equal(t, cluster.Controller(), described.Controller)
	})
}

func TestConsumerReadsEverythingOnceAcrossFailovers(t *testing.T) {
	for name, fault := range map[string]func(*replogtest.Cluster, replog.NodeID){
		"stop": (*replogtest.Cluster).Stop, "kill": (*replogtest.Cluster).Kill, "isolate": (*replogtest.Cluster).Isolate,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := replogtest.NewCluster(t, replogtest.Config{})
				require.NoError(t, cluster.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
				consumer := consumeOrders(t, cluster.NewClient(), replog.ConsumerConfig{})
				sendOrders(t, cluster.Client(), 0, "a", "b")
				expectValues(t, consumer, promptly, "a b")
				fault(cluster, cluster.Leader("orders", 0))
				sendOrders(t, cluster.Client(), 0, "c", "d")
				expectValues(t, consumer, 3*time.Second, "c d")
			})
		})
	}
}

func TestOffsetsAndFetchAgreeOnARealLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := replogtest.NewCluster(t, replogtest.Config{})
		ctx, client := t.Context(), cluster.Client()
		require.NoError(t, client.CreateTopic(ctx, "orders", replog.TopicConfig{}))
		sendOrders(t, client, 0, "a")
		since := time.Now()
		sendOrders(t, client, 0, "b", "c")
		for id := range replog.NodeID(3) {
			client := cluster.Node(id + 1).Client()
			from, err := client.OffsetAt(ctx, ordersAt(0), since)
			require.NoError(t, err)
			page, err := client.Fetch(ctx, ordersAt(0), from, replog.FetchOptions{})
			require.NoError(t, err)
			require.Equal(t, "b c", joinValues(page.Records), fmt.Sprint("through node ", id+1))
			end, err := client.EndOffset(ctx, ordersAt(0))
			require.NoError(t, err)
			require.Equal(t, end, page.Next)
		}
	})
}

func TestConsumerIsToldOfARealUncleanElectionAndRecreation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := replogtest.NewCluster(t, replogtest.Config{Nodes: 2})
		ctx, client := t.Context(), cluster.Client()
		require.NoError(t, client.CreateTopic(ctx, "orders", replog.TopicConfig{UncleanElection: new(true)}))
		leader := cluster.Leader("orders", 0)
		follower := 3 - leader
		consumer := consumeOrders(t, cluster.NewClient(), replog.ConsumerConfig{})
		sendOrders(t, client, 0, "a")
		cluster.Stop(follower)
		sendOrders(t, client, 0, "b", "c")
		expectValues(t, consumer, promptly, "a b c")

		cluster.Kill(leader)
		cluster.Restart(follower)
		sendOrders(t, client, 0, "B", "C", "D")
		require.Equal(t, &replog.ForkError{Partition: ordersAt(0), Reached: 3, Fork: 1}, pollError(t, consumer))
		expectValues(t, consumer, promptly, "B C D")

		require.NoError(t, client.DeleteTopic(ctx, "orders"))
		require.NoError(t, client.CreateTopic(ctx, "orders", replog.TopicConfig{}))
		sendOrders(t, client, 0, "new")
		require.ErrorAs(t, pollError(t, consumer), new(*replog.TopicRecreatedError))
		expectValues(t, consumer, promptly, "new")
	})
}
