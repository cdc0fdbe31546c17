package replogtest_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

// inBubble runs a test on a fixture, which must then take a write with all its nodes in sync.
func inBubble(t *testing.T, cfg replogtest.Config, test func(t *testing.T, f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, Cluster: replogtest.NewCluster(t, cfg)}
		require.NoError(t, f.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
		f.leader = f.Leader("orders", 0)
		if f.follower = f.leader%3 + 1; f.follower == f.Controller() {
			f.follower = f.follower%3 + 1
		}
		if f.follower == f.leader {
			f.follower = f.follower%3 + 1
		}
		f.send()
		test(t, f)
		f.Heal()
		f.WaitISR("orders", 0, 1, 2, 3)
		f.send()
	})
}

func (f *fixture) timeSend() time.Duration {
	began := time.Now()
	f.send()
	return time.Since(began)
}

func TestBlackoutStopsEveryNodeAtOnceAndKeepsWhatWasAcknowledged(t *testing.T) {
	inBubble(t, replogtest.Config{Quorum: true}, func(t *testing.T, f *fixture) {
		nodes, began := []*replog.Node{f.Node(1), f.Node(2), f.Node(3)}, time.Now()
		f.Blackout()
		require.Zero(t, time.Since(began))
		for _, node := range nodes {
			<-node.Done()
			require.NoError(t, f.Start(node.ID()))
		}
		f.WaitISR("orders", 0, 1, 2, 3)
		f.Blackout(1, 2)
		require.ErrorContains(t, f.Start(3), "running already")
		f.Restart(1)
		f.Restart(2)
	})
}

func TestSeedDecidesHowPowerLossTearsAndReordersWrites(t *testing.T) {
	outcomes := func(seed uint64) (found []string) {
		synctest.Test(t, func(t *testing.T) {
			c := replogtest.NewCluster(t, replogtest.Config{Nodes: 1, Seed: seed})
			c.Stop(1)
			c.Wipe(1)
			for range 200 {
				require.NoError(t, fsio.WriteFile(c.Storage(1), "file", []byte("....")))
				file, err := c.Storage(1).Open("file")
				require.NoError(t, err)
				for i, text := range []string{"aa", "bb"} {
					_, err = file.WriteAt([]byte(text), int64(2*i))
					require.NoError(t, err)
				}
				c.PowerOff(1)
				data, err := fsio.ReadFile(c.Storage(1), "file")
				require.NoError(t, err)
				found = append(found, string(data))
			}
		})
		return found
	}
	first := outcomes(1)
	require.Subset(t, first, []string{"....", "aabb", "..bb", "aab."})
	require.Equal(t, first, outcomes(1))
	require.NotEqual(t, first, outcomes(2))
}

func TestFlipBitChangesOneBitOfAMatchingFileForGood(t *testing.T) {
	inBubble(t, replogtest.Config{}, func(t *testing.T, f *fixture) {
		require.Empty(t, f.FlipBit(f.follower, "*.note"))
		require.NoError(t, fsio.WriteFile(f.Storage(f.follower), "data/a.note", []byte{0}))
		require.Equal(t, "data/a.note", f.FlipBit(f.follower, "*.note"))
		f.PowerOff(f.follower)
		data, err := fsio.ReadFile(f.Storage(f.follower), "data/a.note")
		require.NoError(t, err)
		require.Contains(t, []byte{1, 2, 4, 8, 16, 32, 64, 128}, data[0])
		f.Restart(f.follower)
	})
}

func TestSlowDiskDelaysWritesUntilItIsRepaired(t *testing.T) {
	inBubble(t, replogtest.Config{}, func(t *testing.T, f *fixture) {
		f.BreakDisk(f.follower, replogtest.DiskFault{Delay: time.Second})
		require.GreaterOrEqual(t, f.timeSend(), 2*time.Second, "a write and a sync")
		f.BreakDisk(f.follower, replogtest.DiskFault{Delay: time.Hour})
		time.AfterFunc(time.Second, func() { f.RepairDisk(f.follower) })
		require.Equal(t, time.Second, f.timeSend())
	})
}

func TestFullDiskRefusesWritesUntilItIsRepaired(t *testing.T) {
	inBubble(t, replogtest.Config{}, func(t *testing.T, f *fixture) {
		f.BreakDisk(f.follower, replogtest.DiskFault{Full: true})
		f.send()
		f.waitISRWithout(f.follower)
		require.Equal(t, replog.DirFull, f.Node(f.follower).Stats().Dirs[0].State)
		f.RepairDisk(f.follower)
	})
}

