package raftstore

import (
	"testing"

	"github.com/replog/replog/controller/storetest"
	"github.com/replog/replog/replica"
)

func TestConformance(t *testing.T) {
	for name, shape := range map[string]struct {
		voters int
		users  func(c *cluster) (user, other replica.NodeID)
	}{
		"LoneVoter":  {1, func(*cluster) (_, _ replica.NodeID) { return 1, remoteID }},
		"RemoteUser": {3, func(*cluster) (_, _ replica.NodeID) { return remoteID - 1, remoteID }},
		"FollowerBesideLeader": {3, func(c *cluster) (_, _ replica.NodeID) {
			leader, follower, _ := c.roles()
			return follower, leader
		}},
		"LeaderBesideFollower": {3, func(c *cluster) (_, _ replica.NodeID) {
			leader, follower, _ := c.roles()
			return leader, follower
		}},
	} {
		t.Run(name, func(t *testing.T) {
			storetest.TestStore(t, storetest.Config{Open: func(t *testing.T) storetest.Subject {
				c := newCluster(t, shape.voters)
				c.up()
				c.up(remoteID-1, remoteID)
				user, other := shape.users(c)
				return storetest.Subject{Store: c.stores[user], Other: c.stores[other], Cut: func() { c.isolate(other) }, Heal: c.net.Heal}
			}})
		})
	}
}
