package replog

import "github.com/replog/replog/coordinator"

// The errors of groups. They are matched with errors.Is, also across the network.
var (
	// ErrUnknownGroup means that the group has neither members nor committed offsets.
	ErrUnknownGroup = coordinator.ErrUnknownGroup
	// ErrGroupNotEmpty means that the call needs a group with no members.
	ErrGroupNotEmpty = coordinator.ErrGroupNotEmpty
	// ErrGroupFull means that the group has as many members as it can have.
	ErrGroupFull = coordinator.ErrGroupFull
	// ErrFencedInstance means that another consumer has joined with this one's instance ID.
	ErrFencedInstance = coordinator.ErrFencedInstance
	// ErrInconsistentProtocol means that the consumer has no assignor in common with its group.
	ErrInconsistentProtocol = coordinator.ErrInconsistentProtocol
)
