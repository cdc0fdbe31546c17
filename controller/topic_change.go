package controller

import "github.com/replog/replog/replica"

// TopicChange asks the controller to create, alter, grow or delete a topic. Repeating a change
// that has taken effect succeeds and does nothing, so it can be retried after a lost reply.
type TopicChange struct {
	Kind ChangeKind
	Name string
	// ID is chosen by the caller for CreateTopic. For the other kinds it must be the topic's, so
	// that a late request cannot touch a later topic of the same name.
	ID replica.TopicID
	// Config holds, for CreateTopic, the settings; for AlterTopic, those to change; and for
	// GrowTopic, the new total in Partitions.
	Config replica.TopicConfig
	// Replicas, for CreateTopic and GrowTopic, assigns each new partition's replicas, the preferred
	// leader first. It must agree with the topic's Partitions and ReplicationFactor. Default: the
	// controller places them.
	Replicas [][]replica.NodeID `codec:",omitempty"`
	// Request, for AlterTopic, is a random number that the caller keeps for its retries, so that a
	// copy that was held up cannot undo a later change. Zero is for a change that is sent only once.
	Request uint64
	// Internal, for CreateTopic, makes a topic that cannot be changed or deleted. It has fewer
	// copies than Config asks for while the cluster has fewer nodes.
	Internal bool
	// DryRun only finds out whether the change would be refused.
	DryRun bool `codec:",omitempty"`
}

// ChangeKind says what a TopicChange does.
type ChangeKind uint8

// The kinds of TopicChange.
const (
	CreateTopic ChangeKind = iota + 1
	AlterTopic
	GrowTopic
	DeleteTopic
)
