package log

import (
	"context"
	"errors"
	"fmt"
)

// maxReadBytes keeps the arithmetic on a caller's byte limit from overflowing.
const maxReadBytes = 1 << 30

// Read appends to dst whole, verified batches, beginning with the one that holds from or, in a gap,
// the next. It takes only batches that end at or below limit, and at most maxBytes, but always one if
// there is one. It returns [ErrOutOfRange] if from is below Start or above End. On damage it returns
// [ErrCorrupt], and the log becomes [Corrupt]. With an error, dst comes back as it was.
//
// Read uses dst's spare capacity as its buffer, so a caller that reuses the result allocates nothing.
func (l *Log) Read(dst []byte, from, limit int64, maxBytes int) ([]byte, error) {
	out := dst
	err := l.reading(func(start, end int64) (err error) {
		if from < start || from > end {
			return fmt.Errorf("%w: %d is not between %d and %d", ErrOutOfRange, from, start, end)
		}
		out, err = l.read(dst, from, min(limit, end), maxBytes)
		return err
	})
	if err != nil {
		return dst, err
	}
	return out, nil
}

// reading runs read, which holds no lock, until it has run without the log being cut under it.
func (l *Log) reading(read func(start, end int64) error) error {
	if err := l.enter(); err != nil {
		return err
	}
	defer l.calls.Done()
	for {
		l.mu.Lock()
		cuts, start, end := l.cuts, l.state.start, l.state.end()
		l.mu.Unlock()
		err := read(start, end)
		damage, damaged := errors.AsType[*damageError](err)
		switch {
		case l.cutSince(cuts):
		case errors.Is(err, ErrOutOfRange), errors.Is(err, ErrInvalidBatch), errors.Is(err, ErrBatchTooLarge):
			return fmt.Errorf("log %s: %w", l.dir.path, err)
		case damaged:
			l.saving.take()
			raced := l.cutSince(cuts)
			if !raced {
				err = l.report(l.markCorrupt(damage))
			}
			l.saving.give()
			if !raced {
				return err
			}
		default:
			return l.report(err)
		}
	}
}

func (l *Log) cutSince(cuts uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cuts != cuts
}

// read is Read without its guards. With an error it returns the good batches before that.
func (l *Log) read(dst []byte, from, limit int64, maxBytes int) ([]byte, error) {
	r := reader{out: dst, from: from, limit: limit, room: int64(min(max(maxBytes, 0), maxReadBytes))}
	for !r.done && r.from < r.limit {
		l.mu.Lock()
		r.aim(&l.state)
		l.mu.Unlock()
		if r.done {
			break
		}
		var err error
		if r.segment, err = l.withIndex(r.segment, r.from); err != nil {
			return r.out, err
		}
		if err := r.readSegment(); err != nil {
			return r.out, err
		}
	}
	return r.out, nil
}

// withIndex returns s with its index, which is loaded or rebuilt if need be. If rebuilding meets
// damage, it returns the part of s before that, provided this part reaches beyond from.
func (l *Log) withIndex(s segment, from int64) (segment, error) {
	if s.index == nil {
		s.index = s.file.cachedIndex()
	}
	if s.index != nil {
		return s, nil
	}
	stored, ok, err := load(l, fileName{s.base, kindIndex}, decodeIndex)
	if err != nil {
		return s, err
	}
	if ok && stored.sameExtent(&s) {
		s.index = stored.index
		s.file.cacheIndex(s.index)
		return s, nil
	}
	return l.rebuildIndex(s, from)
}

