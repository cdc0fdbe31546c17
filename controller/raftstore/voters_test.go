package raftstore

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

type nodes = []replica.NodeID

func addrOf(id replica.NodeID) string { return host(id) + ":1" }

// startListening starts nodes with an address, whether or not they are in Voters.
func (c *cluster) startListening(ids ...replica.NodeID) {
	for _, id := range ids {
		cfg := c.config(id)
		cfg.Addr = addrOf(id)
		c.stores[id] = c.open(cfg)
	}
}

func (c *cluster) upListening(ids ...replica.NodeID) {
	c.startListening(ids...)
	c.ready()
}

func (c *cluster) quorum(via replica.NodeID) Quorum {
	c.Helper()
	q, err := c.stores[via].Describe(c.within(30 * time.Second))
	require.NoError(c, err)
	return q
}

func (c *cluster) add(via replica.NodeID, ids ...replica.NodeID) {
	c.Helper()
	for _, id := range ids {
		require.NoError(c, c.stores[via].AddVoter(c.within(30*time.Second), id, addrOf(id), c.quorum(via).Version))
	}
}

func (c *cluster) remove(via, id replica.NodeID) error {
	return c.stores[via].RemoveVoter(c.within(30*time.Second), id, c.quorum(via).Version)
}

// grown makes three voters of one, with only that one in Voters.
func (c *cluster) grown() {
	c.upListening(1, 2, 3)
	c.txn(c.session(1), put("d/k", "v"))
	c.add(3, 2, 3)
}

func TestAddedVotersOutliveTheFounderWithOldOrNewVoters(t *testing.T) {
	for _, updated := range []nodes{nil, {2}, {1, 2, 3}} {
		inCluster(t, 1, func(c *cluster) {
			c.grown()
			c.powerOff(1, 1, 2, 3)
			for _, id := range updated {
				c.voters[id] = addrOf(id)
			}
			c.upListening(2, 3)
			require.Equal(c, "v", c.get(c.session(3), "d/k"))
			c.upListening(1)
			require.Equal(c, nodes{1, 2, 3}, c.quorum(1).Voters)
		})
	}
}

func TestNodesFindAQuorumThatHasLeftTheirVotersBehind(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.grown()
		c.upListening(4)
		require.NoError(c, c.remove(4, 1))
		c.upListening(5) // It knows only a node that no longer votes.
		time.Sleep(time.Second)
		c.powerOff(1, 1, 2, 3, 4, 5)
		c.upListening(2, 3, 4, 5)
		require.Equal(c, "v", c.get(c.session(5), "d/k"))
		c.upListening(1)
		require.Equal(c, nodes{2, 3}, c.quorum(1).Voters)
		require.Equal(c, nodes{2, 3}, c.stores[1].Expected())
	})
}

func TestAnAddedVoterMayReturnWipedOrOnANewAddress(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.grown()
		c.wipe(2)
		c.upListening(2)
		c.kill(1, 2, 3)
		moved := c.config(2)
		moved.Addr = "moved:1"
		c.stores[2] = c.open(moved)
		c.upListening(1)
		c.txn(c.session(2), put("d/k", "w"))
		time.Sleep(time.Second)
		require.Equal(c, "moved:1", c.stores[1].board.own().Roster.Addrs[2])
	})
}

func TestAVoterAmongOthersNeedsAnAddress(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.grown()
		c.stop(1)
		c.voters = map[replica.NodeID]string{1: ""}
		c.start(1)
		require.ErrorContains(c, c.failure(c.stores[1]), "node 1 needs an Addr")
	})
}

func TestListingMoreVotersGrowsTheQuorumOnceTheLeaderListsThem(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.up()
		c.txn(c.session(1), put("d/k", "v"))
		c.voters[2], c.voters[3] = addrOf(2), addrOf(3)
		c.up(2)
		require.Equal(c, nodes{1}, c.quorum(2).Voters)
		c.stop(1)
		c.start(3)
		time.Sleep(time.Minute)
		c.up(1)
		time.Sleep(time.Second)
		c.kill(1)
		require.Equal(c, nodes{1, 2, 3}, c.quorum(2).Voters)
		require.Equal(c, "v", c.get(c.session(3), "d/k"))
	})
}

