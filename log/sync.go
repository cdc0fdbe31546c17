package log

import "errors"

// maxUnsavedSegments bounds the indexes and snapshots that wait in memory for a checkpoint.
const maxUnsavedSegments = 16

// Sync makes durable all that was written before the call. Concurrent calls share the work, and
// appends and reads go on meanwhile.
func (l *Log) Sync() error {
	if err := l.enter(); err != nil {
		return err
	}
	defer l.calls.Done()
	if err := l.syncTo(l.End()); err != nil {
		return err
	}
	if !l.checkpointOverdue() {
		return nil
	}
	select {
	case l.saving <- struct{}{}:
		defer l.saving.give()
		if err := l.report(l.checkpoint()); errors.Is(err, ErrStorageFailed) {
			return err
		}
	default:
	}
	return nil
}

func (l *Log) checkpointOverdue() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := len(l.state.segments) - 1 - maxUnsavedSegments
	return i >= 0 && l.state.segments[i].index != nil
}

func (l *Log) syncTo(offset int64) error {
	if l.Synced() >= offset {
		return l.failed()
	}
	l.syncing.take()
	defer l.syncing.give()
	if l.Synced() >= offset {
		return l.failed()
	}
	return l.flush()
}

// flush syncs all that has been written. It needs the syncing turn.
func (l *Log) flush() error {
	files := make([]*segmentFile, 0, 4)
	l.mu.Lock()
	for i := l.state.segmentsBefore(l.synced); i < len(l.state.segments); i++ {
		files = append(files, l.state.segments[i].file)
	}
	end, newFile, err := l.state.end(), l.newFile, l.failure
	l.newFile = false
	l.mu.Unlock()

	for _, f := range files {
		if err == nil {
			err = f.sync()
		}
	}
	if err == nil && newFile {
		err = l.dir.sync()
	}
	if err != nil {
		return l.report(storageFailure(err))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.synced = end
	return nil
}
