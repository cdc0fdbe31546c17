package log

import (
	"slices"
	"sort"
	"strings"

	"github.com/replog/replog/internal/fsio"
)

// state is all that is known of a log's contents. It does no I/O. Appending, replicating, recovering
// and truncating all build it through add, so they cannot disagree.
type state struct {
	start     int64
	segments  []segment // all end after start; the last is active and the others are sealed
	epochs    epochTable
	producers producerTable
	recent    recentBatches
	compacted compacted
}

// active returns the last segment, or nil.
func (s *state) active() *segment {
	if len(s.segments) == 0 {
		return nil
	}
	return &s.segments[len(s.segments)-1]
}

func (s *state) end() int64 {
	if active := s.active(); active != nil {
		return active.next
	}
	return s.start
}

// segmentsBefore counts the segments that lie wholly below offset.
func (s *state) segmentsBefore(offset int64) int {
	return sort.Search(len(s.segments), func(i int) bool { return s.segments[i].next > offset })
}

// find returns the segment with the given base, or nil.
func (s *state) find(base int64) *segment {
	if i := s.segmentsBefore(base); i < len(s.segments) && s.segments[i].base == base {
		return &s.segments[i]
	}
	return nil
}

// add records a batch written at the end of f, which is the active segment's file or a new one.
func (s *state) add(f *segmentFile, b batchInfo, nowMilli int64) {
	active := s.active()
	if active == nil || active.file != f {
		s.segments, s.recent = append(s.segments, newSegment(f)), recentBatches{}
		active = s.active()
		active.firstMilli = nowMilli
		if f.base > 0 {
			active.producers = encodeProducers(s.producers)
		}
	}
	s.recent.add(b.base, active.size)
	active.add(b)
	active.appendedMilli = nowMilli
	if b.epoch > s.epochs.last() {
		s.epochs = append(s.epochs, epochStart{b.epoch, b.base})
	}
	s.producers.add(b, nowMilli)
}

// startAt moves the start and returns the segments that this leaves behind.
func (s *state) startAt(offset int64) []segment {
	n := s.segmentsBefore(offset)
	dropped := s.segments[:n]
	if n > 0 {
		s.segments = slices.Clone(s.segments[n:])
	}
	s.start, s.epochs = offset, s.epochs.since(offset)
	return dropped
}

// settle makes a state that was built by replay start at offset. If it ends before that, batches
// are missing in between, and what it knows of epochs and producers is stale.
func (s *state) settle(offset int64) {
	if s.end() < offset {
		*s = state{}
	}
	s.startAt(offset)
}

// owns reports whether a file may stay beside this state.
func (s *state) owns(n fileName) bool {
	switch n.kind {
	case kindSegment, kindProducers:
		return s.find(n.offset) != nil
	case kindIndex:
		return s.find(n.offset) != nil && n.offset != s.active().base
	case markStart:
		return n.offset >= s.start
	default:
		return !strings.HasSuffix(string(n.kind), fsio.TempSuffix)
	}
}

// recentBatches holds the positions of the active segment's latest batches, so that a read at the
// tail fetches no byte it does not return.
type recentBatches struct {
	added   int
	batches [16]struct{ base, pos int64 }
}

func (r *recentBatches) add(base, pos int64) {
	b := &r.batches[r.added%len(r.batches)]
	b.base, b.pos = base, pos
	r.added++
}

// position returns where the batch with the given base offset is, or -1.
func (r *recentBatches) position(base int64) int64 {
	for _, b := range r.batches[:min(r.added, len(r.batches))] {
		if b.base == base {
			return b.pos
		}
	}
	return -1
}
