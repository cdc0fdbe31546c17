package replog

import "context"

// QuorumRecovery is what RecoverQuorum did.
type QuorumRecovery struct {
	// Warning says what may be lost, and what to do next.
	Warning string
	// Backup is the path of the copy of the quorum's former log.
	Backup string
	// FormerVoters are the voters that were given up.
	FormerVoters []NodeID
	// Partitions is how many partitions will come back on this node.
	Partitions int
	// Doubtful are those of them that were not in sync here, and may lack acknowledged records.
	Doubtful []TopicPartition
	// Elsewhere are the partitions of which this node has no sound copy.
	Elsewhere []TopicPartition
	// Unknown names the logs that the recovered metadata does not place here. They are set aside.
	Unknown []string
}

// RecoverQuorum rebuilds the metadata quorum from the directories of one stopped voter.
func RecoverQuorum(context.Context, Config) (QuorumRecovery, error) {
	return QuorumRecovery{}, ErrInvalidConfig
}
