package scenarios_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

// requireSettled fails if the metadata changes within two minutes.
func requireSettled(t *testing.T, c *replogtest.Cluster) {
	t.Helper()
	before, _ := c.Node(c.Controller()).Broker().Metadata()
	time.Sleep(2 * time.Minute)
	after, _ := c.Node(c.Controller()).Broker().Metadata()
	require.Equal(t, before.Version, after.Version)
}

func TestNodeThatCannotHearTheControllerLosesItsLeaderships(t *testing.T) {
	onCluster(t, replogtest.Config{Nodes: 4}, func(t *testing.T, c *replogtest.Cluster) {
		controller := c.Controller()
		nodes := without([]replog.NodeID{1, 2, 3, 4}, controller)
		first, deaf, last := nodes[0], nodes[1], nodes[2]
		require.NoError(t, c.Client().CreateTopicOn(t.Context(), "orders", replog.TopicConfig{MinInSyncReplicas: 1}, [][]replog.NodeID{nodes}))
		want := send(t, c.Client(), "orders", "before")

		c.Cut(deaf, controller)
		c.Kill(first)
		require.Equal(t, last, c.Leader("orders", 0))
		require.False(t, c.Node(deaf).Broker().Confirmed())
		want = append(want, send(t, c.Client(), "orders", "during")...)
		requireSettled(t, c)

		c.Heal()
		c.WaitISR("orders", 0, deaf, last)
		c.Stop(last)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

func TestNodeThatCannotHearTheControllerKeepsWhatNoOtherCanLead(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		controller := c.Controller()
		deaf := without(threeNodes(), controller)[0]
		topic := topicLedBy(t, c, deaf, replog.TopicConfig{ReplicationFactor: 1})
		c.Cut(deaf, controller)
		requireSettled(t, c)
		require.Equal(t, send(t, c.Client(), topic, "during"), readAll(t, c.Client(), topic))
	})
}

func TestControllerThatMostNodesCannotReachGivesWay(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		old := c.Controller()
		others := without(threeNodes(), old)
		require.NoError(t, c.Client().CreateTopicOn(t.Context(), "orders", replog.TopicConfig{}, [][]replog.NodeID{append(others, old)}))
		for _, id := range others {
			c.Cut(id, old)
		}
		time.Sleep(time.Minute)
		require.NotEqual(t, old, c.Controller())
		require.EqualValues(t, 1, describePartition(t, c, "orders", 0).LeaderEpoch)
		send(t, c.Client(), "orders", "during")
		requireSettled(t, c)
	})
}

func TestNodesAreHeardThoughClientsKeepTheControllerBusy(t *testing.T) {
	cfg := replogtest.Config{Quorum: true, Configure: func(cfg *replog.Config) { cfg.SessionTimeout = time.Second }}
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{Partitions: 3})
		before, err := c.Client().DescribeCluster(t.Context())
		require.NoError(t, err)
		for _, id := range threeNodes() {
			c.Delay(id, 40*time.Millisecond)
		}

		var requests sync.WaitGroup
		for i := range 60 {
			requests.Go(func() {
				assert.NoError(t, c.Client().CreateTopic(within(t, time.Minute), fmt.Sprint("t", i), replog.TopicConfig{Partitions: 1}))
			})
		}
		requests.Wait()
		after, err := c.Client().DescribeCluster(t.Context())
		require.NoError(t, err)
		require.Equal(t, before.ControllerEpoch, after.ControllerEpoch)
		for partition := range int32(3) {
			require.EqualValues(t, 1, describePartition(t, c, "orders", partition).LeaderEpoch)
		}
	})
}
