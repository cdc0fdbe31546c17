package log

import (
	"context"
	"errors"
	"fmt"
)

// exclusively runs cut with all three turns, on a log that is synced.
func (l *Log) exclusively(cut func() error) error {
	if err := l.enter(); err != nil {
		return err
	}
	defer l.calls.Done()
	for _, t := range []turn{l.saving, l.syncing, l.writing} {
		t.take()
		defer t.give()
	}
	if err := l.flush(); err != nil {
		return err
	}
	return cut()
}

func (l *Log) checkWritable(offset int64) error {
	if offset < 0 {
		return fmt.Errorf("log %s: %w: %d is negative", l.dir.path, ErrOutOfRange, offset)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writable()
}

// Truncate durably drops every batch that is not wholly below offset, and returns the producer state
// to what it was before them. Below Start it is Reset. A crash during the call may leave some of the
// batches, but never a later one without the earlier.
func (l *Log) Truncate(offset int64) error {
	return l.exclusively(func() error {
		if err := l.checkWritable(offset); err != nil || offset >= l.End() {
			return err
		}
		if offset < l.Start() {
			return l.report(l.reset(offset))
		}
		s, err := l.rewind(context.Background(), offset)
		if damage, ok := errors.AsType[*damageError](err); ok {
			err = l.markCorrupt(damage)
		}
		if err == nil {
			err = l.cutTo(s, nil)
		}
		return l.report(err)
	})
}

// cutTo makes s, an earlier state, the log's. It calls rescue, if not nil, before any batch is lost.
func (l *Log) cutTo(s *state, rescue func() error) error {
	p := prepareCheckpoint(s)
	if err := l.save(p); err != nil {
		return err
	}
	l.install(s)
	if rescue != nil {
		if err := rescue(); err != nil {
			return storageFailure(err)
		}
	}
	if err := l.trimFiles(s); err != nil {
		return storageFailure(err)
	}
	return l.saved(p)
}

// Reset drops everything, epochs and producers included, and makes offset both Start and End. It is
// atomic and durable, and works on a full disk.
func (l *Log) Reset(offset int64) error {
	return l.exclusively(func() error {
		if err := l.checkWritable(offset); err != nil {
			return err
		}
		return l.report(l.reset(offset))
	})
}

func (l *Log) reset(offset int64) error {
	if offset == 0 && !l.dir.exists.Load() {
		return nil
	}
	if err := l.dir.mark(markReset, offset); err != nil {
		return err
	}
	l.install(&state{start: offset})
	l.mu.Lock()
	l.changed, l.checkpointed, l.young = true, false, false
	l.mu.Unlock()
	return storageFailure(l.dir.finishReset(offset))
}

// DeleteBefore durably raises Start to offset, or to End if that is lower, and removes the segments
// wholly below it. Producer state and End are kept even if no record is. It works on a full disk.
func (l *Log) DeleteBefore(offset int64) error {
	if err := l.enter(); err != nil {
		return err
	}
	defer l.calls.Done()
	l.saving.take()
	defer l.saving.give()
	offset = min(offset, l.End())
	if err := l.checkWritable(max(offset, 0)); err != nil || offset <= l.Start() {
		return err
	}
	// Recovery will not be able to learn epochs and producers from the deleted batches.
	err := l.checkpoint()
	if err == nil || errors.Is(err, ErrStorageFull) {
		err = l.dir.mark(markStart, offset)
	}
	if err == nil {
		err = storageFailure(l.dropSegments(offset))
	}
	return l.report(err)
}

func (l *Log) dropSegments(start int64) error {
	l.syncing.take()
	l.writing.take()
	l.mu.Lock()
	dropped := l.state.startAt(start)
	l.cuts++
	l.changed = true
	emptied := l.state.active() == nil
	l.mu.Unlock()
	keepFrom := l.firstBase()
	l.syncing.give()
	if emptied {
		defer l.writing.give() // The next segment's name is not settled, and might be a dropped one's.
	} else {
		l.writing.give()
	}
	retire(dropped)
	return l.dir.removeWhere(func(n fileName) bool {
		return n.ofSegment() && n.offset < keepFrom || n.kind == markStart && n.offset < start
	})
}
