package kafka

import (
	"context"
	"errors"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
)

// The kinds of coordinator that FindCoordinator can be asked for.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) {
	ctx, cancel := context.WithTimeout(c.ctx, creationPatience)
	defer cancel()
	keys := req.CoordinatorKeys
	if req.Version < 4 {
		keys = []string{req.CoordinatorKey}
	}
	for _, key := range keys {
		node, err := c.coordinatorOf(ctx, req.CoordinatorType, key)
		c.image, _ = c.broker.Metadata()
		b, reachable := c.directory().find(node)
		if err == nil && !reachable {
			err = refuse(coordinatorNotAvailable, "the coordinator, node %d, has no Kafka listener", node)
		}
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: b.NodeID, Host: b.Host, Port: b.Port}
		found.ErrorCode, found.ErrorMessage = explain(err)
		resp.Coordinators = append(resp.Coordinators, found)
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = found.ErrorCode, found.ErrorMessage, b.NodeID, b.Host, b.Port
	}
}

func (c *call) coordinatorOf(ctx context.Context, kind int8, key string) (replog.NodeID, error) {
	if kind == transactionCoordinator {
		return replog.NoNode, errTransactions
	} else if kind != groupCoordinator {
		return replog.NoNode, refuse(invalidRequest, "there is no coordinator of type %d", kind)
	}
	if err := coordinator.ValidateGroupName(key); err != nil {
		return replog.NoNode, refusal{invalidGroupID, err}
	}
	node, err := c.broker.FindCoordinator(ctx, key)
	if err != nil {
		return replog.NoNode, refusal{coordinatorNotAvailable, err}
	}
	return node, nil
}

func membership(group, memberID string, instanceID *string, generation int32) coordinator.Membership {
	return coordinator.Membership{Group: group, MemberID: memberID, InstanceID: text(instanceID), Generation: generation}
}

func (c *call) joinGroup(req *kmsg.JoinGroupRequest, resp *kmsg.JoinGroupResponse) {
	joined, err := c.join(req)
	if resp.ErrorCode, resp.MemberID = groupCode(err), req.MemberID; joined.MemberID != "" {
		resp.MemberID = joined.MemberID
	}
	if err != nil {
		return
	}
	resp.Generation, resp.LeaderID, resp.SkipAssignment = joined.Generation, joined.LeaderID, joined.SkipAssignment
	resp.ProtocolType, resp.Protocol = &req.ProtocolType, &joined.Protocol
	for _, m := range joined.Members {
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{MemberID: m.ID, InstanceID: nullable(m.InstanceID), ProtocolMetadata: m.Metadata})
	}
}

func (c *call) join(req *kmsg.JoinGroupRequest) (coordinator.JoinResult, error) {
	join := coordinator.JoinRequest{
		Membership: membership(req.Group, req.MemberID, req.InstanceID, 0),
		// Clients of earlier versions do not know the error, and some would try for ever.
		RequireMemberID: req.Version >= 4,
		ClientID:        c.clientID, ClientHost: c.clientHost(), ProtocolType: req.ProtocolType,
		SessionTimeout: millis(req.SessionTimeoutMillis), RebalanceTimeout: millis(max(req.RebalanceTimeoutMillis, 0)),
	}
	if err := c.mayUseGroup(replog.OpRead, req.Group); err != nil {
		return coordinator.JoinResult{}, err
	}
	if join.SessionTimeout < coordinator.MinSessionTimeout || join.SessionTimeout > coordinator.MaxSessionTimeout {
		return coordinator.JoinResult{}, refuse(invalidSessionTimeout, "the session timeout is out of range")
	}
	if req.ProtocolType == "" || len(req.Protocols) == 0 {
		return coordinator.JoinResult{}, refuse(inconsistentGroupProtocol, "the member offers no protocol")
	}
	for _, p := range req.Protocols {
		join.Protocols = append(join.Protocols, coordinator.Protocol{Name: p.Name, Metadata: p.Metadata})
	}
	return c.broker.JoinGroup(c.present, join)
}

func (c *call) clientHost() string {
	addr := c.who.Addr.String()
	if host, _, err := net.SplitHostPort(addr); err == nil {
		return host
	}
	return addr
}

func (c *call) syncGroup(req *kmsg.SyncGroupRequest, resp *kmsg.SyncGroupResponse) {
	sync := coordinator.SyncRequest{Membership: membership(req.Group, req.MemberID, req.InstanceID, req.Generation), Assignments: map[string][]byte{}}
	for _, a := range req.GroupAssignment {
		sync.Assignments[a.MemberID] = a.MemberAssignment
	}
	err := c.mayUseGroup(replog.OpRead, req.Group)
	if err == nil {
		resp.MemberAssignment, err = c.broker.SyncGroup(c.present, sync)
	}
	// Java's consumer gives up on a SyncGroup that is told of a load. JoinGroup may be.
	err = coded(err, coordinator.ErrLoading, rebalanceInProgress)
	// A generation has one protocol, which the member was told when it joined.
	if resp.ErrorCode = groupCode(err); err == nil {
		resp.ProtocolType, resp.Protocol = req.ProtocolType, req.Protocol
	}
}

// atCoordinator makes a call that does not wait for other members, if the caller may.
func (c *call) atCoordinator(op replog.Operation, group string, do func(context.Context) error) error {
	if err := c.mayUseGroup(op, group); err != nil {
		return err
	}
	ctx, cancel := c.within(0)
	defer cancel()
	return do(ctx)
}

// heartbeat succeeds while the coordinator loads, as Kafka's does: clients do not expect to be told,
// and every session starts afresh after the load.
func (c *call) heartbeat(req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) {
	err := c.atCoordinator(replog.OpRead, req.Group, func(ctx context.Context) error {
		return c.broker.Heartbeat(ctx, coordinator.HeartbeatRequest{Membership: membership(req.Group, req.MemberID, req.InstanceID, req.Generation)})
	})
	if !errors.Is(err, coordinator.ErrLoading) {
		resp.ErrorCode = groupCode(err)
	}
}

func (c *call) leaveGroup(req *kmsg.LeaveGroupRequest, resp *kmsg.LeaveGroupResponse) {
	resp.ErrorCode = groupCode(c.atCoordinator(replog.OpRead, req.Group, func(ctx context.Context) error {
		if req.Version < 3 {
			return c.broker.LeaveGroup(ctx, membership(req.Group, req.MemberID, nil, 0))
		}
		for _, m := range req.Members {
			err := c.broker.LeaveGroup(ctx, membership(req.Group, m.MemberID, m.InstanceID, 0))
			code := groupCode(err)
			if err != nil && code != unknownMemberID && code != fencedInstanceID {
				resp.Members = nil
				return err
			}
			resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: code})
		}
		return nil
	}))
}
