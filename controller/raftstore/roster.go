package raftstore

import (
	"fmt"
	"maps"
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
	Index    uint64 // of the entry that last changed it
	Voters   []memberID
	Outgoing []memberID // the former voters, during a joint change, which ends by itself
	Learners []memberID
	Founders []memberID // the first voters
	Retired  []memberID // replaced by another directory of their node, for good

	Invited []replica.NodeID          // are to vote, and become learners when they ask
	Removed []replica.NodeID          // vote again only if AddVoter says so
	Decided map[replica.NodeID]uint64 // the entry that last invited or removed each node
	Addrs   map[replica.NodeID]string // of the members and the invited
}

// amendment is what an entry that changes the members says beyond Raft's own change.
type amendment struct {
	Node           replica.NodeID
	Addr           string // recorded unless empty
	Invite, Remove bool
}

// amended returns the roster after the entry at an index.
func (r *roster) amended(index uint64, a amendment) *roster {
	next := *r
	next.Index, next.Decided, next.Addrs = index, map[replica.NodeID]uint64{}, map[replica.NodeID]string{}
	maps.Copy(next.Decided, r.Decided)
	maps.Copy(next.Addrs, r.Addrs)
	if a.Addr != "" {
		next.Addrs[a.Node] = a.Addr
	}
	switch {
	case a.Invite:
		next.Decided[a.Node] = index
		next.Invited, next.Removed = union(r.Invited, []replica.NodeID{a.Node}), without(r.Removed, a.Node)
	case a.Remove:
		next.Decided[a.Node] = index
		next.Invited, next.Removed = without(r.Invited, a.Node), union(r.Removed, []replica.NodeID{a.Node})
		delete(next.Addrs, a.Node)
	}
	return &next
}

func (r *roster) confState() *pb.ConfState {
	return &pb.ConfState{
		Voters:         convertIDs[uint64](r.Voters),
		VotersOutgoing: convertIDs[uint64](r.Outgoing),
		Learners:       convertIDs[uint64](r.Learners),
		AutoLeave:      new(len(r.Outgoing) > 0),
	}
}

// changedTo returns the roster after a change of Raft's configuration. A removed node's member is
// not retired: it keeps its log and its votes, so Raft can safely take it back.
func (r *roster) changedTo(conf *pb.ConfState) *roster {
	next := *r
	next.Voters = convertIDs[memberID](conf.GetVoters())
	next.Outgoing = convertIDs[memberID](conf.GetVotersOutgoing())
	next.Learners = convertIDs[memberID](conf.GetLearners())
	next.Invited, next.Retired = without(r.Invited, nodesOf(next.Voters)...), slices.Clone(r.Retired)
	for _, m := range r.members() {
		if !slices.Contains(next.members(), m) && !slices.Contains(next.Retired, m) && !slices.Contains(r.Removed, m.node()) {
			next.Retired = append(next.Retired, m)
		}
	}
	return &next
}

// seated returns the nodes that vote or are to.
func (r *roster) seated() []replica.NodeID { return union(nodesOf(r.Voters), r.Invited) }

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

// union returns the nodes that are in any of the lists, in order.
func union(lists ...[]replica.NodeID) []replica.NodeID {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func without(nodes []replica.NodeID, gone ...replica.NodeID) []replica.NodeID {
	return slices.DeleteFunc(slices.Clone(nodes), func(node replica.NodeID) bool { return slices.Contains(gone, node) })
}
