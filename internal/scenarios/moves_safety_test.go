package scenarios_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/replogtest"
)

func TestMoveOfABackgroundSyncTopicSyncsTheCopyBeforeTheOriginalGoes(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		moveBacklog(t, c, moveNodes{1})
		require.NoError(t, c.Client().AlterTopic(t.Context(), "orders", replog.TopicConfig{SyncInterval: time.Hour}))
		moveTo(t, c, 0, moveNodes{2})
		moveWait(t, c)
		c.PowerOff(2)
		c.Restart(2)
		require.Len(t, readAll(t, c.Client(), "orders"), 20)
	})
}

func TestForgottenNodeThatReturnsWithoutARestartGivesUpItsReplicas(t *testing.T) {
	onCluster(t, replogtest.Config{Nodes: 5}, func(t *testing.T, c *replogtest.Cluster) {
		// The controller stays, so that it still has each change that the node misses.
		n := without(moveNodes{1, 2, 3, 4, 5}, c.Controller())
		moveBacklog(t, c, n[:3])
		c.Isolate(n[0])
		require.NoError(t, c.Client().Decommission(t.Context(), n[0], replog.MoveOptions{}))
		moveWait(t, c)
		eventually(t, "the node to be forgotten", func() bool {
			info, err := c.Client().DescribeCluster(t.Context())
			return err == nil && len(info.Nodes) == 4
		})
		c.Heal()
		id := replica.PartitionID{Topic: moveTopic(t, c, "orders").ID}
		eventually(t, "the node to stop leading", func() bool {
			_, err := c.Node(n[0]).Broker().Offset(t.Context(), replica.OffsetRequest{Partition: id})
			return err != nil
		})
	})
}
