package history

import (
	"math"
	"slices"
)

// checkMirror requires each copy to hold its source's records at their offsets, and no others.
func (j *judge) checkMirror() {
	m := j.Mirror
	if m == nil {
		return
	}
	if m.Unsettled != "" {
		j.reportf("mirror-not-healed", "%s", m.Unsettled)
	}
	for _, h := range m.Halts {
		if !j.Topics[h.Topic].MayFork {
			j.reportf("mirror-halted", "%s cannot fork, and is no longer copied: %s", h.Topic, h.Why)
		}
	}
	for _, pass := range m.Passes {
		j.checkCopied("a reader of the copy", pass)
	}
	for _, c := range m.Copies {
		j.checkCopied("the copy", c.Log)
		j.checkCopyIsWhole(c.Log)
		j.checkCopyReplicas("the copy", c)
	}
	j.checkCopiedOffsets()
	for _, name := range sortedKeys(m.Failovers) {
		j.checkFailover(name, m.Failovers[name])
	}
}

// sharedEnd returns the offset below which a copy has its source's history.
func (e *evidence) sharedEnd(p Partition) int64 {
	if f := e.Mirror.Failovers[p.Topic]; f != nil {
		return f.end(p)
	}
	return math.MaxInt64
}

// ownBytes returns the most that can have been written to a copy since its promotion.
func (e *evidence) ownBytes(p Partition) (n int64) {
	if f := e.Mirror.Failovers[p.Topic]; f != nil {
		for _, s := range f.Sends {
			if s.Outcome == Unknown || s.Outcome == Written && s.Partition == p.Index {
				n += s.Bytes
			}
		}
	}
	return n
}

// checkCopied requires records to be in order: the source's up to a promotion, and then the copy's own.
func (j *judge) checkCopied(witness string, l Log) {
	shared, last, seen := j.sharedEnd(l.Partition), int64(-1), map[string]bool{}
	for _, entry := range l.Entries {
		at := place{l.Partition, entry.Offset}
		if entry.Offset <= last || seen[entry.ID] && !j.Topics[l.Partition.Topic].MayFork {
			j.reportf("copy-disordered", "%s has %s at %s, twice or after offset %d", witness, entry.ID, at, last)
		}
		if last, seen[entry.ID] = entry.Offset, true; entry.Offset < shared {
			j.checkOriginal(witness, at, entry)
		} else if !j.writtenToCopy(l.Partition, entry) {
			j.reportf("void-record", "%s has %s at %s, which nobody wrote there after the promotion at %d", witness, entry.ID, at, shared)
		}
	}
}

// checkOriginal requires a record to be the one that the source had in that place.
func (j *judge) checkOriginal(witness string, at place, entry Entry) {
	s, final := j.sends[entry.ID], j.final[at.partition]
	switch original, known := j.committed[at]; {
	case s == nil || s.Record != entry.Record || s.Topic != at.partition.Topic || s.Outcome == Refused:
		j.reportf("copy-differs", "%s has %+v at %s, which nobody wrote to the source", witness, entry.Record, at)
	case j.Topics[s.Topic].MayFork: // The source may have lost it since.
	case known && original.Record != entry.Record:
		j.reportf("copy-differs", "at %s, %s has %s and %s has %s", at, witness, entry.ID, original.witness, original.ID)
	case !j.mayBeAt(s, at):
		j.reportf("copy-differs", "%s has %s at %s, which was acknowledged at offset %d of partition %d", witness, s.ID, at, s.Offset, s.Partition)
	case final != nil && at.offset >= final.End:
		j.reportf("copy-differs", "%s has %s at %s, and the source ends at %d", witness, s.ID, at, final.End)
	}
}

// checkCopyIsWhole lets a copy lack only what retention or compaction may have removed on either side,
// and what a leader of the source may have shown as deleted before the deletion failed.
func (j *judge) checkCopyIsWhole(c Log) {
	p, final := c.Partition, j.final[c.Partition]
	if final == nil || slices.ContainsFunc(j.Mirror.Halts, func(h Halt) bool { return h.Topic == p.Topic }) {
		return
	}
	// The source's retention goes on after its final read, and may come before the mirror.
	shared, expired := j.sharedEnd(p), max(j.trimmed[p], j.oldBefore(p, j.lastTick()), j.surplusBefore(p, j.lastTick(), j.ownBytes(p)))
	for _, want := range final.Entries {
		if _, ok := c.at(want.Offset); !ok && want.Offset >= expired && want.Offset < shared && !j.compactable(p, want) {
			j.reportf("copy-lacks", "the copy, from %d to %d, lacks %s at %s", c.Start, c.End, want.ID, place{p, want.Offset})
		}
	}
}

// checkCopyReplicas requires the replicas to agree with what was read, on its gaps as well.
func (j *judge) checkCopyReplicas(whose string, c Replicated) {
	for _, r := range c.Replicas {
		witness := r.name() + " of " + whose
		if r.End < c.End {
			j.reportf("replica-short", "%s of %s is in sync and ends at %d, below the high watermark %d", witness, r.Partition, r.End, c.End)
		}
		j.checkCopied(witness, r.Log)
		j.compareReplica(r, &c.Log)
		for _, entry := range r.Entries {
			if _, ok := c.at(entry.Offset); !ok && entry.Offset >= c.Start && entry.Offset < c.End && !j.compactable(c.Partition, entry) {
				j.reportf("replicas-differ", "%s has %s at %s, where its leader has a gap", witness, entry.ID, place{c.Partition, entry.Offset})
			}
		}
	}
}

// checkCopiedOffsets requires that a group which moves to the copy skips no record.
func (j *judge) checkCopiedOffsets() {
	for _, o := range j.Mirror.Offsets {
		if o.Next > o.End {
			j.reportf("offset-past-copy", "group %s is at %d in the copy of %s, which ends at %d", o.Group, o.Next, o.Partition, o.End)
		}
		done := j.trimmed[o.Partition]
		for _, p := range j.Groups[o.Group].Processed {
			if p.Partition == o.Partition && p.At < o.Seen {
				done = max(done, p.Offset+1)
			}
		}
		skipped := func(e Entry) bool { return e.Offset >= done && e.Offset < o.Next && !j.compactable(o.Partition, e) }
		if final := j.final[o.Partition]; final != nil && slices.ContainsFunc(final.Entries, skipped) {
			j.reportf("offset-past-group", "group %s is at %d in the copy of %s, and had processed nothing from %d on", o.Group, o.Next, o.Partition, done)
		}
	}
}
