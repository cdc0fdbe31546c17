package history

// checkRecreation requires a topic to hold nothing that was written to an earlier one of its name.
func (j *judge) checkRecreation() {
	for at, seen := range j.committed {
		if s := j.sends[seen.ID]; s != nil && s.Outcome == Written && s.Ended < j.Successors[at.partition.TopicID] {
			j.reportf("old-data", "%s has %s at %s, though it was written before the topic was deleted", seen.witness, seen.ID, at)
		}
	}
}
