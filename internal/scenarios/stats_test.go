package scenarios_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

func TestStatsCountTrafficAndItsLatency(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		const syncTime = 3 * time.Millisecond
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		send(t, c.Client(), "t", "first")
		before := c.Node(nodes[0]).Stats()
		c.Storage(nodes[0]).Intercept(func(op log.Op, _ string) error {
			if op == log.OpSync {
				time.Sleep(syncTime)
			}
			return nil
		})
		send(t, c.Client(), "t", numbered("a", 4)...)
		readAll(t, c.Client(), "t")

		leader, follower := c.Node(nodes[0]).Stats(), c.Node(nodes[1]).Stats()
		require.EqualValues(t, 5, leader.In.Records)
		require.EqualValues(t, leader.Dirs[0].LogBytes, leader.In.Bytes)
		require.Equal(t, leader.In, leader.Out)
		require.Equal(t, 2*leader.In.Bytes, leader.ReplicationBytesOut)
		require.Equal(t, leader.In.Bytes, follower.ReplicationBytesIn)
		require.Zero(t, follower.In)
		require.Equal(t, []int{1, 1, 1, 0}, []int{leader.Replicas, leader.Leaders, follower.Replicas, follower.Leaders})
		require.EqualValues(t, 5, leader.ProduceLatency.Count)
		require.Equal(t, 4*syncTime, leader.ProduceLatency.Sum-before.ProduceLatency.Sum)
		require.Equal(t, 4*syncTime, leader.SyncLatency.Sum-before.SyncLatency.Sum)
	})
}

func TestStatsFollowAPartitionDownAndUp(t *testing.T) {
	onCluster(t, replogtest.Config{Nodes: 4}, func(t *testing.T, c *replogtest.Cluster) {
		cfg := replog.TopicConfig{UncleanElection: new(true)}
		require.NoError(t, c.Client().CreateTopicOn(t.Context(), "t", cfg, [][]replog.NodeID{{1, 2, 3}}))
		send(t, c.Client(), "t", "x")
		stats := func(id replog.NodeID) replog.Stats {
			time.Sleep(time.Second)
			return c.Node(id).Stats()
		}
		s := stats(1)
		require.Equal(t, []int{4, 1, 0, 0}, []int{s.LiveNodes, s.Partitions, s.UnderReplicated, int(s.LeaderElections)})

		c.Stop(1)
		s = stats(2)
		require.Equal(t, []int{1, 0}, []int{s.UnderReplicated, s.BelowMinISR})
		require.Equal(t, []uint64{1, 0, 1, 0}, []uint64{s.LeaderElections, s.UncleanElections, s.ISRShrinks, s.ISRExpansions})

		c.Stop(3)
		require.Equal(t, 1, stats(2).BelowMinISR)
		c.Stop(2)
		s = stats(4)
		require.Equal(t, []int{1, 1}, []int{s.LiveNodes, s.OfflinePartitions})
		require.Greater(t, s.ControllerElections, uint64(0))

		c.Restart(1)
		require.EqualValues(t, 1, stats(1).UncleanElections)
		c.Restart(2)
		s = stats(1)
		require.Equal(t, []int{0, 0, 1}, []int{s.OfflinePartitions, s.BelowMinISR, int(s.ISRExpansions)})
	})
}
