// Package coordinator runs consumer groups and keeps their offsets, by Kafka's classic group
// protocol: members join, the first of them assigns, all sync, and heartbeats keep them in.
//
// A group's state lives in one partition of the compacted topic [Topic], and whoever leads that
// partition is its coordinator. The package reaches those partitions through a [Log], and knows
// nothing of how they are replicated or of what members assign to each other.
package coordinator
