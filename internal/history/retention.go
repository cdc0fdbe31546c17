package history

import (
	"cmp"
	"math"
	"slices"
)

// unplaced is the offset of a send that may be anywhere in its topic.
const unplaced = math.MaxInt64

// placement is where a send is known to have been committed.
type placement struct {
	*Send
	index  int32
	offset int64
}

// gatherExpiring lists each topic's sends from the highest offset down, and so the unplaced first.
func (e *evidence) gatherExpiring() {
	seenAt := map[string]place{}
	for at, seen := range e.committed {
		if e.Topics[at.partition.Topic].expires() {
			seenAt[seen.ID] = at
		}
	}
	e.expiring = map[string][]placement{}
	for i := range e.Sends {
		s := &e.Sends[i]
		if !e.Topics[s.Topic].expires() || s.Outcome == Refused {
			continue
		}
		p := placement{Send: s, offset: unplaced}
		if at, seen := seenAt[s.ID]; seen {
			p.index, p.offset = at.partition.Index, at.offset
		} else if e.firm(s) {
			p.index, p.offset = s.Partition, s.Offset
		}
		e.expiring[s.Topic] = append(e.expiring[s.Topic], p)
	}
	for _, sends := range e.expiring {
		slices.SortFunc(sends, func(a, b placement) int { return cmp.Compare(b.offset, a.offset) })
	}
}

func (t Topic) expires() bool { return t.Retention > 0 || t.RetentionBytes > 0 }

// expirable returns the highest start that retention can have given a partition by a tick.
func (e *evidence) expirable(p Partition, by Tick) int64 {
	return max(e.oldBefore(p, by), e.surplusBefore(p, by, 0))
}

// oldBefore returns the offset of the first record that was sent less than the retention time ago.
func (e *evidence) oldBefore(p Partition, by Tick) int64 {
	retention, first := e.Topics[p.Topic].Retention, int64(unplaced)
	if retention <= 0 {
		return 0
	}
	for _, s := range e.expiring[p.Topic] {
		if s.index == p.Index && e.Times[by-1].Sub(e.Times[s.Began-1]) < retention {
			first = s.offset
		}
	}
	return first
}

// surplusBefore returns the highest offset from which on the log can have held the size limit,
// if it ends in so many bytes that are not among the sends.
func (e *evidence) surplusBefore(p Partition, by Tick, tail int64) int64 {
	missing := e.Topics[p.Topic].RetentionBytes
	if missing <= 0 {
		return 0
	}
	if missing -= tail; missing <= 0 {
		return unplaced
	}
	for _, s := range e.expiring[p.Topic] {
		if s.Began <= by && (s.index == p.Index || s.offset == unplaced) {
			if missing -= s.Bytes; missing <= 0 {
				return s.offset
			}
		}
	}
	return 0
}

func (h *History) lastTick() Tick { return Tick(len(h.Times)) }
