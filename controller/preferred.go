package controller

import (
	"slices"
	"time"

	"github.com/replog/replog/replica"
)

// preferInterval is how often the controller looks for preferred leaders that could lead, and the
// least time for which one must have been in sync.
const preferInterval = 10 * time.Second

// prefer gives the lead to the preferred leader if it can take it. Below min ISR it cannot: a new
// leader would not learn how much is committed, and reads would stop.
func (r rules) prefer(s replica.PartitionState) replica.PartitionState {
	first := s.Target()[0]
	if s.Leader != first && slices.Contains(s.ISR, first) && r.available(first) && len(s.ISR) >= r.minISR {
		return withLeader(s, first)
	}
	return s
}

func (d *draft) electPreferred(names []string, partitions []replica.TopicPartition) error {
	for _, tp := range partitions {
		_, id, err := d.findPartition(tp)
		if err != nil {
			return err
		}
		d.edit(id, rules.prefer)
	}
	var topics []*topicEntry
	if len(names)+len(partitions) == 0 {
		topics = slices.Collect(d.base.entries)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		t, err := d.findTopic(name)
		if err != nil {
			return err
		}
		topics = append(topics, t)
	}
	for _, t := range topics {
		for i := range t.Partitions {
			d.edit(t.partitionID(i), rules.prefer)
		}
	}
	return nil
}

// returnLeaders elects the preferred leaders of the partitions whose state has not changed since
// the last look. It takes and returns the partition epochs that a look has seen.
func (d *draft) returnLeaders(last map[replica.PartitionID]int32) map[replica.PartitionID]int32 {
	seen := map[replica.PartitionID]int32{}
	for t := range d.base.entries {
		for i := range t.Partitions {
			s, id := &t.Partitions[i], t.partitionID(i)
			if s.Leader == s.Target()[0] {
				continue
			}
			if seen[id] = s.Epoch; last[id] == s.Epoch {
				d.edit(id, rules.prefer)
			}
		}
	}
	return seen
}
