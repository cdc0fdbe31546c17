package simulation

import (
	"maps"
	"sync/atomic"

	"github.com/replog/replog"
)

// copies is the least replication factor of any topic in a run with disk loss. Its min ISR is at least two.
const copies = 3

// budget says which faults the cluster must survive, with no loss and no operator but one who
// restarts nodes and replaces a disk that its node refuses.
//
// Faults that destroy no synced byte are free, in any number and on all nodes at once: stops, kills,
// power loss, slow, full and failing disks, and all that happens to networks and sessions.
//
// The others damage a node:
//
//   - One node may be damaged at any moment, whatever else is wrong, since every committed record is
//     on two disks and every change of metadata on a majority.
//   - While the cluster is whole, all but one of a partition's copies may be wiped at the same
//     instant, if they are a minority of the voters. The next fault waits until the controller has
//     missed them: until then they count as in sync, and the last copy could leave the ISR for good.
//
// No other node is damaged until these are restored.
type budget struct {
	plan    plan
	damaged map[replog.NodeID]damage
	// everDecayed may be read on any goroutine.
	everDecayed atomic.Bool
}

type damage int

const (
	// emptied nodes have lost a directory or all. They are restored once they vote again and are in
	// the ISR of all their partitions.
	emptied damage = iota + 1
	// decayed nodes may hold damage that nobody has met yet: a flipped bit, or writes that a failed
	// sync left readable but not durable. Only a wipe ends that.
	decayed
)

func (b *budget) mayDamage(id replog.NodeID) bool {
	return b.plan.diskLoss && (len(b.damaged) == 0 || len(b.damaged) == 1 && b.damaged[id] != 0)
}

// mayWipeTogether holds for a cluster that is whole: no fault is in place, and every ISR is full.
func (b *budget) mayWipeTogether(ids []replog.NodeID) bool {
	voters := 0
	for _, id := range ids {
		if b.plan.votes(id) {
			voters++
		}
	}
	return b.plan.diskLoss && len(b.damaged) == 0 && len(ids) < copies && (voters == 0 || 2*voters < b.plan.voters)
}

func (b *budget) spend(id replog.NodeID, d damage) {
	b.damaged[id] = max(b.damaged[id], d)
	if d == decayed {
		b.everDecayed.Store(true)
	}
}

// wipe records new disks, which end any decay.
func (b *budget) wipe(id replog.NodeID) { b.damaged[id] = emptied }

// refund forgets the emptied nodes that are restored.
func (b *budget) refund(restored func(replog.NodeID) bool) {
	maps.DeleteFunc(b.damaged, func(id replog.NodeID, d damage) bool { return d == emptied && restored(id) })
}