func TestFailingDiskStopsItsNodeAndOutlastsARestart(t *testing.T) {
	inBubble(t, replogtest.Config{}, func(t *testing.T, f *fixture) {
		f.BreakDisk(f.follower, replogtest.DiskFault{Failing: true})
		f.send()
		<-f.Node(f.follower).Done()
		require.ErrorIs(t, f.Node(f.follower).Err(), log.ErrStorageFailed)
		f.PowerOff(f.follower)
		require.ErrorContains(t, f.Start(f.follower), "input/output error")
		f.RepairDisk(f.follower)
		f.Restart(f.follower)
	})
}

func TestDiskFaultCanSpareOtherDirectories(t *testing.T) {
	twoDirs := func(cfg *replog.Config) { cfg.Dirs = []string{"d", "d2"} }
	inBubble(t, replogtest.Config{Configure: twoDirs}, func(t *testing.T, f *fixture) {
		f.Stop(f.follower)
		f.BreakDisk(f.follower, replogtest.DiskFault{Dir: "d", Failing: true})
		require.NoError(t, f.Start(f.follower))
		dirs := f.Node(f.follower).Stats().Dirs
		require.Equal(t, []replog.DirState{replog.DirFailed, replog.DirOnline}, []replog.DirState{dirs[0].State, dirs[1].State})
	})
}

func TestMutedFollowerGetsNoRecords(t *testing.T) {
	inBubble(t, replogtest.Config{}, func(t *testing.T, f *fixture) {
		before := f.Node(f.follower).Stats().ReplicationBytesIn
		f.Mute(f.follower, f.leader)
		f.send()
		f.waitISRWithout(f.follower)
		require.Equal(t, before, f.Node(f.follower).Stats().ReplicationBytesIn)
	})
}

func TestDelayHoldsBytesEachWayUntilHeal(t *testing.T) {
	inBubble(t, replogtest.Config{}, func(t *testing.T, f *fixture) {
		f.Delay(f.follower, 100*time.Millisecond)
		require.GreaterOrEqual(t, f.timeSend(), 200*time.Millisecond)
		f.Heal()
		require.Less(t, f.timeSend(), 100*time.Millisecond)
	})
}

func TestResetConnectionsDropsWhatWasOnItsWay(t *testing.T) {
	inBubble(t, replogtest.Config{}, func(t *testing.T, f *fixture) {
		before := f.Node(f.leader).Stats().ReplicationBytesOut
		f.send()
		twoCopies := f.Node(f.leader).Stats().ReplicationBytesOut - before
		f.Delay(f.follower, 100*time.Millisecond)
		time.AfterFunc(50*time.Millisecond, func() {
			f.ResetConnections(f.follower)
		})
		f.send()
		require.Greater(t, f.Node(f.leader).Stats().ReplicationBytesOut-before, 2*twoCopies, "one copy is sent again")
	})
}

func TestStartDoesNotWaitForANodeThatCannotBeReady(t *testing.T) {
	inBubble(t, replogtest.Config{Quorum: true}, func(t *testing.T, f *fixture) {
		f.Kill(f.follower)
		f.Delay(f.follower, time.Hour)
		require.NoError(t, f.Start(f.follower))
		require.ErrorIs(t, f.Node(f.follower).Ready(briefly(t)), context.DeadlineExceeded)
		f.ExpireSession(f.leader)
	})
}

func TestNodeCanBeKilledAtEachStepOfItsStart(t *testing.T) {
	var countdown atomic.Int64
	var victim atomic.Int32
	var reached chan struct{}
	before := func(id replog.NodeID, _ log.Op, _ string) {
		if int32(id) == victim.Load() && countdown.Add(-1) == 0 {
			reached <- struct{}{}
			time.Sleep(time.Millisecond)
		}
	}
	inBubble(t, replogtest.Config{BeforeDiskOp: before}, func(t *testing.T, f *fixture) {
		reached = make(chan struct{})
		f.Kill(f.follower)
		victim.Store(int32(f.follower))
		for step := range int64(10) {
			countdown.Store(step + 1)
			started := make(chan error)
			go func() { started <- f.Start(f.follower) }()
			<-reached
			f.PowerOff(f.follower)
			require.Error(t, <-started, fmt.Sprint("step ", step))
		}
		f.Restart(f.follower)
	})
}

func TestKillEndsAStopThatWaitsForTheDisk(t *testing.T) {
	inBubble(t, replogtest.Config{}, func(t *testing.T, f *fixture) {
		f.BreakDisk(f.follower, replogtest.DiskFault{Delay: time.Hour})
		began := time.Now()
		time.AfterFunc(time.Minute, func() { f.Kill(f.follower) })
		f.Stop(f.follower)
		require.Equal(t, time.Minute, time.Since(began))
		f.RepairDisk(f.follower)
		f.Restart(f.follower)
	})
}
