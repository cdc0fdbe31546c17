package controller

import (
	"slices"

	"github.com/replog/replog/replica"
)

// maxCopies is how many new replicas a node fills at once, and how many it feeds as a leader.
const maxCopies = 8

// tend takes the next step of all that is under way. It goes by the stored metadata alone, so one
// controller carries on where the last stopped.
func (d *draft) tend() {
	d.forgetNodes()
	if d.base.restless == 0 {
		return
	}
	var topics []*topicEntry
	for t := range d.base.entries {
		if t.restless {
			topics = append(topics, t)
		}
	}
	copies := copyCounts{filling: map[replica.NodeID]int{}, feeding: map[replica.NodeID]int{}}
	var waiting []replica.PartitionID
	for _, t := range topics {
		for i := range t.Partitions {
			if s := &t.Partitions[i]; s.Move == nil && len(s.Dropped) == 0 {
				continue
			}
			id := t.partitionID(i)
			r := d.rules(t.record(), id)
			s := r.advance(d.withoutDeleted(t.Partitions[i]), d.base.Version)
			d.setState(t, id, s)
			if s.Move != nil && s.Leader != replica.NoNode {
				copies.count(r, s)
				waiting = append(waiting, id)
			}
		}
		d.followFactor(t)
	}
	for _, id := range waiting {
		d.edit(id, copies.admit)
	}
}

// isRestless reports whether tend may have work to do on the topic.
func (t *topicEntry) isRestless() bool {
	factor := len(t.Partitions[0].Replicas)
	for i := range t.Partitions {
		s := &t.Partitions[i]
		if factor = min(factor, len(s.Replicas)); s.Move != nil || len(s.Dropped) > 0 {
			return true
		}
	}
	return factor != t.Config.ReplicationFactor || t.defaultMinISR && t.Config.MinInSyncReplicas != usualMinISR(factor)
}

// withoutDeleted takes the nodes out of Dropped that have deleted their logs, or are forgotten.
func (d *draft) withoutDeleted(s replica.PartitionState) replica.PartitionState {
	s.Dropped = filter(s.Dropped, func(node replica.NodeID) bool { return d.yetToDelete(node, s.DroppedAfter) })
	if len(s.Dropped) == 0 {
		s.DroppedAfter = 0
	}
	return s
}

// yetToDelete reports whether a node may still hold a log that was deleted after a version.
func (d *draft) yetToDelete(node replica.NodeID, after int64) bool {
	return !d.nodes[node].Forgotten && (d.reports[node] == nil || d.reports[node].tidy <= after)
}

// copyCounts counts, by node, the new replicas that are being filled.
type copyCounts struct{ filling, feeding map[replica.NodeID]int }

func (c copyCounts) count(r rules, s replica.PartitionState) {
	for _, node := range s.Replicas {
		if s.Move.Adds(node) && !slices.Contains(s.ISR, node) && r.available(node) {
			c.filling[node]++
			c.feeding[s.Leader]++
		}
	}
}

// admit adds the replicas whose turn has come. A node must first have deleted any earlier log of
// the partition, which may hold keys whose tombstones the others have since removed.
func (c copyCounts) admit(r rules, s replica.PartitionState) replica.PartitionState {
	for _, node := range s.Move.To {
		room := c.filling[node] < maxCopies && c.feeding[s.Leader] < maxCopies
		if room && !slices.Contains(s.Replicas, node) && !slices.Contains(s.Dropped, node) && r.available(node) {
			s.Replicas = append(slices.Clip(s.Replicas), node)
			c.filling[node]++
			c.feeding[s.Leader]++
		}
	}
	return s
}

// followFactor sets a topic's replication factor to the fewest replicas that any partition is to
// have. A min ISR that was left to the default follows: down at once, and up only when every
// partition meets it without the replicas of an unfinished move, so that the topic stays writable.
func (d *draft) followFactor(t *topicEntry) {
	var factor, inSync int
	for i := range t.Partitions {
		s := d.state(t, t.partitionID(i))
		target, n := s.Target(), 0
		for _, node := range target {
			if slices.Contains(s.ISR, node) && !s.Move.Adds(node) {
				n++
			}
		}
		if i == 0 {
			factor, inSync = len(target), n
		}
		factor, inSync = min(factor, len(target)), min(inSync, n)
	}
	record := t.record()
	record.Config.ReplicationFactor = factor
	if usual := usualMinISR(factor); t.defaultMinISR && (usual < t.Config.MinInSyncReplicas || inSync >= usual) {
		record.Config.MinInSyncReplicas = usual
	}
	if record.Config != t.Config {
		d.Topics = append(d.Topics, record)
		d.settleTopic(t, record)
	}
}

func usualMinISR(factor int) int {
	usual, _ := replica.TopicConfig{ReplicationFactor: factor}.Resolve()
	return usual.MinInSyncReplicas
}
