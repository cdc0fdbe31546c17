package coordinator

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/replog/replog/replica"
)

// Topic is the name of the internal topic that holds groups and their offsets.
const Topic = "__consumer_offsets"

const maxBatchBytes = 16 << 20

// TopicConfig returns the settings to create Topic with. Its segments are small because a new
// coordinator must read all that has not been compacted.
func TopicConfig() replica.TopicConfig {
	return replica.TopicConfig{Partitions: 16, ReplicationFactor: 3, Compact: new(true), SegmentBytes: 16 << 20, MaxBatchBytes: maxBatchBytes}
}

// PartitionFor returns the partition of Topic that holds a group. Its leader is the group's
// coordinator.
func PartitionFor(group string, partitions int) int32 {
	return int32(xxhash.Sum64String(group) % uint64(max(partitions, 1)))
}

// ValidateGroupName accepts any text of 1 to MaxNameBytes bytes. Its error matches
// replica.ErrInvalidConfig.
func ValidateGroupName(group string) error {
	if group == "" || len(group) > MaxNameBytes {
		return fmt.Errorf("%w: a group's name has %d bytes: choose 1 to %d", replica.ErrInvalidConfig, len(group), MaxNameBytes)
	}
	return nil
}
