package scenarios_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func TestAnEarlierTrySurvivesOnceWhenTheAcknowledgedOneIsLost(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		controller := c.Controller()
		nodes := slices.DeleteFunc(threeNodes(), func(id replog.NodeID) bool { return id == controller })
		first, second := nodes[0], nodes[1]
		createOn(t, c, "t", replog.TopicConfig{ReplicationFactor: 2, MinInSyncReplicas: 1}, first, second)
		weak := replog.ProducerConfig{Acks: replog.AcksLeader}
		other, retrying := newProducer(t, c.Node(first).Client(), weak), newProducer(t, c.Node(second).Client(), weak)
		_, err := retrying.Send(t.Context(), message("t", "shared"))
		require.NoError(t, err)
		time.Sleep(time.Second)

		c.Mute(second, first)
		c.Cut(first, second)
		_, err = other.Send(t.Context(), message("t", "other"))
		require.NoError(t, err)
		acknowledged := make(chan int64, 1)
		require.NoError(t, retrying.SendAsync(t.Context(), message("t", "retried"), func(at replog.Position, _ error) { acknowledged <- at.Offset }))
		time.Sleep(100 * time.Millisecond)
		require.NoError(t, c.Client().Reassign(t.Context(), map[replog.TopicPartition][]replog.NodeID{{Topic: "t"}: {second, first}}, replog.MoveOptions{}))
		require.NoError(t, c.Client().ElectPreferredLeaders(t.Context()))
		require.Equal(t, int64(1), <-acknowledged)

		c.Kill(second)
		c.Heal()
		c.Restart(second)
		c.WaitISR("t", 0, first, second)
		require.Equal(t, []string{"shared", "other", "retried"}, readAll(t, c.Client(), "t"))
	})
}
