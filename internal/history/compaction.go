package history

import "slices"

type keyIn struct {
	partition Partition
	key       string
}

type topicKey struct{ topic, key string }

func (e *evidence) gatherKeys() {
	taken := map[place]bool{}
	note := func(at place, r Record) {
		k := keyIn{at.partition, r.Key}
		if last, ok := e.latest[k]; e.Topics[at.partition.Topic].Compacted && (!ok || last.Offset < at.offset) {
			e.latest[k] = Entry{at.offset, r}
		}
		e.places[r.ID], taken[at] = at, true
	}
	for at, s := range e.committed {
		note(at, s.Record)
	}
	for s, final := range e.promised() {
		note(place{final.Partition, s.Offset}, s.Record)
	}
	for _, s := range e.Sends {
		_, placed := e.places[s.ID]
		if k := (topicKey{s.Topic, s.Key}); s.Tombstone && !placed {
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
	return (!known || vacant > entry.Offset) &&
		slices.ContainsFunc(e.unseenTombstones[topicKey{p.Topic, entry.Key}], func(s Send) bool { return s.mayBeIn(p) })
}
