package controller

import (
	"maps"
	"slices"
)

// spreadInternalTopics gives internal topics the copies that the cluster was too small for when
// they were made. Their settings follow in tend.
func (d *draft) spreadInternalTopics() {
	var l layout // made only if needed, since this follows every report
	for _, id := range d.base.internal {
		t := d.base.topic(id)
		live := filter(slices.Sorted(maps.Keys(d.nodes)), d.accepting)
		for i := range t.Partitions {
			s := d.state(t, t.partitionID(i))
			if s.Move != nil || len(s.Replicas) >= t.wantedFactor {
				continue
			}
			candidates := filter(live, notAmong(s.Dropped))
			for len(s.Replicas) < t.wantedFactor && slices.ContainsFunc(candidates, notAmong(s.Replicas)) {
				if l.load == nil {
					l = d.layout()
				}
				s.Replicas = append(slices.Clip(s.Replicas), l.pick(s.Replicas, candidates))
			}
			d.setState(t, t.partitionID(i), s)
		}
	}
}
