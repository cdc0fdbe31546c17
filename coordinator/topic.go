package coordinator

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/replog/replog/replica"
)

// Topic is the name of the internal topic that holds groups and their offsets.
const Topic = "__consumer_offsets"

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
