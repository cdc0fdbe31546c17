package replica

import "slices"

// Move is a change of a partition's replicas that is under way. It is shared: never change it.
type Move struct {
	// From are the replicas before the move, and To those after it. They are equal for a move
	// that was cancelled and has not been undone yet.
	From, To []NodeID
	// BytesPerSecond, if positive, bounds how fast a leader copies to the replicas being added.
	BytesPerSecond int64 `codec:",omitempty"`
}

// Adds reports whether the move gives a node a replica that it did not have.
func (m *Move) Adds(node NodeID) bool {
	return m != nil && slices.Contains(m.To, node) && !slices.Contains(m.From, node)
}

// Target returns the replicas that the partition has once any move is over.
func (s PartitionState) Target() []NodeID {
	if s.Move != nil {
		return s.Move.To
	}
	return s.Replicas
}
