package scenarios_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

func TestFlippedBitReachesNoReaderAndIsRepaired(t *testing.T) {
	for name, whileStopped := range map[string]bool{"in a running leader": false, "in a stopped leader": true} {
		t.Run(name, func(t *testing.T) {
			onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
				nodes := createTopic(t, c, "t", replog.TopicConfig{})
				victim, dir := nodes[0], logDirOf(t, c, "t", 0)
				want := send(t, c.Client(), "t", numbered("a", 20)...)
				if whileStopped { // It stops last and starts first, so that it leads again.
					for _, id := range slices.Backward(nodes) {
						c.Stop(id)
					}
				}
				editSegment(t, c.Storage(victim), dir, flipMiddleBit)
				if whileStopped {
					for _, id := range nodes {
						c.Restart(id)
					}
				}

				require.Equal(t, want, readAll(t, c.Client(), "t"))
				require.NotEqual(t, victim, c.Leader("t", 0))
				requireServedBy(t, c, "t", victim, want)
				names, err := c.Storage(victim).List(dir)
				require.NoError(t, err)
				require.Contains(t, strings.Join(names, " "), "damaged")
			})
		})
	}
}

func TestPartitionWithNoGoodCopyStaysOffline(t *testing.T) {
	onCluster(t, replogtest.Config{Nodes: 1}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{})
		send(t, c.Client(), "t", numbered("a", 20)...)
		editSegment(t, c.Storage(1), logDirOf(t, c, "t", 0), flipMiddleBit)

		for range 2 {
			_, err := c.Client().Fetch(within(t, 10*time.Second), replog.TopicPartition{Topic: "t"}, replog.Offset{}, replog.FetchOptions{})
			require.ErrorIs(t, err, replog.ErrNoLeader)
			c.Stop(1)
			c.Restart(1)
		}
	})
}

func TestReplicaThatLostRecordsWhileDownDoesNotLead(t *testing.T) {
	for name, harm := range map[string]func(t *testing.T, c *replogtest.Cluster, id replog.NodeID, dir string){
		"wiped": func(_ *testing.T, c *replogtest.Cluster, id replog.NodeID, _ string) { c.Wipe(id) },
		"partition directory removed": func(t *testing.T, c *replogtest.Cluster, id replog.NodeID, dir string) {
			require.NoError(t, c.Storage(id).Remove(dir))
		},
		"segment cut short": func(t *testing.T, c *replogtest.Cluster, id replog.NodeID, dir string) {
			editSegment(t, c.Storage(id), dir, func(f log.File, size int64) error { return f.Truncate(size / 2) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
				nodes := createTopic(t, c, "t", replog.TopicConfig{})
				dir := logDirOf(t, c, "t", 0)
				want := send(t, c.Client(), "t", numbered("a", 10)...)
				for _, id := range slices.Backward(nodes) {
					c.Stop(id)
				}
				harm(t, c, nodes[0], dir)
				c.Restart(nodes[0])
				time.Sleep(time.Minute)
				require.Equal(t, replog.NoNode, describePartition(t, c, "t", 0).Leader)

				c.Restart(nodes[1])
				c.Restart(nodes[2])
				requireServedBy(t, c, "t", nodes[0], want)
			})
		})
	}
}

func TestFailedSyncMovesLeadershipUntilTheNodeRestarts(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		dir := logDirOf(t, c, "t", 0)
		want := send(t, c.Client(), "t", "before")
		var failed atomic.Bool
		c.Storage(nodes[0]).Intercept(func(op log.Op, name string) error {
			if op == log.OpSync && strings.HasPrefix(name, dir) && !failed.Swap(true) {
				return errors.New("input/output error")
			}
			return nil
		})
		want = append(want, send(t, c.Client(), "t", "during", "after")...)
		time.Sleep(time.Minute)
		require.ElementsMatch(t, nodes[1:], describePartition(t, c, "t", 0).ISR)

		c.PowerOff(nodes[0])
		c.Restart(nodes[0])
		requireServedBy(t, c, "t", nodes[0], want)
	})
}

func TestStalledDiskCostsOnlyItsOwnReplica(t *testing.T) {
	for _, op := range []log.Op{log.OpSync, log.OpWrite} {
		for i, role := range []string{"leader", "follower"} {
			t.Run(op.String()+" of the "+role, func(t *testing.T) {
				onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
					nodes := createTopic(t, c, "t", replog.TopicConfig{})
					want := send(t, c.Client(), "t", "before")
					release := stallLog(t, c.Storage(nodes[i]), logDirOf(t, c, "t", 0), op)
					want = append(want, send(t, c.Client(), "t", "during", "after")...)
					require.ElementsMatch(t, without(nodes, nodes[i]), describePartition(t, c, "t", 0).ISR)

					release()
					requireServedBy(t, c, "t", nodes[i], want)
				})
			})
		}
	}
}

func TestLeadershipPassesOverAFollowerWhoseWriteHangs(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{MinInSyncReplicas: 1})
		stallLog(t, c.Storage(nodes[1]), logDirOf(t, c, "t", 0), log.OpWrite)
		p := newProducer(t, c.Client(), replog.ProducerConfig{})
		require.NoError(t, p.SendAsync(t.Context(), message("t", "x"), nil))
		time.Sleep(time.Second)
		c.Kill(nodes[0])

		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, nodes[2], c.Leader("t", 0))
		require.Equal(t, []string{"x"}, readAll(t, c.Client(), "t"))
	})
}

func TestFullDisksFailWritesByNameAndServeReadsUntilThereIsRoom(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		want := send(t, c.Client(), "t", numbered("a", 5)...)
		for _, id := range nodes {
			c.Storage(id).SetCapacity(1)
		}
		p := newProducer(t, c.Client(), replog.ProducerConfig{DeliveryTimeout: 30 * time.Second})
		_, err := p.Send(t.Context(), message("t", "no room"))
		require.ErrorIs(t, err, log.ErrStorageFull)
		require.NotErrorIs(t, err, replog.ErrOutcomeUnknown)
		require.Equal(t, want, readAll(t, c.Client(), "t"))

		for _, id := range nodes {
			c.Storage(id).SetCapacity(0)
		}
		_, err = p.Send(t.Context(), message("t", "room"))
		require.NoError(t, err)
		require.Equal(t, append(want, "room"), readAll(t, c.Client(), "t"))
	})
}

func TestNodeRestartsOnAFullDisk(t *testing.T) {
	onCluster(t, replogtest.Config{Nodes: 1}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{})
		want := send(t, c.Client(), "t", numbered("a", 5)...)
		c.Stop(1)
		c.Storage(1).SetCapacity(1)
		for _, end := range []func(replog.NodeID){c.Kill, c.Stop, c.Stop} {
			c.Restart(1)
			require.Equal(t, want, readAll(t, c.Client(), "t"))
			end(1)
		}
	})
}

func TestLogsWithOnlyTheirSegmentsLeftAreRebuilt(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{SegmentBytes: 1024})
		dir := logDirOf(t, c, "t", 0)
		want := send(t, c.Client(), "t", numbered("a", 50)...)
		for _, id := range nodes {
			c.Stop(id)
			names, err := c.Storage(id).List(dir)
			require.NoError(t, err)
			for _, name := range names {
				if !strings.HasSuffix(name, ".log") {
					require.NoError(t, c.Storage(id).Remove(dir+"/"+name))
				}
			}
		}
		for _, id := range nodes {
			c.Restart(id)
		}
		want = append(want, send(t, c.Client(), "t", "after")...)
		require.Equal(t, want, readAll(t, c.Client(), "t"))
	})
}
