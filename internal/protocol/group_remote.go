package protocol

import (
	"context"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/rpc"
)

// JoinGroup implements Groups.
func (r *Remote) JoinGroup(ctx context.Context, req coordinator.JoinRequest) (coordinator.JoinResult, error) {
	reply, _, err := rpc.Call(ctx, r.groups, methodJoinGroup, &req)
	if err != nil {
		return coordinator.JoinResult{}, writeFailure(err)
	}
	return reply.Result, reply.Err.Err()
}

// SyncGroup implements Groups.
func (r *Remote) SyncGroup(ctx context.Context, req coordinator.SyncRequest) ([]byte, error) {
	reply, _, err := rpc.Call(ctx, r.groups, methodSyncGroup, &req)
	if err != nil {
		return nil, writeFailure(err)
	}
	return reply.Assignment, nil
}

// Heartbeat implements Groups.
func (r *Remote) Heartbeat(ctx context.Context, req coordinator.HeartbeatRequest) error {
	_, _, err := rpc.Call(ctx, r.groups, methodHeartbeat, &req)
	return readFailure(ctx, err)
}

// LeaveGroup implements Groups.
func (r *Remote) LeaveGroup(ctx context.Context, member coordinator.Membership) error {
	_, _, err := rpc.Call(ctx, r.groups, methodLeaveGroup, &member)
	return writeFailure(err)
}

// CommitOffsets implements Groups.
func (r *Remote) CommitOffsets(ctx context.Context, req coordinator.CommitRequest) error {
	_, _, err := rpc.Call(ctx, r.groups, methodCommitOffsets, &req)
	return writeFailure(err)
}

// CommittedOffsets implements Groups.
func (r *Remote) CommittedOffsets(ctx context.Context, group string) ([]coordinator.Offset, error) {
	reply, _, err := rpc.Call(ctx, r.groups, methodCommittedOffsets, &groupRequest{group})
	if err != nil {
		return nil, readFailure(ctx, err)
	}
	return reply.Offsets, nil
}

// DescribeGroup implements Groups.
func (r *Remote) DescribeGroup(ctx context.Context, group string) (coordinator.Description, error) {
	description, _, err := rpc.Call(ctx, r.groups, methodDescribeGroup, &groupRequest{group})
	if err != nil {
		return coordinator.Description{}, readFailure(ctx, err)
	}
	return *description, nil
}

// ListGroups implements Groups.
func (r *Remote) ListGroups(ctx context.Context, partition int32) ([]coordinator.Description, error) {
	reply, _, err := rpc.Call(ctx, r.groups, methodListGroups, &listGroupsRequest{partition})
	if err != nil {
		return nil, readFailure(ctx, err)
	}
	return reply.Groups, nil
}

// DeleteGroup implements Groups.
func (r *Remote) DeleteGroup(ctx context.Context, group string) error {
	_, _, err := rpc.Call(ctx, r.groups, methodDeleteGroup, &groupRequest{group})
	return writeFailure(err)
}
