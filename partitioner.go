package replog

import "encoding/binary"

// Partitioner picks the partition, from 0 to partitions-1, for a message that names none. A negative
// result leaves the message to a round robin over the partitions that have a leader.
//
// It runs in the goroutine that sends, so it must be safe for concurrent use. It may be asked about
// one message more than once, and must not keep or change the message's bytes.
type Partitioner func(m Message, partitions int) int32

// PartitionByKey is the default [Partitioner]. It puts a key where Kafka's Java client does, by its
// murmur2 hash, and leaves a message with a nil key to the round robin.
func PartitionByKey(m Message, partitions int) int32 {
	if m.Key == nil || partitions < 1 {
		return -1
	}
	return int32(int(murmur2(m.Key)&0x7fffffff) % partitions)
}

// murmur2 is the 32-bit MurmurHash2 with Kafka's seed.
func murmur2(data []byte) uint32 {
	const seed, factor = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		word := binary.LittleEndian.Uint32(data) * factor
		hash = hash*factor ^ (word^word>>24)*factor
	}
	if len(data) > 0 {
		for i, b := range data {
			hash ^= uint32(b) << (8 * i)
		}
		hash *= factor
	}
	hash = (hash ^ hash>>13) * factor
	return hash ^ hash>>15
}
