package log

import (
	"context"
	"errors"
	"math"
)

// rewriteSyncBytes bounds the sync that Close, or another log's append, may have to wait behind.
const rewriteSyncBytes = 16 << 20

// survey is a segment with what a pass would make of it. Looking first spares the writing of
// segments that stay as they are, and tells which will be small enough to merge.
type survey struct {
	segment
	shrinks        bool
	bytes          int64
	gaps           int // each takes an index entry
	firstTombstone int64
}

func (p *compactor) survey(ctx context.Context, s segment) (survey, error) {
	found, end := survey{segment: s, firstTombstone: math.MaxInt64}, s.base
	err := p.each(ctx, s.base, s.next, func(b Batch) error {
		left, err := p.sieve.sift(b)
		stays := left.count > 0 || b.NextOffset() == s.next || p.sieve.needsHeader(b)
		found.shrinks = found.shrinks || !stays || left.count < b.Count()
		found.firstTombstone = min(found.firstTombstone, left.firstTombstone)
		if stays {
			if b.BaseOffset() != end {
				found.gaps++
			}
			found.bytes, end = found.bytes+left.bytes, b.NextOffset()
		}
		return err
	})
	return found, err
}

func (p *compactor) rewriteAll(ctx context.Context, surveys []survey) error {
	for len(surveys) > 0 {
		if surveys[0].next <= p.log.Start() {
			surveys = surveys[1:]
			continue
		}
		n, entries := p.mergeable(surveys)
		if n > 1 || surveys[0].shrinks {
			err := p.rewrite(ctx, surveys[:n], entries)
			if errors.Is(err, errOvertaken) && surveys[0].next <= p.log.Start() {
				continue // A deletion took the first of them, and leaves the key map true.
			} else if err != nil {
				return err
			}
		}
		surveys = surveys[n:]
	}
	return nil
}

// mergeable returns how many of the first segments fit in one, and about how long its index will be.
func (p *compactor) mergeable(surveys []survey) (n, entries int) {
	l := p.log
	l.mu.Lock()
	defer l.mu.Unlock()
	var bytes int64
	for _, s := range surveys {
		more := s.gaps + int(s.bytes/indexIntervalBytes) + 1
		fits := bytes+s.bytes <= l.segmentBytes && entries+more <= maxIndexEntries
		if n > 0 && (!fits || l.spansTooLong(surveys[0].firstMilli, s.appendedMilli)) {
			break
		}
		n, bytes, entries = n+1, bytes+s.bytes, entries+more
	}
	return n, entries
}

// rewrite replaces neighbouring segments by one.
func (p *compactor) rewrite(ctx context.Context, group []survey, entries int) error {
	dir, first := &p.log.dir, &group[0]
	out := segmentWriter{segment: newSegment(dir.segmentFile(first.base))}
	out.index = make([]indexEntry, 0, entries)
	out.firstMilli, out.generation = first.firstMilli, first.generation+1
	for i := range group {
		out.appendedMilli = max(out.appendedMilli, group[i].appendedMilli)
	}
	draft, next := fileName{first.base, kindDraft}, group[len(group)-1].next
	var err error
	if out.to, err = dir.storage.Create(dir.pathOf(draft)); err != nil {
		return err
	}
	out.buf = p.out[:0]
	if err = p.each(ctx, first.base, next, func(b Batch) error { return p.copy(&out, b, next) }); err == nil {
		err = out.flush(true)
	}
	p.out = out.buf
	if err = errors.Join(err, out.to.Close()); err == nil {
		err = p.swap(group, out.segment)
	}
	if err != nil {
		_ = dir.remove(draft) // Only to free space: nothing reads a draft.
	}
	return err
}

// copy writes what stays of b to a segment that is to end at next.
func (p *compactor) copy(out *segmentWriter, b Batch, next int64) error {
	left, err := p.sieve.sift(b)
	if err != nil || left.count == 0 && b.NextOffset() != next && !p.sieve.needsHeader(b) {
		return err
	}
	if left.count < b.Count() {
		if b, err = p.sieve.rebuild(left); err != nil {
			return err
		}
	}
	out.add(infoOf(b))
	if out.buf = appendStored(out.buf, b); len(out.buf) < scanChunkBytes {
		return nil
	}
	return out.flush(out.size-out.synced >= rewriteSyncBytes)
}

// segmentWriter fills a draft.
type segmentWriter struct {
	segment
	to     File
	buf    []byte // the end of the segment, yet to be written
	synced int64
}

func (w *segmentWriter) flush(sync bool) error {
	_, err := w.to.WriteAt(w.buf, w.size-int64(len(w.buf)))
	if w.buf = w.buf[:0]; err != nil || !sync {
		return err
	}
	w.synced = w.size
	return w.to.Sync()
}