func TestARemovedVoterReturnsOnlyByAddVoter(t *testing.T) {
	for _, fate := range []string{"leads", "dead", "wiped"} {
		inCluster(t, 3, func(c *cluster) {
			c.up()
			victim, via, other := c.roles()
			se := c.session(via)
			if fate != "leads" {
				c.kill(victim)
			}
			for range 2 {
				require.NoError(c, c.remove(via, victim), fate)
			}
			if c.kill(victim); fate == "wiped" {
				c.wipe(victim)
			}
			c.txn(se, put("d/k", "v"))
			c.up(victim)
			time.Sleep(5 * time.Second)
			require.ElementsMatch(c, nodes{via, other}, c.quorum(victim).Voters, fate)
			c.add(victim, victim, victim)
			c.kill(other)
			c.txn(se, put("d/k", "w"))
		})
	}
}

func TestRemovalsThatWouldEndTheQuorumAreRefused(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up()
		leader, silent, other := c.roles()
		require.ErrorContains(c, c.remove(leader, 7), "not one of the voters [1 2 3]")
		c.isolate(silent)
		err := c.remove(leader, other)
		require.ErrorIs(c, err, errcode.ErrInvalidConfig)
		require.ErrorContains(c, err, "would have no majority")
		require.NoError(c, c.remove(leader, silent))
		require.NoError(c, c.remove(leader, leader))
		require.ErrorContains(c, c.remove(leader, other), "last voter")
		c.kill(leader, silent)
		c.txn(c.session(other), put("d/k", "v"))
	})
}

func TestALateRepeatUndoesNoLaterChange(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.upListening(1, 2)
		since := c.quorum(1).Version
		c.add(1, 2)
		require.NoError(c, c.remove(1, 2))
		require.ErrorContains(c, c.stores[1].AddVoter(c.Context(), 2, addrOf(2), since), "meanwhile")
		require.Equal(c, nodes{1}, c.quorum(1).Voters)
	})
}

func TestADeadNodeIsNeverGivenAVote(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.up()
		require.ErrorContains(c, c.stores[1].AddVoter(c.within(time.Minute), 2, addrOf(2), 1), "node 2 has not caught up")
		q := c.quorum(1)
		require.Equal(c, []nodes{{1}, {2}, {2}}, []nodes{q.Voters, q.Learners, q.Unreachable})
		require.NoError(c, c.remove(1, 2))
		c.upListening(2)
		require.Empty(c, c.quorum(1).Learners)
	})
}

func TestAddingAndRemovingSurvivePowerLossAtEveryDiskOperation(t *testing.T) {
	for _, victim := range (nodes{1, 2}) {
		for nth, reached := int64(1), true; reached; nth++ {
			inCluster(t, 1, func(c *cluster) {
				c.upListening(1, 2)
				c.txn(c.session(1), put("d/k", "v"))
				var count atomic.Int64
				c.disk(victim).Intercept(func(log.Op, string) error {
					if count.Add(1) >= nth {
						return fmt.Errorf("power is off at operation %d", nth)
					}
					return nil
				})
				s, since := c.stores[2], c.quorum(2).Version
				if s.AddVoter(c.within(time.Second), 2, addrOf(2), since) == nil {
					_ = s.RemoveVoter(c.within(time.Second), 1, since)
				}
				reached = count.Load() >= nth
				c.powerOff(uint64(nth), 1, 2)
				c.upListening(1, 2)
				c.add(2, 2)
				require.NoError(c, c.remove(1, 1))
				c.kill(1)
				require.Equal(c, "v", c.get(c.session(2), "d/k"))
			})
		}
	}
}

func TestALoneVotersDirectoryStopsAmongAnotherQuorumsVoters(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		other := newCluster(c.T, 1)
		other.up()
		other.stop(1)
		c.up()
		c.stop(1)
		c.disks[1] = other.disks[1]
		c.start(1)
		require.ErrorIs(c, c.failure(c.stores[1]), errcode.ErrWrongCluster)
		c.txn(c.session(2), put("d/k", "v"))
	})
}
