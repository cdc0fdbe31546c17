package controller

import (
	"fmt"
	"maps"
	"slices"

	"github.com/replog/replog/replica"
)

func (d *draft) accepting(id replica.NodeID) bool {
	node := d.nodes[id].Node
	return node.Live && !node.Stopping
}

func (d *draft) knownNodes(expected []replica.NodeID) []replica.NodeID {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(expected), maps.Keys(d.nodes)))))
}

// ring returns the nodes to place new partitions on: the live ones, and as few of the others as
// make up the replication factor.
func (d *draft) ring(config replica.TopicConfig, expected []replica.NodeID) ([]replica.NodeID, error) {
	known := d.knownNodes(expected)
	ring := filter(known, d.accepting)
	if len(known) < config.ReplicationFactor {
		return nil, fmt.Errorf("%w: replication factor %d needs %[2]d nodes, the cluster has %d",
			replica.ErrInvalidConfig, config.ReplicationFactor, len(known))
	}
	if len(ring) < config.MinInSyncReplicas {
		return nil, fmt.Errorf("%w: min in-sync replicas %d needs %[2]d live nodes, have %d",
			replica.ErrNotEnoughReplicas, config.MinInSyncReplicas, len(ring))
	}
	for _, id := range known {
		if len(ring) < config.ReplicationFactor && !d.accepting(id) {
			ring = append(ring, id)
		}
	}
	return ring, nil
}

// place returns a partition's replicas. Leaders go round the ring from start. On each further round
// the followers sit one step further from their leader, so that a dead node's partitions fall to
// all the others.
func place(ring []replica.NodeID, factor, start, partition int) []replica.NodeID {
	n := len(ring)
	first := (start%n + partition) % n
	replicas := []replica.NodeID{ring[first]}
	for i := range factor - 1 {
		replicas = append(replicas, ring[(first+1+(partition/n+i)%(n-1))%n])
	}
	return replicas
}
