package protocol

import (
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/rpc"
)

// Group calls are numbered from 32. Their numbers and field names are the wire format too.
const (
	methodJoinGroup        rpc.Method[coordinator.JoinRequest, joinReply]     = 32
	methodSyncGroup        rpc.Method[coordinator.SyncRequest, syncReply]     = 33
	methodHeartbeat        rpc.Method[coordinator.HeartbeatRequest, struct{}] = 34
	methodLeaveGroup       rpc.Method[coordinator.Membership, struct{}]       = 35
	methodCommitOffsets    rpc.Method[coordinator.CommitRequest, struct{}]    = 36
	methodCommittedOffsets rpc.Method[groupRequest, offsetsReply]             = 37
	methodDescribeGroup    rpc.Method[groupRequest, coordinator.Description]  = 38
	methodListGroups       rpc.Method[listGroupsRequest, listGroupsReply]     = 39
	methodDeleteGroup      rpc.Method[groupRequest, struct{}]                 = 40
)

// joinReply holds the error that comes with a result, since a failed call carries none.
type joinReply struct {
	Result coordinator.JoinResult
	Err    *errcode.Wire `codec:",omitempty"`
}

type syncReply struct{ Assignment []byte }

type groupRequest struct{ Group string }

type offsetsReply struct{ Offsets []coordinator.Offset }

type listGroupsRequest struct{ Partition int32 }

type listGroupsReply struct{ Groups []coordinator.Description }
