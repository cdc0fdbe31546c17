package coordinator

import (
	"fmt"

	"github.com/replog/replog/internal/errcode"
)

// A group is stored as one record, so its joins and assignments together must fit maxBatchBytes.
const (
	maxGroupJoinBytes       = 10 << 20
	maxGroupAssignmentBytes = 5 << 20
	// maxShardMemberBytes bounds both, over all groups of one partition of Topic.
	maxShardMemberBytes = 64 << 20

	// These cover IDs and field names in the record, and the bookkeeping in memory.
	memberOverheadBytes   = 256
	protocolOverheadBytes = 48
)

func joinBytes(instanceID, clientID, clientHost string, protocols []Protocol) int {
	n := memberOverheadBytes + len(instanceID) + len(clientID) + len(clientHost)
	for _, p := range protocols {
		n += protocolOverheadBytes + len(p.Name) + len(p.Metadata)
	}
	return n
}

func (m *member) joinBytes() int {
	return joinBytes(m.InstanceID, m.ClientID, m.ClientHost, m.Protocols)
}

func (g *group) weigh() (joins, assignments int) {
	joins = memberOverheadBytes * len(g.invited)
	for _, m := range g.Members {
		joins, assignments = joins+m.joinBytes(), assignments+len(m.Assignment)
	}
	return joins, assignments
}

// reweigh brings the shard's total up to date with what a group holds.
func (s *shard) reweigh(t *tenant) {
	joins, assignments := t.weigh()
	s.memberBytes += joins + assignments - t.memberBytes
	t.memberBytes = joins + assignments
}

// checkRoomToJoin always passes a member that says no more than it did before.
func (s *shard) checkRoomToJoin(t *tenant, req JoinRequest) error {
	growth := joinBytes(req.InstanceID, req.ClientID, req.ClientHost, req.Protocols)
	if m := t.byID[req.MemberID]; m != nil {
		growth -= m.joinBytes()
	} else if m := t.instance(req.InstanceID); m != nil {
		growth -= m.joinBytes()
	}
	if joins, _ := t.weigh(); growth > 0 && joins+growth > maxGroupJoinBytes {
		return fmt.Errorf("%w: the limit is %d bytes for the metadata of all its members", t.refusal(ErrGroupFull), maxGroupJoinBytes)
	}
	return s.checkRoom(t, growth)
}

func (s *shard) checkRoomToAssign(t *tenant, req SyncRequest) error {
	if t.State != CompletingRebalance || len(req.Assignments) == 0 {
		return nil // They are ignored.
	}
	var total int
	for _, m := range t.Members {
		total += len(req.Assignments[m.ID])
	}
	if total > maxGroupAssignmentBytes {
		return errcode.Invalid("group %q: the assignments have %d bytes together, the limit is %d", t.name, total, maxGroupAssignmentBytes)
	}
	return s.checkRoom(t, total)
}

// checkRoom fails with an error that passes, since other groups' members come and go.
func (s *shard) checkRoom(t *tenant, growth int) error {
	if growth > 0 && s.memberBytes+growth > maxShardMemberBytes {
		return fmt.Errorf("%w: the members of the groups in partition %d of %s are at their limit of %d bytes",
			t.refusal(errcode.ErrUnavailable), s.id.Partition, Topic, maxShardMemberBytes)
	}
	return nil
}
