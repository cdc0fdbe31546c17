package protocol

import (
	"context"

	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/replica"
)

const (
	methodDescribeQuorum rpc.Method[struct{}, QuorumState] = 28
	methodChangeVoter    rpc.Method[VoterChange, struct{}] = 29
)

// Quorum is the calls about the embedded metadata quorum. Any node passes them to its leader.
type Quorum interface {
	// DescribeQuorum returns the members as of a moment during the call.
	DescribeQuorum(ctx context.Context) (QuorumState, error)
	// ChangeVoter returns once the change is complete. It is always safe to repeat.
	ChangeVoter(ctx context.Context, change VoterChange) error
}

// QuorumState is the quorum's members as its leader sees them.
type QuorumState struct {
	// Version rises with every change of members.
	Version                                uint64
	Leader                                 replica.NodeID
	Voters, Learners, Unreachable, Removed []replica.NodeID
}

// VoterChange adds or removes a voter.
type VoterChange struct {
	Node   replica.NodeID
	Remove bool
	// Since is a Version from before the first attempt, so that a late one undoes no later change.
	Since uint64
}

// DescribeQuorum implements Node.
func (r *Remote) DescribeQuorum(ctx context.Context) (QuorumState, error) {
	state, _, err := rpc.Call(ctx, r.calls, methodDescribeQuorum, &struct{}{})
	if err != nil {
		return QuorumState{}, readFailure(ctx, err)
	}
	return *state, nil
}

// ChangeVoter implements Node.
func (r *Remote) ChangeVoter(ctx context.Context, change VoterChange) error {
	_, _, err := rpc.Call(ctx, r.calls, methodChangeVoter, &change)
	return writeFailure(err)
}

func (h handlers) serveQuorum(s *rpc.Server) {
	rpc.Handle(s, methodDescribeQuorum, func(ctx context.Context, _ *struct{}, _ []byte) (*QuorumState, [][]byte, error) {
		state, err := h.node.DescribeQuorum(ctx)
		return &state, nil, err
	})
	rpc.Handle(s, methodChangeVoter, func(ctx context.Context, req *VoterChange, _ []byte) (*struct{}, [][]byte, error) {
		return &struct{}{}, nil, h.node.ChangeVoter(ctx, *req)
	})
}
