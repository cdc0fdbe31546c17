package scenarios_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func TestFollowerOnAFullDiskWaitsForRoomToCutWhatAnUncleanElectionLost(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{ReplicationFactor: 2, UncleanElection: new(true)})
		shared := send(t, c.Client(), "t", numbered("shared", 2)...)
		c.Stop(nodes[1])
		send(t, c.Client(), "t", numbered("lost", 4)...)
		c.Stop(nodes[0])
		c.Restart(nodes[1])
		fresh := send(t, c.Client(), "t", "new")

		c.BreakDisk(nodes[0], replogtest.DiskFault{Full: true})
		require.NoError(t, c.Start(nodes[0]))
		time.Sleep(time.Minute)
		require.NoError(t, c.Node(nodes[0]).Err())
		require.Equal(t, replog.DirFull, c.Node(nodes[0]).Stats().Dirs[0].State)
		c.RepairDisk(nodes[0])
		c.WaitISR("t", 0, nodes...)

		c.Blackout(nodes...)
		c.Restart(nodes[0])
		require.Equal(t, nodes[0], c.Leader("t", 0))
		require.Equal(t, slices.Concat(shared, fresh), readAll(t, c.Client(), "t"))
	})
}