func (l *Log) rebuildIndex(s segment, from int64) (segment, error) {
	l.logger.Info("rebuilding an index", "segment", s.file.path())
	valid := newSegment(s.file)
	valid.generation = s.generation
	scan := scan{file: s.file, size: s.size, next: s.base, bound: s.next, accept: valid.add}
	if _, err := scan.run(context.Background()); err != nil {
		return s, err
	}
	if valid.next <= from {
		return s, &damageError{valid.next, s.base}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := l.state.find(s.base); now != nil && now.file == s.file && now.index == nil && now.sameExtent(&valid) {
		now.index, l.changed = valid.index, true
	}
	return valid, nil
}

// reader is one Read in progress. It trusts nothing that it has not verified, including the headers
// of batches that it steps over.
type reader struct {
	out         []byte
	from, limit int64 // from rises as batches are taken
	room        int64
	taken, done bool

	segment           segment
	epochs            epochTable
	fromPos, limitPos int64 // where the batches at from and limit are, or -1

	pos    int64 // the next batch to look at
	expect int64 // its base offset, unless it has an index entry
	entry  int   // the first index entry at or after pos
}

func (r *reader) aim(s *state) {
	i := s.segmentsBefore(r.from)
	if r.done = i == len(s.segments); r.done {
		return
	}
	r.segment, r.epochs, r.fromPos, r.limitPos = s.segments[i], s.epochs, -1, -1
	if i == len(s.segments)-1 {
		r.fromPos, r.limitPos = s.recent.position(r.from), s.recent.position(r.limit)
	}
}

// seek goes to a batch at or before from, and returns a position at or after the limit.
func (r *reader) seek() (stop int64) {
	s := &r.segment
	r.entry = s.entriesUpTo(r.from)
	if r.fromPos >= 0 {
		r.pos, r.expect = r.fromPos, r.from
	} else {
		r.entry = max(r.entry-1, 0)
		r.pos, r.expect = s.index[r.entry].pos, s.index[r.entry].offset
	}
	if r.limitPos >= 0 {
		return r.limitPos
	}
	if i := s.entriesUpTo(r.limit - 1); i < len(s.index) {
		return s.index[i].pos
	}
	return s.size
}

func (r *reader) readSegment() error {
	stop := r.seek()
	need, detour := int64(BatchHeaderBytes), int64(0)
	if r.fromPos < 0 && r.segment.index[r.entry].offset < r.from {
		detour = indexIntervalBytes
	}
	for !r.done && r.pos < stop {
		kept := len(r.out)
		buf, err := readMore(r.out, r.segment.file, r.pos, min(stop-r.pos, max(need, r.room+detour)))
		if err != nil {
			return err
		}
		if r.out = buf[:kept]; int64(len(buf)-kept) < need {
			return r.damage()
		}
		if need, err = r.consume(buf[kept:], stop); err != nil {
			return err
		}
	}
	r.done = r.done || stop < r.segment.size
	if !r.done && r.expect != r.segment.next {
		return r.damage()
	}
	return nil
}

// consume goes through window, which lies in the spare capacity of r.out, and returns how many bytes
// at r.pos it needs to go on.
func (r *reader) consume(window []byte, stop int64) (need int64, err error) {
	for !r.done && r.pos < stop {
		need = BatchHeaderBytes
		if len(window) >= BatchHeaderBytes {
			if need = claimedSize(window, stop-r.pos); need == 0 {
				return 0, r.damage()
			}
		}
		if r.done = r.taken && need > r.room; r.done || int64(len(window)) < need {
			break
		}
		b := Batch(window[:need])
		if !r.verify(b) {
			return 0, r.damage()
		}
		if r.done = b.NextOffset() > r.limit; r.done {
			break
		}
		window, r.pos, r.expect = window[need:], r.pos+need, b.NextOffset()
		if r.expect > r.from {
			r.out = append(r.out, b...) // It moves down over skipped batches, or is already in place.
			r.from, r.room, r.taken = r.expect, r.room-need, true
			r.done = r.from == r.limit || r.room < BatchHeaderBytes
		}
	}
	return need, nil
}

func (r *reader) verify(b Batch) bool {
	base := r.expect
	if index := r.segment.index; r.entry < len(index) && index[r.entry].pos == r.pos {
		base = index[r.entry].offset
		r.entry++
	}
	return b.BaseOffset() == base && r.epochs.agrees(base, b.LeaderEpoch()) && b.restore()
}

func (r *reader) damage() error { return &damageError{r.expect, r.segment.base} }
