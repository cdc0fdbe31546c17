package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

const finalRead = "the final read"

// evidence is a history, indexed for the checkers.
type evidence struct {
	*History
	sends map[string]*Send // by record ID
	final map[Partition]*Log
	// sightings holds every record that anyone read, or that a replica holds below the high watermark.
	sightings []sighting
	// committed holds the first sighting at each offset. Where history may fork, only the final read counts.
	committed map[place]sighting
	// places holds, by ID, where each record is known to be committed, by sighting or acknowledgement.
	places map[string]place
	// latest holds the last record of each key that is known to be committed, by sighting or acknowledgement.
	latest map[keyIn]Entry
	// unseenTombstones holds those that may have been committed with nobody seeing them.
	unseenTombstones map[topicKey][]Send
	// lastVacant holds the highest offset whose record is not known, or -1, of each partition in the final read.
	lastVacant map[Partition]int64
	// trimmed holds the highest start that was asked for.
	trimmed map[Partition]int64
	// expiring holds, by name, what was sent to each topic that has a limit.
	expiring map[string][]placement
}

type place struct {
	partition Partition
	offset    int64
}

func (p place) String() string { return fmt.Sprintf("offset %d of %s", p.offset, p.partition) }

type sighting struct {
	place
	Record
	witness string
}

func gather(h *History) *evidence {
	e := &evidence{
		History: h, sends: map[string]*Send{}, final: map[Partition]*Log{}, committed: map[place]sighting{},
		latest: map[keyIn]Entry{}, unseenTombstones: map[topicKey][]Send{}, lastVacant: map[Partition]int64{},
		places: map[string]place{}, trimmed: map[Partition]int64{},
	}
	for i := range h.Sends {
		e.sends[h.Sends[i].ID] = &h.Sends[i]
	}
	for _, t := range h.Trims {
		e.trimmed[t.Partition] = max(e.trimmed[t.Partition], t.Before)
	}
	e.gatherLogs()
	e.gatherReads()
	e.gatherKeys()
	e.gatherExpiring()
	return e
}

func (e *evidence) gatherLogs() {
	for i, l := range e.Final {
		e.final[l.Partition] = &e.Final[i]
		for _, entry := range l.Entries {
			e.sight(finalRead, l.Partition, entry)
		}
	}
	for _, r := range e.Replicas {
		witness := r.name()
		for _, entry := range r.Entries {
			if final := e.final[r.Partition]; final != nil && entry.Offset < final.End {
				e.sight(witness, r.Partition, entry)
			}
		}
	}
}

func (e *evidence) gatherReads() {
	for _, name := range sortedKeys(e.Readers) {
		for _, r := range e.Readers[name] {
			if r.Kind == Delivered {
				e.sight(name, r.Partition, r.Entry)
			}
		}
	}
	for _, name := range sortedKeys(e.Groups) {
		for _, p := range e.Groups[name].Processed {
			e.sight(p.Member, p.Partition, p.Entry)
		}
	}
}

func (e *evidence) sight(witness string, p Partition, entry Entry) {
	s := sighting{place{p, entry.Offset}, entry.Record, witness}
	e.sightings = append(e.sightings, s)
	if _, seen := e.committed[s.place]; !seen && (witness == finalRead || !e.Topics[p.Topic].MayFork) {
		e.committed[s.place] = s
	}
}

// deletable returns the offset below which a partition's records may have been deleted on purpose by a tick.
func (e *evidence) deletable(p Partition, by Tick) int64 {
	return max(e.trimmed[p], e.expirable(p, by))
}

// passable reports whether a reader may step over an offset without being told.
func (e *evidence) passable(at place) bool {
	s, known := e.committed[at]
	if !known {
		return e.Topics[at.partition.Topic].Compacted
	}
	return e.compactable(at.partition, Entry{at.offset, s.Record})
}

func (l *Log) at(offset int64) (Entry, bool) {
	i, found := slices.BinarySearchFunc(l.Entries, offset, func(e Entry, offset int64) int { return cmp.Compare(e.Offset, offset) })
	if !found {
		return Entry{}, false
	}
	return l.Entries[i], true
}

func (r Replica) name() string { return fmt.Sprintf("node %d's replica", r.Node) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
