package history

// checkDuplicates requires each send to have been written at most once.
func (j *judge) checkDuplicates() {
	first := map[string]place{}
	for at, seen := range j.committed {
		if j.Topics[at.partition.Topic].Internal {
			continue
		}
		if other, ok := first[seen.ID]; ok {
			j.reportf("duplicate", "%s is at %s and at %s", seen.ID, other, at)
		}
		first[seen.ID] = at
	}
}
