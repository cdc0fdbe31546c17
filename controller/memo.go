package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/replica"
)

// A node can hold records of a topic that a backup lacks, or even its own copy of the metadata, since
// a majority of the voters is enough for a change. Each replica therefore keeps its topic's record
// as a memo.

// attachMemos gives each assignment the record of its topic.
func (im *Image) attachMemos(codec *wire.Codec, assignments []replica.Assignment) error {
	memos := map[replica.TopicID][]byte{}
	for i, a := range assignments {
		id := a.Partition.Topic
		if memos[id] == nil {
			t := txn{codec: codec}
			if put(&t, OpPut, topicKey(id), im.topic(id).record()); t.err != nil {
				return t.err
			}
			memos[id] = t.ops[0].Value
		}
		assignments[i].Memo = replica.Memo{Version: im.Version, Data: memos[id]}
	}
	return nil
}

// catchUp makes the changes to topics that the node heard of later than the metadata did. It passes
// over the memos up to a version: if the metadata lacks such a topic, it has been deleted.
func (s *salvage) catchUp(after int64) error {
	for _, id := range s.Deleted {
		s.deleteTopic(id)
	}
	later := map[replica.TopicID]replica.SurveyedLog{}
	for _, l := range s.Logs {
		id := l.Partition.Topic
		_, deleted := s.image.deleted[id]
		news := l.Memo.Version > s.asOf[id] || s.image.holder(l.Partition) == nil
		if news && !deleted && l.Memo.Version > max(after, later[id].Memo.Version) {
			later[id] = l
		}
	}
	byAge := func(a, b replica.SurveyedLog) int { return cmp.Compare(a.Memo.Version, b.Memo.Version) }
	for _, l := range slices.SortedFunc(maps.Values(later), byAge) {
		record, err := decode[topicRecord](s.codec, Entry{Key: topicKey(l.Partition.Topic), Value: l.Memo.Data})
		if err != nil {
			return err
		}
		if record.Config.MinInSyncReplicas < 1 { // No controller would load it.
			return fmt.Errorf("a replica's memo is damaged: topic %q has no min ISR", record.Name)
		}
		if namesake := s.image.named(record.Name); namesake != nil && namesake.firstID != record.ID {
			if s.asOf[namesake.firstID] > l.Memo.Version {
				continue
			}
			s.dropTopic(namesake.firstID)
		}
		s.asOf[record.ID] = l.Memo.Version
		s.restoreTopic(record, l.Replicas)
	}
	return nil
}

// deleteTopic records a deletion even if the metadata lacks the topic, since another node that
// missed it may bring a memo.
func (s *salvage) deleteTopic(id replica.TopicID) {
	d := newDraft(s.image, nil)
	if d.deleteTopic(id); s.image.isNew(id) {
		d.Deleted = []deletionRecord{{Topic: id, After: s.image.Version}}
	}
	s.record(d.change)
	s.image = s.image.with(d.change)
}

// dropTopic frees the name of a topic that a later one has taken. It leaves no order to delete, so
// any logs are set aside. The next controller clears away the partitions' keys.
func (s *salvage) dropTopic(id replica.TopicID) {
	s.delete(topicKey(id))
	s.image = s.image.with(change{Deleted: []deletionRecord{{Topic: id}}, Forgotten: []replica.TopicID{id}})
}

// restoreTopic adds a topic's record and the partitions that the metadata lacks. Any of their replicas
// may have been in sync. Those that the node does not hold are put on the given nodes.
func (s *salvage) restoreTopic(record topicRecord, nodes []replica.NodeID) {
	if t := s.image.topic(record.ID); t != nil {
		record.Config.Partitions = max(record.Config.Partitions, len(t.Partitions))
	}
	c := change{Topics: []topicRecord{record}}
	for i := range int32(min(record.Config.Partitions, replica.MaxPartitions)) {
		id := replica.PartitionID{Topic: record.ID, Partition: i}
		if s.image.holder(id) != nil {
			continue
		}
		replicas := s.logs[id].Replicas
		state := replica.PartitionState{Replicas: replicas, Doubtful: replicas}
		if s.restored[id] = true; len(replicas) == 0 {
			state.Replicas = nodes
		}
		c.Partitions = append(c.Partitions, partitionRecord{ID: id, State: state})
	}
	s.image = s.image.with(c)
}
