package replog_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/protocol/protocoltest"
)

// withPretendCluster runs a test of the client alone, against three pretend nodes.
func withPretendCluster(t *testing.T, test func(t *testing.T, c *protocoltest.Cluster, client *replog.Client)) {
	synctest.Test(t, func(t *testing.T) {
		c := protocoltest.New(t, 3)
		client, err := replog.Dial(t.Context(), pretendConfig(c))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, client.Close()) })
		test(t, c, client)
	})
}

func pretendConfig(c *protocoltest.Cluster) replog.ClientConfig {
	return replog.ClientConfig{Addrs: []string{c.Node(1).Addr()}, Transport: c.Net.Host(protocoltest.ClientHost)}
}

func endingIn(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestDialNeedsAnAddress(t *testing.T) {
	for _, addrs := range [][]string{nil, {""}} {
		_, err := replog.Dial(t.Context(), replog.ClientConfig{Addrs: addrs})
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
	}
}

func TestDialWaitsForANode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protocoltest.New(t, 1)
		cfg := pretendConfig(c)
		c.Node(1).Stop()
		_, err := replog.Dial(endingIn(t, time.Second), cfg)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, replog.ErrUnavailable)
		require.ErrorContains(t, err, cfg.Addrs[0])

		time.AfterFunc(time.Minute, func() { c.Listen(1, cfg.Addrs[0]) })
		client, err := replog.Dial(t.Context(), cfg)
		require.NoError(t, err)
		require.NoError(t, client.Close())
	})
}

func TestCallWithoutADeadlineEnds(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Net.Cut("", "")
		began := time.Now()
		_, err := client.ListTopics(t.Context())
		require.ErrorIs(t, err, replog.ErrUnavailable)
		require.True(t, replog.IsRetriable(err))
		require.Equal(t, 2*time.Minute, time.Since(began))
	})
}

func TestClientCloseEndsCallsAndConsumers(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Net.Cut("", "")
		cfg := replog.ConsumerConfig{Topics: []string{"orders"}}
		consumer, err := client.NewConsumer(cfg)
		require.NoError(t, err)
		errs := make(chan error, 2)
		go func() { _, err := consumer.Poll(t.Context()); errs <- err }()
		go func() { errs <- client.DeleteTopic(t.Context(), "orders") }()
		synctest.Wait()

		go func() { _ = client.Close() }()
		require.NoError(t, client.Close())
		require.ErrorIs(t, <-errs, replog.ErrClosed)
		require.ErrorIs(t, <-errs, replog.ErrClosed)
		_, err = client.NewConsumer(cfg)
		require.ErrorIs(t, err, replog.ErrClosed)
	})
}

func TestTopicChangesSurviveALostReply(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		lose := make(chan error, 1)
		for id := range replog.NodeID(3) {
			c.Node(id + 1).Intercept(func(_ context.Context, call protocoltest.Call) error {
				if call == protocoltest.ChangeTopic && len(lose) > 0 {
					return <-lose
				}
				return nil
			})
		}
		lose <- replog.ErrUnavailable
		require.NoError(t, client.CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
		require.ErrorIs(t, client.CreateTopic(t.Context(), "orders", replog.TopicConfig{}), replog.ErrTopicExists)
		lose <- replog.ErrUnavailable
		require.NoError(t, client.DeleteTopic(t.Context(), "orders"))
		require.ErrorIs(t, client.DeleteTopic(t.Context(), "orders"), replog.ErrUnknownTopic)
		require.Equal(t, 4, c.Calls(protocoltest.ChangeTopic))
	})
}

func TestDescriptionsAreFreshAndTheCallersOwn(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		ctx := t.Context()
		require.NoError(t, client.CreateTopic(ctx, "orders", replog.TopicConfig{UncleanElection: new(true)}))
		require.NoError(t, client.GrowTopic(ctx, "orders", 2))
		c.Node(1).Freeze(false)
		c.Elect(replog.TopicPartition{Topic: "orders", Partition: 1}, 3)
		c.Create("audit", 1)

		for range 2 {
			info, err := client.DescribeTopic(ctx, "orders")
			require.NoError(t, err)
			require.NotZero(t, info.ID)
			require.True(t, *info.Config.UncleanElection)
			one := []replog.NodeID{1}
			require.Equal(t, replog.PartitionInfo{Partition: 1, Leader: 3, LeaderEpoch: 2, Replicas: one, ISR: one}, info.Partitions[1])
			*info.Config.UncleanElection, info.Partitions[1].ISR[0], info.Partitions[1].Replicas[0] = false, 9, 9
		}
		names, err := client.ListTopics(ctx)
		require.NoError(t, err)
		require.Equal(t, []string{"audit", "orders"}, names)

		c.Listen(1, "moved:1")
		cluster, err := client.DescribeCluster(ctx)
		require.NoError(t, err)
		require.Equal(t, "main", cluster.ID)
		require.Equal(t, replog.NodeInfo{ID: 1, Addr: "moved:1", Live: true, Endpoints: map[string]string{"kafka": "kmoved:1"}}, cluster.Nodes[0])
	})
}

func TestClientRefusesBadArgumentsWithoutACluster(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Net.Cut("", "")
		ctx := t.Context()
		require.ErrorIs(t, client.CreateTopic(ctx, "../up", replog.TopicConfig{}), replog.ErrInvalidConfig)
		require.ErrorIs(t, client.AlterTopic(ctx, "", replog.TopicConfig{}), replog.ErrInvalidConfig)
		require.ErrorIs(t, client.GrowTopic(ctx, "orders", 0), replog.ErrInvalidConfig)
		_, err := client.EndOffset(ctx, ordersAt(-1))
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
		_, err = client.Fetch(ctx, ordersAt(0), replog.Offset{At: -1}, replog.FetchOptions{})
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
		_, err = client.Fetch(ctx, ordersAt(0), replog.Offset{}, replog.FetchOptions{MaxBytes: -1})
		require.ErrorIs(t, err, replog.ErrInvalidConfig)

		topics := []string{"orders"}
		for _, cfg := range []replog.ConsumerConfig{
			{},
			{Topics: topics, Partitions: []replog.TopicPartition{ordersAt(0)}},
			{Topics: []string{"a b"}},
			{Partitions: []replog.TopicPartition{ordersAt(-1)}},
			{Topics: topics, Start: replog.NoReset()},
			{Topics: topics, PrefetchBytes: -1},
			{Topics: topics, MaxPollRecords: -1},
		} {
			_, err := client.NewConsumer(cfg)
			require.ErrorIs(t, err, replog.ErrInvalidConfig, "%+v", cfg)
		}
	})
}
