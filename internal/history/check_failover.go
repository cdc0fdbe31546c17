package history

import "slices"

// checkFailover requires a promotion to tell the truth, and a failback to lose nothing.
func (j *judge) checkFailover(name string, f *Failover) {
	for _, final := range j.Final {
		if final.Partition.Topic == name {
			j.checkPromotion(f, final)
		}
	}
	for _, former := range f.Former {
		j.checkCopied("the former primary", former.Log)
		j.checkCopyReplicas("the former primary", former)
		j.checkAside(f, former.Partition)
		j.checkPlace(f, former.Partition)
		for _, c := range j.Mirror.Copies {
			if c.Partition == former.Partition {
				j.checkOwnSends(f, c.Log)
				j.checkFailedBack(f, c.Log, former.Log)
			}
		}
	}
}

// writtenToCopy reports whether a record can have been written to the promoted copy in that place.
func (e *evidence) writtenToCopy(p Partition, entry Entry) bool {
	return slices.ContainsFunc(e.Mirror.Failovers[p.Topic].Sends, func(s Send) bool {
		return s.Record == entry.Record && e.mayBeAt(&s, place{p, entry.Offset})
	})
}

func (j *judge) checkPromotion(f *Failover, original Log) {
	p, end := original.Partition, f.end(original.Partition)
	if end > original.End {
		j.reportf("promotion-untrue", "the copy of %s was promoted at %d, and its source ends at %d", p, end, original.End)
	}
	if f.Planned && end < original.End {
		j.reportf("switch-lost", "the copy of %s was switched to at %d, and its source ends at %d", p, end, original.End)
	}
	for _, r := range f.Missing {
		if r.Partition == p.Index && (r.From != end || r.To <= r.From || r.To > original.End) {
			j.reportf("promotion-untrue", "%d to %d of %s are said to be missing: the copy ended at %d, and its source at %d", r.From, r.To, p, end, original.End)
		}
	}
}

// checkOwnSends holds a promoted copy to its acknowledgements. No two of its own records share a key.
func (j *judge) checkOwnSends(f *Failover, primary Log) {
	p := primary.Partition
	for _, s := range f.Sends {
		if s.Outcome != Written || s.Partition != p.Index || s.Offset < primary.Start && j.Topics[p.Topic].expires() {
			continue
		}
		if found, _ := primary.at(s.Offset); found.ID != s.ID {
			j.reportf("acknowledged-missing", "%s was acknowledged at %s of the promoted copy, which holds %q", s.ID, place{p, s.Offset}, found.ID)
		}
	}
}

// checkAside requires all that the former primary alone had to be set aside, but for what it was
// to delete: a deletion that failed may take effect with a later leader.
func (j *judge) checkAside(f *Failover, p Partition) {
	var aside Log
	if i := slices.IndexFunc(f.Aside, func(l Log) bool { return l.Partition == p }); i >= 0 {
		aside = f.Aside[i]
	}
	for _, entry := range aside.Entries {
		j.checkOriginal("the topic of what was set aside", place{p, entry.Offset}, entry)
	}
	original := j.final[p]
	if original == nil {
		return
	}
	from := max(f.end(p), j.deletable(p, j.lastTick()))
	for _, want := range original.Entries {
		if _, ok := aside.at(want.Offset); !ok && want.Offset >= from && !j.compactable(p, want) {
			j.reportf("not-set-aside", "%s at %s was cut off at %d, and is not set aside", want.ID, place{p, want.Offset}, f.end(p))
		}
	}
}

// checkPlace requires a group that was past the cut to resume there. A compacted log may be cut further.
func (j *judge) checkPlace(f *Failover, p Partition) {
	if next, kept := f.Places[p.Index]; !kept || next > f.end(p) || next < f.end(p) && !j.Topics[p.Topic].Compacted {
		j.reportf("place-lost", "%s was cut at %d, and a group that had read it all is left with the offsets %v", p, f.end(p), f.Places)
	}
}

// checkFailedBack requires the former primary to have the new one's records, but for those that it
// had deleted for a reason which still holds.
func (j *judge) checkFailedBack(f *Failover, primary, former Log) {
	p, shared := primary.Partition, f.end(primary.Partition)
	from := min(j.trimmed[p], shared)
	if j.Topics[p.Topic].expires() {
		from = max(from, former.Start)
	}
	for _, want := range primary.Entries {
		if _, ok := former.at(want.Offset); !ok && want.Offset >= from && !j.supersededBelow(shared, p, want) {
			j.reportf("failback-lacks", "the former primary, from %d to %d and cut at %d, lacks %s at %s",
				former.Start, former.End, shared, want.ID, place{p, want.Offset})
		}
	}
}

// supersededBelow is compactable for a log that was cut at an offset.
func (e *evidence) supersededBelow(cut int64, p Partition, entry Entry) bool {
	later := func(s Send) bool {
		at, placed := e.places[s.ID]
		return s.Topic == p.Topic && s.Key == entry.Key && s.ID != entry.ID && s.mayBeIn(p) &&
			(!placed || at.partition == p && at.offset > entry.Offset && at.offset < cut)
	}
	return e.Topics[p.Topic].Compacted && entry.Offset < cut && (entry.Tombstone || slices.ContainsFunc(e.Sends, later))
}
