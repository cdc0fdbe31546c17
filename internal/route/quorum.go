package route

import (
	"context"

	"github.com/replog/replog/internal/protocol"
)

// DescribeQuorum has any node ask the quorum's leader for the members.
func (r *Router) DescribeQuorum(ctx context.Context) (protocol.QuorumState, error) {
	return ask(ctx, r, readPatience, func(ctx context.Context, addr string) (protocol.QuorumState, error) {
		node, err := r.nodeAt(addr)
		if err != nil {
			return protocol.QuorumState{}, err
		}
		return node.DescribeQuorum(ctx)
	})
}

// ChangeVoter has any node pass a change to the quorum's leader. If ctx ends while the change may
// have been begun, the error also matches errcode.ErrOutcomeUnknown.
func (r *Router) ChangeVoter(ctx context.Context, change protocol.VoterChange) error {
	_, err := askToChange(ctx, r, func(ctx context.Context, node protocol.Node) (struct{}, error) {
		return struct{}{}, node.ChangeVoter(ctx, change)
	})
	return err
}
