package history

// checkOffsets requires an offset to hold one record for ever: all who saw it saw the same, and it is
// still there at the end. A reader who was shown an uncommitted record that was then cut fails this.
func (j *judge) checkOffsets() {
	for _, seen := range j.sightings {
		if j.Topics[seen.partition.Topic].MayFork {
			continue
		}
		if first := j.committed[seen.place]; first.Record != seen.Record {
			j.reportf("offset-reused", "at %s, %s has %s and %s has %s", seen.place, first.witness, first.ID, seen.witness, seen.ID)
		}
		final := j.final[seen.partition]
		if final == nil || seen.offset < final.Start {
			continue
		}
		if _, ok := final.at(seen.offset); !ok && (seen.offset >= final.End || !j.compactable(seen.partition, Entry{seen.offset, seen.Record})) {
			j.reportf("read-retracted", "%s has %s at %s, which is not in the log; that ends at %d", seen.witness, seen.ID, seen.place, final.End)
		}
	}
	for _, final := range j.Final {
		if n := int64(len(final.Entries)); !j.Topics[final.Partition.Topic].Compacted && n != final.End-final.Start {
			j.reportf("log-hole", "%s has %d records from offset %d up to %d", final.Partition, n, final.Start, final.End)
		}
	}
}
