package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/replog/replog/replica"
)

// A node may reach the store and not the controller. It then stays registered, but neither hears
// what it is to lead nor can change an ISR. The controller ends such a registration. The node learns
// of that from the store and registers again, and counts as live only once it has got through, so
// nothing flaps while the cut lasts.

// rollCallInterval is how often the controller counts the nodes' silence. Counting in steps leaves
// out the time for which the controller itself was held up.
const rollCallInterval = time.Second

// silence is how long a registered node has not reported.
type silence struct {
	total  time.Duration
	behind time.Duration // the part of it in which there were changes to collect
}

// countSilence returns the registered nodes that should long have reported.
func (c *controller) countSilence() (unheard []replica.NodeID) {
	next, patience := map[replica.Member]silence{}, c.roster.expiryBound()
	for id, reg := range c.roster.nodes {
		m := replica.Member{Node: id, NodeEpoch: reg.Node.Epoch}
		s := c.silences[m]
		if s.total += rollCallInterval; c.bulletin.isBehind(id) {
			s.behind += rollCallInterval
		}
		next[m] = s
		if id != c.office.Node && (s.behind > patience+rollCallInterval || s.total > patience+rollCallInterval+maxSyncWait) {
			unheard = append(unheard, id)
		}
	}
	c.silences = next
	return unheard
}

// rollCall ends the registration of an unheard node that leads what a node that is heard could. If
// most nodes are unheard the fault is likelier the controller's, and it leaves the office instead.
func (c *controller) rollCall(ctx context.Context) error {
	unheard := c.countSilence()
	if len(unheard) == 0 || c.blackout {
		return nil
	}
	leader, found := c.image.replaceableLeader(unheard)
	if !found {
		return nil
	}
	t, givesWay := txn{codec: c.ledger.codec}, len(unheard) > len(c.roster.nodes)/2
	if givesWay {
		c.logger.Warn("most nodes do not reach the controller, so it gives way to another", "nodes", unheard)
		t.delete(controllerKey)
	} else {
		c.logger.Warn("node does not reach the controller, and is taken for dead until it does", "id", leader)
		t = c.roster.eviction(c.ledger.codec, leader)
	}
	t.check(controllerKey, c.roster.officeVersion)
	t.check(fenceKey, c.ledger.version)
	_, err := t.commit(ctx, c.ledger.session)
	if errors.Is(err, ErrConflict) {
		return nil
	}
	if givesWay { // This is in time: the node waits for its controller to end before it campaigns.
		c.abstain()
	}
	return err
}

// sitsOut reports whether the office is vacant because this node gave way. That holds for one
// vacancy, even if another node has filled it before this one looks.
func (a *Agent) sitsOut(r roster) bool {
	return r.office.Node != a.id && a.abstains.Swap(false) && r.officeVersion == 0
}

// replaceableLeader returns one of the nodes that leads a partition whose ISR is not all among them.
func (im *Image) replaceableLeader(nodes []replica.NodeID) (replica.NodeID, bool) {
	for t := range im.entries {
		for i := range t.Partitions {
			if s := &t.Partitions[i]; slices.Contains(nodes, s.Leader) && slices.ContainsFunc(s.ISR, notAmong(nodes)) {
				return s.Leader, true
			}
		}
	}
	return replica.NoNode, false
}
