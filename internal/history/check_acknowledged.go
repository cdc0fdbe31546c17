package history

import "iter"

// checkAcknowledged requires each record that was acknowledged with acks=all to be where its
// producer was told, and any other to be nowhere or in a place that mayBeAt allows.
func (j *judge) checkAcknowledged() {
	j.checkPartitionsRemain()
	for s, final := range j.promised() {
		at := place{final.Partition, s.Offset}
		found, ok := final.at(s.Offset)
		switch {
		case ok && found.ID != s.ID:
			j.reportf("acknowledged-missing", "%s was acknowledged at %s, which holds %s", s.ID, at, found.ID)
		case ok || s.Offset < final.Start:
		case s.Offset >= final.End || !j.compactable(final.Partition, Entry{s.Offset, s.Record}):
			j.reportf("acknowledged-missing", "%s was acknowledged at %s, and is not in the log, which ends at %d", s.ID, at, final.End)
		}
	}
	for _, seen := range j.committed {
		s := j.sends[seen.ID]
		if s != nil && s.Outcome == Written && !j.mayBeAt(s, seen.place) {
			j.reportf("acknowledged-elsewhere", "%s was acknowledged at offset %d of partition %d, and %s has it at %s",
				s.ID, s.Offset, s.Partition, seen.witness, seen.place)
		}
	}
}

// firm reports whether a send was acknowledged at an offset that no change of leader may take back.
// If one does, the copy that an earlier try left on a former leader can survive, at another offset.
func (e *evidence) firm(s *Send) bool {
	return s.Outcome == Written && s.Durable && !e.Topics[s.Topic].MayFork
}

// mayBeAt reports whether a send's outcome allows for its record in a place.
func (e *evidence) mayBeAt(s *Send, at place) bool {
	return s.mayBeIn(at.partition) && (!e.firm(s) || s.Offset == at.offset)
}

func (s *Send) mayBeIn(p Partition) bool {
	return s.Outcome == Unknown || s.Outcome == Written && (s.Offset < 0 || s.Partition == p.Index)
}

// checkPartitionsRemain requires the final read, if there was one, to have found the partition of
// each acknowledged record. Only the deletion of its topic takes a partition away.
func (j *judge) checkPartitionsRemain() {
	logs := j.finalByName()
	for _, s := range j.Sends {
		found := logs[Partition{Topic: s.Topic, Index: s.Partition}] != nil
		remains := !j.Topics[s.Topic].Recreated || j.final[Partition{Topic: s.Topic, TopicID: s.TopicID}] != nil
		if len(logs) > 0 && !found && s.Outcome == Written && s.Durable && remains {
			j.reportf("acknowledged-missing", "%s was acknowledged in partition %d of %s, which does not exist", s.ID, s.Partition, s.Topic)
		}
	}
}

// finalByName returns the final logs by partitions that have no TopicID.
func (e *evidence) finalByName() map[Partition]*Log {
	logs := map[Partition]*Log{}
	for p, l := range e.final {
		logs[Partition{Topic: p.Topic, Index: p.Index}] = l
	}
	return logs
}

// promised yields the sends that must have survived, each with its partition's final content.
func (e *evidence) promised() iter.Seq2[*Send, *Log] {
	logs, arrived := e.finalByName(), e.arrivals()
	return func(yield func(*Send, *Log) bool) {
		for i := range e.Sends {
			s := &e.Sends[i]
			topic, final := e.Topics[s.Topic], logs[Partition{Topic: s.Topic, Index: s.Partition}]
			if !e.firm(s) || final == nil {
				continue
			}
			since, ok := arrived[producerOf{s.Producer, s.Topic}]
			if topic.Recreated && s.TopicID != final.Partition.TopicID && (!ok || s.Began < since) {
				continue
			}
			if !yield(s, final) {
				return
			}
		}
	}
}

type producerOf struct{ producer, topic string }

// arrivals returns when each producer is known to have been writing to the last topic of a name.
// An acknowledgement does not say which topic of that name it is from.
func (e *evidence) arrivals() map[producerOf]Tick {
	arrived := map[producerOf]Tick{}
	for at, seen := range e.committed {
		s := e.sends[seen.ID]
		if s == nil || s.Ended == 0 || e.final[at.partition] == nil {
			continue
		}
		if k := (producerOf{s.Producer, s.Topic}); arrived[k] == 0 || s.Ended < arrived[k] {
			arrived[k] = s.Ended
		}
	}
	return arrived
}
