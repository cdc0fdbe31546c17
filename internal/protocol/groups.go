package protocol

import (
	"context"

	"github.com/replog/replog/coordinator"
)

// Groups is a node's group calls, which package coordinator describes. A group's calls go to the
// leader of its partition of coordinator.Topic. A MetadataRequest with Create makes that topic on
// any node.
type Groups interface {
	// JoinGroup waits for the rebalance. With ErrMemberIDRequired, the result has a MemberID.
	JoinGroup(ctx context.Context, req coordinator.JoinRequest) (coordinator.JoinResult, error)
	// SyncGroup waits for the leader, and returns the member's assignment.
	SyncGroup(ctx context.Context, req coordinator.SyncRequest) ([]byte, error)
	Heartbeat(ctx context.Context, req coordinator.HeartbeatRequest) error
	LeaveGroup(ctx context.Context, member coordinator.Membership) error
	// CommitOffsets may always be repeated. A partition that does not exist is ErrUnknownTopic.
	CommitOffsets(ctx context.Context, req coordinator.CommitRequest) error
	// CommittedOffsets returns all of a group's offsets, and none for an unknown group.
	CommittedOffsets(ctx context.Context, group string) ([]coordinator.Offset, error)
	DescribeGroup(ctx context.Context, group string) (coordinator.Description, error)
	// ListGroups returns the groups of one partition of coordinator.Topic.
	ListGroups(ctx context.Context, partition int32) ([]coordinator.Description, error)
	DeleteGroup(ctx context.Context, group string) error
}
