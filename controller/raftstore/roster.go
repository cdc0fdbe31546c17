package raftstore

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/replog/replog/replica"
)

// memberID is a Raft identity: the node ID in the high half, and in the low half a random number,
// never 0, that is drawn once for each directory.
type memberID uint64

func newMemberID(node replica.NodeID) memberID {
	return unknownMember(node) | memberID(1+rand.Uint32N(math.MaxUint32))
}

// unknownMember stands for a node whose directory is not known.
func unknownMember(node replica.NodeID) memberID { return memberID(node) << 32 }

func (m memberID) node() replica.NodeID { return replica.NodeID(m >> 32) }

func (m memberID) String() string { return fmt.Sprintf("%d/%08x", m.node(), uint32(m)) }

// roster is the quorum's membership. It is shared between goroutines, so it never changes in place.
type roster struct {
	Voters   []memberID
	Outgoing []memberID // the former voters, during a joint change, which ends by itself
	Learners []memberID
	Founders []memberID // the first voters
	Retired  []memberID // removed for good
}

func (r *roster) confState() *pb.ConfState {
	return &pb.ConfState{
		Voters:         convertIDs[uint64](r.Voters),
		VotersOutgoing: convertIDs[uint64](r.Outgoing),
		Learners:       convertIDs[uint64](r.Learners),
		AutoLeave:      new(len(r.Outgoing) > 0),
	}
}

// changedTo returns the roster after a change of Raft's configuration.
func (r *roster) changedTo(conf *pb.ConfState) *roster {
	next := &roster{
		Voters:   convertIDs[memberID](conf.GetVoters()),
		Outgoing: convertIDs[memberID](conf.GetVotersOutgoing()),
		Learners: convertIDs[memberID](conf.GetLearners()),
		Founders: r.Founders,
		Retired:  slices.Clone(r.Retired),
	}
	for _, m := range r.members() {
		if !slices.Contains(next.members(), m) && !slices.Contains(next.Retired, m) {
			next.Retired = append(next.Retired, m)
		}
	}
	return next
}

func (r *roster) members() []memberID { return slices.Concat(r.Voters, r.Outgoing, r.Learners) }

// votes reports whether m is a voter and no change is half done.
func (r *roster) votes(m memberID) bool { return len(r.Outgoing) == 0 && slices.Contains(r.Voters, m) }

// nodesOf returns the members' node IDs in order.
func nodesOf(members []memberID) []replica.NodeID {
	var nodes []replica.NodeID
	for _, m := range members {
		nodes = append(nodes, m.node())
	}
	slices.Sort(nodes)
	return nodes
}

// memberOn returns the one of members that lives on node.
func memberOn(node replica.NodeID, members []memberID) (memberID, bool) {
	for _, m := range members {
		if m.node() == node {
			return m, true
		}
	}
	return 0, false
}

func convertIDs[To, From ~uint64](from []From) []To {
	var to []To
	for _, id := range from {
		to = append(to, To(id))
	}
	return to
}
