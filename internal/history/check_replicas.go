package history

// checkReplicas requires each in-sync replica to hold all that is below the high watermark, and
// nothing else there.
func (j *judge) checkReplicas() {
	for _, r := range j.Replicas {
		final := j.final[r.Partition]
		if final == nil {
			continue
		}
		if r.End < final.End {
			j.reportf("replica-short", "%s of %s is in sync and ends at %d, below the high watermark %d", r.name(), r.Partition, r.End, final.End)
		}
		j.compareReplica(r, final)
	}
}

func (j *judge) compareReplica(r Replica, final *Log) {
	compacted := j.Topics[r.Partition.Topic].Compacted
	for _, want := range final.Entries {
		at := place{r.Partition, want.Offset}
		switch got, ok := r.at(want.Offset); {
		case want.Offset < r.Start || want.Offset >= r.End:
		case ok && got != want:
			j.reportf("replicas-differ", "at %s, %s has %s and %s has %s", at, r.name(), got.ID, finalRead, want.ID)
		case !ok && !compacted: // checkCompaction judges the holes of the others
			j.reportf("replicas-differ", "%s lacks %s at %s", r.name(), want.ID, at)
		}
	}
}
