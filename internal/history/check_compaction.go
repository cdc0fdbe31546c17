package history

// checkCompaction requires every copy of a compacted partition to give each key its last value, and
// a deleted key none.
func (j *judge) checkCompaction() {
	for _, final := range j.Final {
		j.checkTable(finalRead, final)
	}
	for _, r := range j.Replicas {
		j.checkTable(r.name(), r.Log)
	}
}

func (j *judge) checkTable(witness string, l Log) {
	table := map[string]Entry{}
	for _, entry := range l.Entries {
		table[entry.Key] = entry
	}
	for k, want := range j.latest {
		if k.partition != l.Partition || want.Offset < l.Start {
			continue
		}
		switch got, ok := table[k.key]; {
		case ok && got.Offset >= want.Offset:
		case want.Tombstone && ok && !got.Tombstone:
			j.reportf("deleted-key-returned", "%s of %s gives key %q the value at offset %d, which the tombstone at %d deleted",
				witness, l.Partition, k.key, got.Offset, want.Offset)
		case !want.Tombstone && (ok || !j.deletedUnseen(l.Partition, want)):
			j.reportf("last-value-missing", "%s of %s lacks the last value of key %q, which is %s at offset %d",
				witness, l.Partition, k.key, want.ID, want.Offset)
		}
	}
}
