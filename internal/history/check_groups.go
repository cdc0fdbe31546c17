package history

// checkGroupProgress requires a group to skip nothing: whenever it processes a record or is found to
// have committed an offset, it has processed all that comes before.
func (j *judge) checkGroupProgress() {
	for _, name := range sortedKeys(j.Groups) {
		g := j.Groups[name]
		f := frontier{evidence: j.evidence, next: map[Partition]int64{}}
		processed := g.Processed
		replayUntil := func(tick Tick) {
			for ; len(processed) > 0 && processed[0].At <= tick; processed = processed[1:] {
				p := processed[0]
				if skipped, ok := f.skippedBefore(p.Partition, p.Offset, p.At); ok {
					j.reportf("group-skipped", "%s processed offset %d, and nobody had processed %s", p.Member, p.Offset, skipped)
				}
				f.next[p.Partition] = max(f.next[p.Partition], p.Offset+1)
			}
		}
		for _, audit := range g.Audits {
			replayUntil(audit.Ended)
			for p, next := range audit.Next {
				if skipped, ok := f.skippedBefore(p, next, audit.Ended); ok {
					j.reportf("committed-unprocessed", "group %s committed %d, and nobody had processed %s", name, next, skipped)
				}
			}
		}
		if len(processed) > 0 {
			replayUntil(processed[len(processed)-1].At)
		}
	}
}

// frontier holds the offset after the last that a group has processed in each partition.
type frontier struct {
	*evidence
	next map[Partition]int64
}

func (f frontier) skippedBefore(p Partition, offset int64, by Tick) (place, bool) {
	if offset <= f.next[p] {
		return place{}, false
	}
	for at := (place{p, max(f.next[p], f.deletable(p, by))}); at.offset < offset; at.offset++ {
		if !f.passable(at) {
			return at, true
		}
	}
	return place{}, false
}
