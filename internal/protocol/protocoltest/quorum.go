package protocoltest

import (
	"context"
	"errors"

	"github.com/replog/replog/internal/protocol"
)

// DescribeQuorum implements protocol.Node, by refusing.
func (*Node) DescribeQuorum(context.Context) (protocol.QuorumState, error) {
	return protocol.QuorumState{}, errors.ErrUnsupported
}

// ChangeVoter implements protocol.Node, by refusing.
func (*Node) ChangeVoter(context.Context, protocol.VoterChange) error { return errors.ErrUnsupported }
