package replog

import (
	"context"
	"fmt"
)

// QuorumInfo describes the embedded metadata quorum.
type QuorumInfo struct {
	// Leader leads the quorum. It need not be the controller.
	Leader NodeID
	// Voters hold the metadata, in order of ID.
	Voters []NodeID
	// Learners are copying the metadata, and have no vote yet.
	Learners []NodeID
	// Unreachable are the voters that do not answer the leader, or have lost their data.
	Unreachable []NodeID
	// Removed are the nodes that RemoveVoter took out. Only AddVoter brings one back.
	Removed []NodeID
}

// AddVoter makes a running node a voter.
func (c *Client) AddVoter(_ context.Context, id NodeID) error {
	return fmt.Errorf("%w: node %d", ErrInvalidConfig, id)
}

// RemoveVoter takes a node's vote away.
func (c *Client) RemoveVoter(_ context.Context, id NodeID) error {
	return fmt.Errorf("%w: node %d", ErrInvalidConfig, id)
}

// DescribeQuorum returns the quorum's members as its leader sees them.
func (c *Client) DescribeQuorum(context.Context) (QuorumInfo, error) {
	return QuorumInfo{}, ErrInvalidConfig
}
