package history

// checkStarts requires a log to start no later than was asked for or retention allows, and no earlier than was confirmed.
func (j *judge) checkStarts() {
	for _, final := range j.Final {
		j.checkStart(finalRead, final)
	}
	for _, r := range j.Replicas {
		j.checkStart(r.name(), r.Log)
	}
}

func (j *judge) checkStart(witness string, l Log) {
	if limit := j.deletable(l.Partition, j.lastTick()); l.Start > limit {
		j.reportf("deleted-unasked", "%s of %s starts at %d, and nothing from %d on was to be deleted", witness, l.Partition, l.Start, limit)
	}
	for _, t := range j.Trims {
		if t.Confirmed && t.Partition == l.Partition && l.Start < t.Before && !j.Topics[l.Partition.Topic].MayFork {
			j.reportf("deletion-undone", "%s of %s starts at %d, after the records before %d were deleted", witness, l.Partition, l.Start, t.Before)
		}
	}
}
