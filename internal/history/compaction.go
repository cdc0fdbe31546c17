package history

import "slices"

type keyIn struct {
	partition Partition
	key       string
}

type topicKey struct{ topic, key string }

func (e *evidence) gatherKeys() {
	placed, taken := map[string]bool{}, map[place]bool{}
	note := func(at place, r Record) {
		k := keyIn{at.partition, r.Key}
		if last, ok := e.latest[k]; e.Topics[at.partition.Topic].Compacted && (!ok || last.Offset < at.offset) {
			e.latest[k] = Entry{at.offset, r}
		}
		placed[r.ID], taken[at] = true, true
	}
	for at, s := range e.committed {
		note(at, s.Record)
	}
	for s, final := range e.promised() {
		note(place{final.Partition, s.Offset}, s.Record)
	}
	logs := e.finalByName()
	for _, s := range e.Sends {
		l := logs[Partition{Topic: s.Topic, Index: s.Partition}]
		displaced := s.Outcome == Written && l != nil && taken[place{l.Partition, s.Offset}]
		if k := (topicKey{s.Topic, s.Key}); s.Tombstone && s.Outcome != Refused && !placed[s.ID] && !displaced {
			e.unseenTombstones[k] = append(e.unseenTombstones[k], s)
		}
	}
	e.gatherVacancies(taken)
}

// gatherVacancies looks as far as any replica goes, since a late send may follow the final read.
func (e *evidence) gatherVacancies(taken map[place]bool) {
	for p, final := range e.final {
		last := final.End - 1
		for _, r := range e.Replicas {
			if r.Partition == p {
				last = max(last, r.End-1)
			}
		}
		for taken[place{p, last}] && last >= 0 {
			last--
		}
		e.lastVacant[p] = last
	}
}

// compactable reports whether compaction may have removed a record.
func (e *evidence) compactable(p Partition, entry Entry) bool {
	return e.Topics[p.Topic].Compacted &&
		(entry.Tombstone || e.latest[keyIn{p, entry.Key}].Offset > entry.Offset || e.deletedUnseen(p, entry))
}

// deletedUnseen reports whether a tombstone that nobody saw can have followed a record.
func (e *evidence) deletedUnseen(p Partition, entry Entry) bool {
	vacant, known := e.lastVacant[p]
	return slices.ContainsFunc(e.unseenTombstones[topicKey{p.Topic, entry.Key}], func(s Send) bool {
		if s.Outcome == Written && s.Offset >= 0 {
			return s.Partition == p.Index && s.Offset > entry.Offset
		}
		return !known || vacant > entry.Offset
	})
}
