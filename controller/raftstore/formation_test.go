package raftstore

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

func TestALoneVoterIsReadyAtOnceAndMayGainAnAddress(t *testing.T) {
	inCluster(t, 1, func(c *cluster) {
		c.voters[1] = ""
		require.Zero(c, elapsed(func() { c.up() }))
		c.txn(c.session(1), put("d/k", "v"))
		c.stop(1)
		c.voters[1] = "n1:1"
		require.Zero(c, elapsed(func() { c.up(1, remoteID) }))
		require.Equal(c, "v", c.get(c.session(remoteID), "d/k"))
	})
}

func TestVotersFormAndRestartInAnyOrderWithoutWaitingForATimeout(t *testing.T) {
	for _, order := range [][]replica.NodeID{{1, 2, 3}, {1, 3, 2}, {2, 1, 3}, {2, 3, 1}, {3, 1, 2}, {3, 2, 1}} {
		for _, gap := range []time.Duration{0, 5 * time.Second} {
			inCluster(t, 3, func(c *cluster) {
				for range 2 {
					for _, id := range order {
						time.Sleep(gap)
						c.start(id)
					}
					require.Less(c, elapsed(c.ready), 20*time.Millisecond, "order %v, gap %v", order, gap)
					c.txn(c.session(order[0]), put("d/k", "v"))
					c.kill(order...)
				}
			})
		}
	}
}

func TestAMajorityOfBlankVotersDoesNotForm(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.start(1, 2)
		err := c.stores[1].Ready(c.within(time.Minute))
		require.ErrorIs(c, err, context.DeadlineExceeded)
		require.ErrorContains(c, err, "form a new cluster")
		require.ErrorContains(c, err, "voter 3 cannot be used")
		c.up(3)
	})
}

func TestEveryVoterMayReturnOnANewAddress(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up()
		c.txn(c.session(1), put("d/k", "v"))
		c.stop(1, 2, 3)
		c.voters = map[replica.NodeID]string{1: c.voters[2], 2: c.voters[1], 3: "late:1"}
		c.up(2, 1)
		require.Equal(c, "v", c.get(c.session(2), "d/k"))
		c.up(3)
	})
}

func TestFormationSurvivesPowerLossAtEveryDiskOperation(t *testing.T) {
	for _, victim := range []replica.NodeID{1, 2} {
		for nth, reached := int64(1), true; reached; nth++ {
			inCluster(t, 3, func(c *cluster) {
				var count atomic.Int64
				c.disk(victim).Intercept(func(log.Op, string) error {
					if count.Add(1) >= nth {
						return fmt.Errorf("power is off at operation %d", nth)
					}
					return nil
				})
				for _, id := range c.ids() {
					if s, err := Open(c.Context(), c.config(id)); err == nil {
						c.stores[id] = s
					}
				}
				time.Sleep(time.Second)
				reached = count.Load() >= nth
				c.powerOff(uint64(nth), victim)
				if nth%2 == 0 {
					c.powerOff(uint64(nth), 3-victim, 3)
					c.start(3-victim, 3)
				}
				c.up(victim)
				c.txn(c.session(1), put("d/k", "v"))
				require.Equal(c, "v", c.get(c.session(2), "d/k"))
				require.Equal(c, "v", c.get(c.session(3), "d/k"))
				c.stop(1, 2, 3)
			})
		}
	}
}

func TestAFounderThatMissedTheFoundingAdoptsItWithoutALeader(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.start(2, 3)
		c.disk(3).Intercept(func(log.Op, string) error { return fmt.Errorf("power is off") })
		c.start(1)
		require.Error(c, c.failure(c.stores[3]))
		c.powerOff(1, 3)
		c.txn(c.session(2), put("d/k", "v"))
		c.kill(1)
		c.up(3)
		require.Equal(c, "v", c.get(c.session(3), "d/k"))
	})
}

func TestTwoBlankVotersDoNotFormBesideOneWithData(t *testing.T) {
	for _, survivor := range []replica.NodeID{1, 3} {
		inCluster(t, 3, func(c *cluster) {
			c.up()
			c.kill(survivor)
			c.wipe(2, 4-survivor)
			c.start(2, 4-survivor)
			time.Sleep(time.Minute)
			c.start(survivor)
			for _, s := range c.stores {
				err := s.Ready(c.within(time.Minute))
				require.ErrorContains(c, err, "voter 2 is blank")
				require.ErrorContains(c, err, fmt.Sprintf("voter %d has the data", survivor))
			}
		})
	}
}

func TestBlankVotersThatListDifferentVotersWait(t *testing.T) {
	inCluster(t, 2, func(c *cluster) {
		c.start(1)
		c.voters[3] = "n3:1"
		c.start(2, 3)
		require.ErrorContains(c, c.stores[1].Ready(c.within(time.Minute)), "voter 2 is blank and lists other voters, [1 2 3]")
		require.ErrorContains(c, c.stores[3].Ready(c.within(time.Minute)), "voter 1 is blank and lists other voters, [1 2]")
	})
}

func TestADirectoryOfAnotherNodeIsRefused(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up()
		c.stop(1, 2)
		c.disks[2] = c.disks[1]
		_, err := Open(c.Context(), c.config(2))
		require.ErrorIs(c, err, errcode.ErrInvalidConfig)
		require.ErrorContains(c, err, "belongs to node 1, not node 2")
	})
}

func TestAVoterWithAnotherClustersDirectoryStopsAndTheOthersCarryOn(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		other := newCluster(c.T, 3)
		other.up()
		other.stop(1, 2, 3)
		c.up()
		c.stop(1)
		c.disks[1] = other.disks[1]
		c.start(1)
		require.ErrorIs(c, c.failure(c.stores[1]), errcode.ErrWrongCluster)
		require.ErrorIs(c, c.stores[1].Ready(c.Context()), errcode.ErrWrongCluster)
		c.txn(c.session(2), put("d/k", "v"))
	})
}

func TestARemoteUserStopsWhenItsQuorumIsReplacedByAnother(t *testing.T) {
	inCluster(t, 3, func(c *cluster) {
		c.up(1, 2, 3, remoteID)
		se := c.session(remoteID)
		c.wipe(1, 2, 3)
		c.start()
		require.ErrorIs(c, c.failure(c.stores[remoteID]), errcode.ErrWrongCluster)
		require.False(c, se.Confirmed())
	})
}

func TestUnusableConfigIsRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"at least one voter":     {ID: 1, Dir: testDir},
		"IDs start at 1":         {ID: 0, Dir: testDir, Voters: map[replica.NodeID]string{0: "a:1"}},
		"voter 2 has no address": {ID: 1, Dir: testDir, Voters: map[replica.NodeID]string{1: "a:1", 2: ""}},
		"voter 1 has no address": {ID: 5, Voters: map[replica.NodeID]string{1: ""}},
		"needs a directory":      {ID: 1, Voters: map[replica.NodeID]string{1: ""}},
	} {
		cfg.Storage, cfg.Transport = log.NewMemStorage(), newCluster(t, 0).net.Host("a")
		_, err := Open(t.Context(), cfg)
		require.ErrorIs(t, err, errcode.ErrInvalidConfig)
		require.ErrorContains(t, err, want)
	}
}
