package scenarios_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

// leaveNoRoom makes a disk just as large as what it holds.
func leaveNoRoom(t *testing.T, disk *log.MemStorage) {
	synctest.Wait()
	var used int64
	for _, data := range filesUnder(t, disk, "data") {
		used += int64(len(data))
	}
	disk.SetCapacity(used)
}

func TestVotersRestartOnFullDisksServeReadsAndDeleteATopicToMakeRoom(t *testing.T) {
	for _, nodes := range [][]replog.NodeID{{1}, {1, 2, 3}} {
		onCluster(t, replogtest.Config{Nodes: len(nodes), Quorum: true}, func(t *testing.T, c *replogtest.Cluster) {
			large := string(make([]byte, 400<<10))
			createTopic(t, c, "bulk", replog.TopicConfig{})
			createTopic(t, c, "orders", replog.TopicConfig{})
			send(t, c.Client(), "bulk", large)
			want := send(t, c.Client(), "orders", "before")
			for _, end := range []func(replog.NodeID){c.Kill, c.Stop} {
				for _, id := range nodes {
					end(id)
					leaveNoRoom(t, c.Storage(id))
				}
				for _, id := range nodes {
					c.Restart(id)
				}
				require.Equal(t, want, readAll(t, c.Client(), "orders"))
			}
			c.WaitISR("orders", 0, nodes...)
			p := newProducer(t, c.Client(), replog.ProducerConfig{DeliveryTimeout: 20 * time.Second})
			_, err := p.Send(t.Context(), message("orders", large[:32<<10]))
			require.ErrorIs(t, err, log.ErrStorageFull)

			require.NoError(t, c.Client().DeleteTopic(t.Context(), "bulk"))
			want = append(want, send(t, c.Client(), "orders", large[:32<<10])...)
			require.Equal(t, want, readAll(t, c.Client(), "orders"))
		})
	}
}

func TestVoterWithNoRoomAtAllRecoversByItself(t *testing.T) {
	onCluster(t, replogtest.Config{Quorum: true}, func(t *testing.T, c *replogtest.Cluster) {
		full := quorumOf(t, c).Leader
		others := without(threeNodes(), full)
		c.Storage(full).SetCapacity(1)
		require.NoError(t, c.Client().CreateTopicOn(t.Context(), "orders", replog.TopicConfig{}, [][]replog.NodeID{append(others, full)}))
		want := send(t, c.Client(), "orders", "during")

		c.Storage(full).SetCapacity(0)
		c.WaitISR("orders", 0, threeNodes()...)
		c.Kill(others[0])
		createTopic(t, c, "needs-its-vote", replog.TopicConfig{})
		want = append(want, send(t, c.Client(), "orders", "after")...)
		require.Equal(t, want, readAll(t, c.Client(), "orders"))
	})
}

func TestLoneVoterStartedWithNoRoomAtAllWaitsForSome(t *testing.T) {
	configs := nodeConfigs{}
	cfg := configs.cluster()
	cfg.Nodes, cfg.Quorum = 1, true
	onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		want := send(t, c.Client(), "orders", "before")
		c.Stop(1)
		c.Storage(1).SetCapacity(1)
		node := startOwnNode(t, configs[1])
		require.ErrorIs(t, node.Ready(within(t, time.Minute)), log.ErrStorageFull)

		c.Storage(1).SetCapacity(0)
		want = append(want, send(t, node.Client(), "orders", "after")...)
		require.Equal(t, want, readAll(t, node.Client(), "orders"))
	})
}
