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
		nodes := without(threeNodes(), c.Controller())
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

func TestOnlyUnacknowledgedSendsOvertakeThoseOfABrokenConnection(t *testing.T) {
	for _, tc := range []struct {
		acks           replog.Acks
		reset, ordered bool
	}{
		{replog.AcksAll, true, true}, {replog.AcksLeader, true, true}, {replog.AcksNone, false, true}, {replog.AcksNone, true, false},
	} {
		onCluster(t, replogtest.Config{Nodes: 1}, func(t *testing.T, c *replogtest.Cluster) {
			createTopic(t, c, "t", replog.TopicConfig{})
			p := newProducer(t, c.Client(), replog.ProducerConfig{Acks: tc.acks})
			want := sendApart(t, p, "first")
			time.Sleep(time.Second)
			c.BreakDisk(1, replogtest.DiskFault{Delay: 20 * time.Millisecond})
			want = append(want, sendApart(t, p, numbered("before", 5)...)...)
			time.Sleep(20 * time.Millisecond) // The node has read them all, and written one.
			if tc.reset {
				c.ResetConnections(1)
				time.Sleep(time.Millisecond)
			}
			want = append(want, sendApart(t, p, "after")...)
			time.Sleep(time.Minute)
			got := readAll(t, c.Client(), "t")
			require.ElementsMatch(t, want, got, "%+v", tc)
			require.Equal(t, tc.ordered, slices.Equal(want, got), "%+v: %v", tc, got)
		})
	}
}
