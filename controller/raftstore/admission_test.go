package raftstore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

func TestEveryVoterCanBeWipedInTurn(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up()
		c.txn(c.session(1), put("d/k", "v"))
		for _, id := range []replica.NodeID{1, 2, 3, 3, 1} {
			c.wipe(id)
			c.up(id)
		}
		c.powerOff(1, 1, 2, 3)
		c.up(1, 3)
		require.Equal(c, "v", c.get(c.session(3), "d/k"))
	})
}

func TestAWipedVoterDoesNotVoteAsItsFormerSelf(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up()
		leader, forgetful, behind := c.roles()
		c.kill(behind)
		c.txn(c.session(leader), put("d/k", "acknowledged"))
		c.kill(leader)
		c.wipe(forgetful)
		c.start(forgetful, behind)
		require.ErrorContains(c, c.stores[behind].Ready(c.within(time.Minute)), "to elect a leader")
		require.Error(c, c.stores[forgetful].Ready(c.within(time.Minute)))
		c.up(leader)
		require.Equal(c, "acknowledged", c.get(c.session(forgetful), "d/k"))
	})
}

func TestAVoterWipedAgainWhileCatchingUpStillRejoins(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up()
		leader, victim, _ := c.roles()
		c.wipe(victim)
		c.disk(victim).Intercept(func(log.Op, string) error {
			if len(c.stores[leader].board.own().Roster.Learners) > 0 {
				return errDiskBroken
			}
			return nil
		})
		require.ErrorIs(c, c.failure(c.open(c.config(victim))), errDiskBroken)
		c.wipe(victim)
		c.up(victim)
		require.Empty(c, c.stores[leader].board.own().Roster.Learners)
	})
}

func TestASwapEndsAlthoughItWasAppliedDuringAFailedTransfer(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.net.Delay("", "", 5*time.Millisecond)
		c.up()
		leader, victim, _ := c.roles()
		former := c.stores[victim].id
		c.wipe(victim)
		c.start(victim)
		for swapping, ctx := false, c.within(10*time.Second); !swapping; time.Sleep(time.Millisecond) {
			require.NoError(c, ctx.Err(), "no swap was proposed")
			c.inLoop(leader, func(n *node) {
				if swapping = len(n.machine.roster.Learners) > 0 && n.leader.lastChange > n.machine.index; swapping {
					n.raft.TransferLeader(uint64(former))
				}
			})
		}
		require.NoError(c, c.stores[victim].Ready(c.within(2*time.Second)))
	})
}

func TestADuplicateStopsAndDisplacesNobody(t *testing.T) {
	for name, storage := range map[string]func(c *cluster, id replica.NodeID) *log.MemStorage{
		"Blank": func(*cluster, replica.NodeID) *log.MemStorage { return log.NewMemStorage() },
		"Copy":  (*cluster).copyDisk,
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(c *cluster) {
				c.up()
				term, before := c.term(), c.stores[1].board.own().Roster
				for _, id := range c.ids() {
					cfg := c.config(id)
					cfg.Addr, cfg.Transport, cfg.Storage = "twin:1", c.net.Host("twin"), storage(c, id)
					require.ErrorIs(c, c.failure(c.open(cfg)), errcode.ErrDuplicateNode)
					c.txn(c.session(id), put("d/k", "v"))
				}
				require.Equal(c, before, c.stores[1].board.own().Roster)
				require.Equal(c, term, c.term())
			})
		})
	}
}

func TestADuplicateGetsNoSessionWhileItsClaimIsChecked(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up()
		leader, original, _ := c.roles()
		c.net.Delay(host(leader), host(original), 100*time.Millisecond)
		cfg := c.config(original)
		cfg.Addr, cfg.Transport, cfg.Storage = "twin:1", c.net.Host("twin"), c.copyDisk(original)
		_, err := c.open(cfg).NewSession(c.within(time.Minute), time.Minute)
		require.ErrorIs(c, err, errcode.ErrDuplicateNode)
	})
}

func TestANodeWithNoRoomToTakeUpItsVoteStillGetsSessions(t *testing.T) {
	for name, prepare := range map[string]func(c *cluster, id replica.NodeID){
		"Learner": func(c *cluster, id replica.NodeID) {
			c.start(id)
			c.disks[id].SetCapacity(1)
		},
		"PromotedSinceItsSnapshot": func(c *cluster, id replica.NodeID) {
			c.up(id)
			c.kill(id)
			c.disks[id].SetCapacity(1)
			c.start(id)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(c *cluster) {
				c.net.Delay("", "", 5*time.Millisecond)
				c.up()
				_, full, _ := c.roles()
				c.wipe(full)
				prepare(c, full)
				c.txn(c.session(full), put("d/k", "v"))
				require.ErrorIs(c, c.stores[full].Ready(c.within(time.Minute)), log.ErrStorageFull)
			})
		})
	}
}

func TestAReplacedDirectoryStopsWhenItReturns(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up()
		c.stop(2)
		former := c.disks[2]
		delete(c.disks, 2)
		c.up(2)
		c.stop(2)
		c.disks[2] = former
		c.start(2)
		require.ErrorIs(c, c.failure(c.stores[2]), errcode.ErrDuplicateNode)
		c.txn(c.session(1), put("d/k", "v"))
	})
}

func TestADirectoryRestoredFromAnOldCopyStopsTheStoreAndNotTheProcess(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up()
		leader, follower, _ := c.roles()
		backup := c.copyDisk(follower)
		c.txn(c.session(leader), put("d/k", "v"))
		time.Sleep(time.Second)
		c.kill(follower)
		c.disks[follower] = backup
		c.start(follower)
		require.ErrorContains(c, c.failure(c.stores[follower]), "restored from a copy")
	})
}

func (c *cluster) copyDisk(id replica.NodeID) *log.MemStorage {
	twin := log.NewMemStorage()
	require.NoError(c, fsio.MkdirAll(twin, testDir))
	for name, data := range c.files(id) {
		require.NoError(c, fsio.WriteFile(twin, name, data))
	}
	return twin
}
