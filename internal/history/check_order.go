package history

// checkOrder requires a partition to hold each producer's records in the order of their sends.
func (j *judge) checkOrder() {
	type stream struct {
		producer  string
		partition Partition
	}
	places := map[string]place{}
	for at, seen := range j.committed {
		places[seen.ID] = at
	}
	last := map[stream]Entry{}
	for _, s := range j.Sends {
		at, ok := places[s.ID]
		if !ok || s.Unnumbered {
			continue
		}
		k := stream{s.Producer, at.partition}
		if before, ok := last[k]; ok && before.Offset > at.offset {
			j.reportf("producer-order", "%s (%s) is at %s, and %s (%s), which was sent before it, is at offset %d",
				s.ID, s.Outcome, at, before.ID, j.sends[before.ID].Outcome, before.Offset)
		}
		last[k] = Entry{at.offset, s.Record}
	}
}
