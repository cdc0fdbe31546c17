package history

import (
	"slices"

	"github.com/replog/replog/replica"
)

// checkReaders requires a reader to be given each record once and in order, to be told whenever
// that cannot be, and to be told so only where the topic allows it.
func (j *judge) checkReaders() {
	for _, name := range sortedKeys(j.Readers) {
		cursors := map[Partition]*cursor{}
		for _, r := range j.Readers[name] {
			k := Partition{Topic: r.Partition.Topic, Index: r.Partition.Index}
			if cursors[k] == nil {
				cursors[k] = &cursor{reader: name, partition: k}
			}
			if r.Kind == Delivered {
				j.deliver(cursors[k], r)
			} else {
				j.jump(cursors[k], r)
			}
		}
		for _, c := range cursors {
			j.checkBelief(c)
		}
	}
	for _, s := range j.Surprises {
		j.reportf("unexpected-error", "%s: %s", s.Actor, s.Err)
	}
}

// cursor follows one reader through one partition.
type cursor struct {
	reader    string
	partition Partition // has no TopicID until a record of the topic has come
	next      int64
	believed  []Entry // what it has read, and not been told is lost
}

func (j *judge) deliver(c *cursor, r Read) {
	switch c.partition.TopicID {
	case r.Partition.TopicID:
	case replica.TopicID{}:
		// Earliest is wherever the partition starts by then.
		c.next = max(c.next, min(r.Offset, j.deletable(r.Partition, r.At)))
	default:
		j.reportf("reader-not-told", "%s went from %s to %s without being told", c.reader, c.partition, r.Partition)
		c.next, c.believed = 0, nil
	}
	c.partition = r.Partition
	if r.Offset < c.next {
		j.reportf("reader-repeated", "%s was given %s when it had reached %d", c.reader, place{r.Partition, r.Offset}, c.next)
	}
	for at := (place{r.Partition, c.next}); at.offset < r.Offset; at.offset++ {
		if !j.passable(at) {
			j.reportf("reader-skipped", "%s went past %s to %d", c.reader, at, r.Offset)
			break
		}
	}
	c.next, c.believed = r.Offset+1, append(c.believed, r.Entry)
}

func (j *judge) jump(c *cursor, r Read) {
	topic := j.Topics[c.partition.Topic]
	switch {
	case r.Kind == Fork && !topic.MayFork:
		j.reportf("fork", "%s was told that %s forked at %d, having reached %d", c.reader, c.partition, r.Offset, c.next)
	case r.Kind == Gap && !j.mayStartAt(r.Partition, r.Offset, r.At):
		j.reportf("deleted-unasked", "%s was told that %s starts at %d", c.reader, c.partition, r.Offset)
	case r.Kind == Recreated && !topic.Recreated:
		j.reportf("deleted-unasked", "%s was told that the topic of %s was recreated", c.reader, c.partition)
	}
	if r.Kind == Recreated {
		c.partition = r.Partition
	}
	c.next = r.Offset
	c.believed = slices.DeleteFunc(c.believed, func(e Entry) bool { return e.Offset >= r.Offset })
}

// mayStartAt goes by the partition's name alone.
func (e *evidence) mayStartAt(p Partition, start int64, by Tick) bool {
	return start <= e.expirable(p, by) || slices.ContainsFunc(e.Trims, func(t Trim) bool {
		return t.Partition.Topic == p.Topic && t.Partition.Index == p.Index && t.Before >= start
	})
}

// checkBelief is for topics that may fork. A reader that has caught up must have been told of
// every record of its that was lost.
func (j *judge) checkBelief(c *cursor) {
	final := j.final[c.partition]
	if final == nil || j.Unsettled != "" || !j.Topics[c.partition.Topic].MayFork {
		return
	}
	for _, entry := range c.believed {
		if found, _ := final.at(entry.Offset); found != entry && entry.Offset >= final.Start {
			j.reportf("reader-not-told", "%s read %s at %s, and was not told that it was lost", c.reader, entry.ID, place{c.partition, entry.Offset})
			return
		}
	}
}
