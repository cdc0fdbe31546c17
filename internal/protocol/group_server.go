package protocol

import (
	"context"
	"errors"
	"net"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/rpc"
)

func (h handlers) serveGroups(s *rpc.Server) {
	rpc.Handle(s, methodJoinGroup, h.joinGroup)
	rpc.Handle(s, methodSyncGroup, h.syncGroup)
	rpc.Handle(s, methodHeartbeat, h.heartbeat)
	rpc.Handle(s, methodLeaveGroup, h.leaveGroup)
	rpc.Handle(s, methodCommitOffsets, h.commitOffsets)
	rpc.Handle(s, methodCommittedOffsets, h.committedOffsets)
	rpc.Handle(s, methodDescribeGroup, h.describeGroup)
	rpc.Handle(s, methodListGroups, h.listGroups)
	rpc.Handle(s, methodDeleteGroup, h.deleteGroup)
}

func (h handlers) joinGroup(ctx context.Context, req *coordinator.JoinRequest, _ []byte) (*joinReply, [][]byte, error) {
	req.ClientHost = rpc.PeerAddr(ctx).String() // whatever the client claims
	if host, _, err := net.SplitHostPort(req.ClientHost); err == nil {
		req.ClientHost = host
	}
	result, err := h.node.JoinGroup(ctx, *req)
	if errors.Is(err, coordinator.ErrMemberIDRequired) {
		return &joinReply{Result: result, Err: errcode.ToWire(err)}, nil, nil
	}
	return &joinReply{Result: result}, nil, err
}

func (h handlers) syncGroup(ctx context.Context, req *coordinator.SyncRequest, _ []byte) (*syncReply, [][]byte, error) {
	assignment, err := h.node.SyncGroup(ctx, *req)
	return &syncReply{assignment}, nil, err
}

func (h handlers) heartbeat(ctx context.Context, req *coordinator.HeartbeatRequest, _ []byte) (*struct{}, [][]byte, error) {
	return nil, nil, h.node.Heartbeat(ctx, *req)
}

func (h handlers) leaveGroup(ctx context.Context, member *coordinator.Membership, _ []byte) (*struct{}, [][]byte, error) {
	return nil, nil, h.node.LeaveGroup(ctx, *member)
}

func (h handlers) commitOffsets(ctx context.Context, req *coordinator.CommitRequest, _ []byte) (*struct{}, [][]byte, error) {
	return nil, nil, h.node.CommitOffsets(ctx, *req)
}

func (h handlers) committedOffsets(ctx context.Context, req *groupRequest, _ []byte) (*offsetsReply, [][]byte, error) {
	offsets, err := h.node.CommittedOffsets(ctx, req.Group)
	return &offsetsReply{offsets}, nil, err
}

func (h handlers) describeGroup(ctx context.Context, req *groupRequest, _ []byte) (*coordinator.Description, [][]byte, error) {
	description, err := h.node.DescribeGroup(ctx, req.Group)
	return &description, nil, err
}

func (h handlers) listGroups(ctx context.Context, req *listGroupsRequest, _ []byte) (*listGroupsReply, [][]byte, error) {
	groups, err := h.node.ListGroups(ctx, req.Partition)
	return &listGroupsReply{groups}, nil, err
}

func (h handlers) deleteGroup(ctx context.Context, req *groupRequest, _ []byte) (*struct{}, [][]byte, error) {
	return nil, nil, h.node.DeleteGroup(ctx, req.Group)
}
