package scenarios_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/controller/memstore"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
	"github.com/replog/replog/transport"
)

// commitAt commits an offset of partition 0 of "t" for the group "g", through one node's broker.
func commitAt(ctx context.Context, node *replog.Node, at int64) error {
	return backoff.Retry(ctx, func() error {
		return node.Broker().CommitOffsets(ctx, coordinator.CommitRequest{
			Membership: coordinator.Membership{Group: "g"},
			Offsets:    []coordinator.Offset{{Partition: replog.TopicPartition{Topic: "t"}, At: at}},
		})
	})
}

func committedAt(t *testing.T, node *replog.Node) int64 {
	t.Helper()
	var offsets []coordinator.Offset
	require.NoError(t, backoff.Retry(within(t, time.Minute), func() (err error) {
		offsets, err = node.Broker().CommittedOffsets(t.Context(), "g")
		return err
	}))
	require.Len(t, offsets, 1)
	return offsets[0].At
}

func TestNewCoordinatorWithAStaleHighWatermarkIsLoadingUntilItHasTheLastCommit(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{})
		old := c.Coordinator("g")
		replicas := describePartition(t, c, coordinator.Topic, coordinator.PartitionFor("g", coordinator.TopicConfig().Partitions)).Replicas
		next, last := replicas[1], replicas[2]
		require.NoError(t, commitAt(t.Context(), c.Node(old), 1))
		time.Sleep(time.Second)

		// No time passes between the commit and the kill, so no follower hears that it is committed,
		// and the cut keeps the next leader from finding out.
		require.NoError(t, commitAt(t.Context(), c.Node(old), 2))
		c.Cut(last, next)
		c.Kill(old)
		require.Equal(t, next, c.Coordinator("g"))
		_, err := c.Node(next).Broker().CommittedOffsets(t.Context(), "g")
		require.ErrorIs(t, err, coordinator.ErrLoading)

		c.Heal()
		assert.EqualValues(t, 2, committedAt(t, c.Node(next)))
	})
}

func TestDeposedCoordinatorShowsNoOldOffsetAndTakesNoCommit(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{})
		old := c.Coordinator("g")
		require.NoError(t, commitAt(t.Context(), c.Node(old), 1))
		c.Isolate(old)
		next := c.Coordinator("g")
		require.NoError(t, commitAt(t.Context(), c.Node(next), 2))

		_, err := c.Node(old).Broker().CommittedOffsets(within(t, time.Minute), "g")
		require.Error(t, err)
		require.Error(t, commitAt(within(t, time.Minute), c.Node(old), 3))
		c.Heal()
		assert.EqualValues(t, 2, committedAt(t, c.Node(next)))
	})
}

func TestGroupsTopicGainsCopiesAsTheClusterGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, network := memstore.New(), transport.NewNetwork()
		defer func() { require.NoError(t, store.Close()) }()
		start := func(id replog.NodeID) *replog.Node {
			node, err := replog.Start(t.Context(), replog.Config{
				ID: id, Dirs: []string{"data"}, Addr: "host:0", Store: store, Transport: network.Host("host"), Storage: log.NewMemStorage(),
			})
			require.NoError(t, err)
			return node
		}
		first := start(1)
		require.NoError(t, first.Client().CreateTopic(t.Context(), "t", replog.TopicConfig{ReplicationFactor: 1}))
		_, err := first.Broker().FindCoordinator(t.Context(), "g")
		require.NoError(t, err)
		require.NoError(t, commitAt(t.Context(), first, 7))

		nodes := map[replog.NodeID]*replog.Node{}
		for id := replog.NodeID(2); id <= 4; id++ {
			nodes[id] = start(id)
			defer func() { require.NoError(t, nodes[id].Close()) }()
		}
		time.Sleep(time.Second)
		info, err := first.Client().DescribeTopic(t.Context(), coordinator.Topic)
		require.NoError(t, err)
		assert.Equal(t, 3, info.Config.ReplicationFactor)
		assert.Equal(t, 2, info.Config.MinInSyncReplicas)
		for _, p := range info.Partitions {
			assert.Len(t, p.ISR, 3)
		}

		require.NoError(t, first.Close())
		id, err := nodes[2].Broker().FindCoordinator(t.Context(), "g")
		require.NoError(t, err)
		assert.EqualValues(t, 7, committedAt(t, nodes[id]))
	})
}

func TestGroupsTopicCanOnlyBeRead(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		ctx, client := t.Context(), c.Client()
		require.ErrorIs(t, client.CreateTopic(ctx, coordinator.Topic, replog.TopicConfig{}), replog.ErrInvalidConfig)
		c.Coordinator("g")
		require.ErrorIs(t, client.DeleteTopic(ctx, coordinator.Topic), replog.ErrInvalidConfig)
		require.ErrorIs(t, client.GrowTopic(ctx, coordinator.Topic, 50), replog.ErrInvalidConfig)
		require.ErrorIs(t, client.AlterTopic(ctx, coordinator.Topic, replog.TopicConfig{Retention: time.Hour}), replog.ErrInvalidConfig)
		_, err := newProducer(t, client, replog.ProducerConfig{}).Send(ctx, replog.Message{Topic: coordinator.Topic, Key: []byte("k")})
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
	})
}
