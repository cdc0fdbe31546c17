package scenarios_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

// backUp copies a node's directory, and returns what gives the stopped node that copy instead.
func backUp(t *testing.T, c *replogtest.Cluster, id replog.NodeID) (restore func()) {
	files := filesUnder(t, c.Storage(id), "data")
	return func() {
		c.Wipe(id)
		writeFiles(t, c.Storage(id), files)
	}
}

func TestDirectoryRestoredFromAnOldCopyLeadsNothing(t *testing.T) {
	configs := nodeConfigs{}
	cfg := configs.cluster()
	cfg.Nodes = 2
	for _, unheardStarts := range []int{0, 3} {
		onCluster(t, cfg, func(t *testing.T, c *replogtest.Cluster) {
			createTopic(t, c, "orders", replog.TopicConfig{MinInSyncReplicas: 2})
			want := send(t, c.Client(), "orders", "in the copy")
			c.Stop(1)
			restore := backUp(t, c, 1)
			c.Restart(1)
			want = append(want, send(t, c.Client(), "orders", "not in the copy")...)
			createTopic(t, c, "later", replog.TopicConfig{MinInSyncReplicas: 2})
			send(t, c.Client(), "later", "x")
			c.Kill(2)
			c.Kill(1)

			restore()
			startUnheard(c, 1, unheardStarts)
			c.Restart(1)
			time.Sleep(15 * time.Second)
			for _, topic := range []string{"orders", "later"} {
				require.Equal(t, replog.NoNode, describePartition(t, c, topic, 0).Leader)
			}
			c.Restart(2)
			requireServedBy(t, c, "orders", 1, want)
			requireServedBy(t, c, "later", 1, []string{"x"})
		})
	}
}

// startUnheard starts and stops a node several times without the store.
func startUnheard(c *replogtest.Cluster, id replog.NodeID, times int) {
	c.Isolate(id)
	for range times {
		c.Restart(id)
		c.Stop(id)
	}
	c.Heal()
}

func TestOriginalDirectoryIsNeverTakenForAnOldCopy(t *testing.T) {
	onCluster(t, replogtest.Config{Nodes: 1}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "orders", replog.TopicConfig{})
		want := send(t, c.Client(), "orders", "kept")
		for _, meanwhile := range []func(){
			func() { startUnheard(c, 1, 3) },
			func() { c.Storage(1).SetCapacity(1) },
			func() { c.Storage(1).SetCapacity(0) },
			func() { require.NoError(t, c.Storage(1).Remove("data/manifest")) },
			func() {},
		} {
			c.PowerOff(1)
			meanwhile()
			c.Restart(1)
			require.Equal(t, want, readAll(t, c.Client(), "orders"))
		}
	})
}

func TestPartitionMovesBackAlthoughItsOldLogIsInAFailedDirectory(t *testing.T) {
	onCluster(t, twoDisks(2), func(t *testing.T, c *replogtest.Cluster) {
		topicPerDisk(t, c, replog.TopicConfig{ReplicationFactor: 1}, 1)
		c.Storage(1).Intercept(func(op log.Op, name string) error {
			if op == log.OpRename && onDisk("b", name) && filepath.Ext(name) == ".deleted" {
				time.Sleep(time.Second) // so that the manifest is saved while the log is still there
				return log.ErrStorageFailed
			}
			return nil
		})
		want := []string{"old"}
		for _, to := range []replog.NodeID{2, 1} {
			require.NoError(t, c.Client().Reassign(t.Context(), map[replog.TopicPartition][]replog.NodeID{{Topic: "in-b"}: {to}}, replog.MoveOptions{}))
			require.NoError(t, c.Client().WaitMoves(within(t, time.Minute)))
			want = append(want, send(t, c.Client(), "in-b", "new")...)
		}
		require.Equal(t, replog.DirFailed, diskStates(c.Node(1))[1])
		c.Kill(1)
		c.Restart(1)
		require.Equal(t, want, readAll(t, c.Client(), "in-b"))
	})
}
