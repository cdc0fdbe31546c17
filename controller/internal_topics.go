package controller

import (
	"maps"
	"slices"

	"github.com/replog/replog/replica"
)

// spreadInternalTopics gives internal topics the copies that the cluster was too small for when
// they were made.
func (d *draft) spreadInternalTopics() {
	for _, id := range d.base.internal {
		t := d.base.topic(id)
		live := filter(slices.Sorted(maps.Keys(d.nodes)), d.accepting)
		factor, smallestISR := t.wantedFactor, t.wantedFactor
		for i := range t.Partitions {
			s := d.state(t, t.partitionID(i))
			for j := 0; j < len(live) && len(s.Replicas) < t.wantedFactor; j++ {
				if node := live[(i+j)%len(live)]; !slices.Contains(s.Replicas, node) {
					s.Replicas = append(slices.Clip(s.Replicas), node)
				}
			}
			d.setState(t, t.partitionID(i), s)
			factor, smallestISR = min(factor, len(s.Replicas)), min(smallestISR, len(s.ISR))
		}

		// Min ISR follows only once it can be met, so that the topic stays writable throughout.
		record := t.record()
		record.Config.ReplicationFactor = factor
		if usual, _ := (replica.TopicConfig{ReplicationFactor: factor}).Resolve(); smallestISR >= usual.MinInSyncReplicas {
			record.Config.MinInSyncReplicas = usual.MinInSyncReplicas
		}
		if record.Config != t.Config {
			d.Topics = append(d.Topics, record)
		}
	}
}
