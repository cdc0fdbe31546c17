package history

// checkOrigins requires every record that was seen to be one that was sent, unchanged, and not refused.
func (j *judge) checkOrigins() {
	for _, seen := range j.sightings {
		switch s := j.sends[seen.ID]; {
		case j.Topics[seen.partition.Topic].Internal:
		case s == nil || s.Record != seen.Record || s.Topic != seen.partition.Topic:
			j.reportf("never-sent", "%s has %+v at %s, which nobody sent there", seen.witness, seen.Record, seen.place)
		case s.Outcome == Refused:
			j.reportf("refused-present", "%s has %s at %s, though its send failed with: %s", seen.witness, seen.ID, seen.place, s.Err)
		}
	}
}
