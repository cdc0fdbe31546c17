package simulation

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// aim picks the victim of a fault, and may wait for its moment.
type aim struct {
	name string
	// find returns NoNode if the moment does not come.
	find func(r *run) replog.NodeID
}

func aims() []aim {
	return []aim{
		{"at random", func(r *run) replog.NodeID { return pick(r.random, r.nodes...).id }},
		{"at a leader", func(r *run) replog.NodeID { return r.somePartition(isUsers).Leader }},
		{"at a coordinator", func(r *run) replog.NodeID { return r.somePartition(isCoordinators).Leader }},
		{"at the controller", func(r *run) replog.NodeID { image, _ := r.metadata(); return image.Controller }},
		{"at the last in-sync replica", func(r *run) replog.NodeID { return r.awaitPartition(hasLoneLeader).Leader }},
		{"in a move", (*run).inMove},
		{"after an election", (*run).afterElection},
		{"after an acknowledgement", (*run).afterAcknowledgement},
		{"in a sync", func(r *run) replog.NodeID { return r.inDiskOp(isSync) }},
		{"in a change of files", func(r *run) replog.NodeID { return r.inDiskOp(changesFiles) }},
		{"in recovery", (*run).inRecovery},
	}
}

// metadata returns the latest that any node has been seen with.
func (r *run) metadata() (_ *controller.Image, changed <-chan struct{}) {
	for _, n := range r.nodes {
		if n.running == nil {
			continue
		}
		if image, next := n.running.Broker().Metadata(); r.image == nil || image.Version >= r.image.Version {
			r.image, changed = image, next
		}
	}
	return r.image, changed
}

type partitionTest func(t *replica.Topic, partition int) bool

func isUsers(t *replica.Topic, _ int) bool        { return !t.Internal }
func isCoordinators(t *replica.Topic, _ int) bool { return t.Name == coordinator.Topic }
func isMoving(t *replica.Topic, i int) bool       { return t.Partitions[i].Move != nil }
func hasLoneLeader(t *replica.Topic, i int) bool  { return !t.Internal && len(t.Partitions[i].ISR) == 1 }

// somePartition returns one that has a leader and passes the test, or a state with no leader.
func (r *run) somePartition(test partitionTest) replica.PartitionState {
	image, _ := r.metadata()
	var found []replica.PartitionState
	for topic := range image.Topics() {
		for i, state := range topic.Partitions {
			if state.Leader != replog.NoNode && test(topic, i) {
				found = append(found, state)
			}
		}
	}
	if len(found) == 0 {
		return replica.PartitionState{Leader: replog.NoNode}
	}
	return pick(r.random, found...)
}

func (r *run) awaitPartition(test partitionTest) replica.PartitionState {
	for deadline := time.Now().Add(r.plan.session); ; {
		_, changed := r.metadata()
		if state := r.somePartition(test); state.Leader != replog.NoNode || !time.Now().Before(deadline) {
			return state
		}
		r.wait(min(time.Until(deadline), r.plan.session/4), changed)
	}
}

func (r *run) inMove() replog.NodeID {
	state := r.awaitPartition(isMoving)
	if state.Move == nil {
		return replog.NoNode
	}
	return pick(r.random, slices.Concat([]replog.NodeID{state.Leader}, state.Move.To)...)
}

func (r *run) afterElection() replog.NodeID {
	before, _ := r.metadata()
	return r.awaitPartition(func(t *replica.Topic, i int) bool {
		old := before.TopicByID(t.ID)
		return old != nil && i < len(old.Partitions) && old.Partitions[i].Leader != t.Partitions[i].Leader
	}).Leader
}

func (r *run) afterAcknowledgement() replog.NodeID {
	select {
	case <-r.acknowledged:
	default:
	}
	if !r.wait(r.plan.session, r.acknowledged) {
		return replog.NoNode
	}
	return r.somePartition(isUsers).Leader
}

// trap holds up one disk operation until the fault has struck.
type trap struct {
	matches func(id replog.NodeID, op log.Op, name string) bool
	skip    atomic.Int64
	victim  replog.NodeID // set before sprung is closed
	sprung  chan struct{}
}

func isSync(_ replog.NodeID, op log.Op, _ string) bool { return op == log.OpSync }

// changesFiles matches the steps of rolls, truncations, checkpoints, compactions and deletions.
func changesFiles(_ replog.NodeID, op log.Op, name string) bool {
	return op == log.OpRename || op == log.OpRemove || op == log.OpTruncate || op == log.OpSyncDir ||
		op == log.OpCreate && strings.HasSuffix(name, ".log")
}

func (r *run) beforeDiskOp(id replog.NodeID, op log.Op, name string) {
	r.countDiskOp(op, name)
	if t := r.trap.Load(); t != nil && t.matches(id, op, name) && t.skip.Add(-1) == -1 {
		r.timeline.Notef(actor(id), "is about to %v %s", op, name)
		t.victim = id
		close(t.sprung)
		time.Sleep(10 * instant)
	}
	if op == log.OpSync {
		time.Sleep(r.plan.syncTime)
	}
}

func (r *run) setTrap(skip int64, matches func(replog.NodeID, log.Op, string) bool) *trap {
	t := &trap{matches: matches, sprung: make(chan struct{})}
	t.skip.Store(skip)
	r.trap.Store(t)
	return t
}

func (r *run) awaitTrap(t *trap) replog.NodeID {
	defer r.trap.Store(nil)
	if !r.wait(r.plan.session, t.sprung) {
		return replog.NoNode
	}
	return t.victim
}

func (r *run) inDiskOp(matches func(replog.NodeID, log.Op, string) bool) replog.NodeID {
	return r.awaitTrap(r.setTrap(r.random.Int64N(6), matches))
}

// inRecovery starts a node that is down, and stops it at some step of that.
func (r *run) inRecovery() replog.NodeID {
	i := slices.IndexFunc(r.nodes, (*node).down)
	if i < 0 {
		return replog.NoNode
	}
	n := r.nodes[i]
	t := r.setTrap(r.random.Int64N(20), func(id replog.NodeID, op log.Op, _ string) bool {
		return id == n.id && op != log.OpRead && op != log.OpOpen && op != log.OpList
	})
	r.start(n)
	return r.awaitTrap(t)
}
