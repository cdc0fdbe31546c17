package log

import (
	"context"
	"errors"
	"slices"
)

// rewind returns the state that the log had with only the batches wholly below offset. Producer
// state cannot be undone, so it replays from the latest snapshot before that. If it meets damage, it
// returns the state just before, together with a *damageError. It needs all turns.
func (l *Log) rewind(ctx context.Context, offset int64) (*state, error) {
	l.mu.Lock()
	old := state{start: l.state.start, segments: slices.Clone(l.state.segments), epochs: l.state.epochs}
	l.mu.Unlock()
	if old.active() == nil {
		return &state{start: old.start}, nil
	}
	s, err := l.snapshotBefore(&old, offset)
	if err != nil {
		return nil, err
	}
	err = l.walk(ctx, s.end(), offset, func(b Batch) {
		from := &old.segments[old.segmentsBefore(b.BaseOffset())]
		s.add(from.file, infoOf(b), from.appendedMilli)
	})
	if err != nil && !errors.Is(err, ErrCorrupt) {
		return nil, err
	}
	s.epochs = old.epochs.before(s.end())
	s.settle(old.start)
	return s, err
}

// snapshotBefore returns an earlier state to replay from. Unless it is the checkpoint's, the replay
// covers all that remains of the last segment, and so builds its index.
func (l *Log) snapshotBefore(old *state, offset int64) (*state, error) {
	last := min(old.segmentsBefore(offset-1), len(old.segments)-1)
	if last > 0 {
		// If none of that segment's batches stays, the one before it becomes active.
		if first, err := l.read(nil, old.segments[last].base, offset, 0); err != nil || len(first) == 0 {
			last--
		}
	}
	s, ok, err := load(l, checkpointName, decodeCheckpoint)
	if err != nil {
		return nil, err
	}
	if ok && s.active() != nil && s.active().base == old.segments[last].base && s.end() <= offset {
		active := *s.active()
		active.file = old.segments[last].file
		s.segments = append(slices.Clone(old.segments[:last]), active)
		return s, nil
	}
	for i := last; ; i-- {
		producers, ok, err := l.producersAt(&old.segments[i])
		if err != nil {
			return nil, err
		}
		if ok || i == 0 {
			return &state{start: old.segments[i].base, segments: slices.Clone(old.segments[:i]), producers: producers}, nil
		}
	}
}

func (l *Log) producersAt(s *segment) (producerTable, bool, error) {
	if s.producers != nil {
		t, err := decodeProducers(s.producers)
		return t, true, err
	}
	return load(l, fileName{s.base, kindProducers}, decodeProducers)
}

// walk visits the batches between two offsets, up to the first damage.
func (l *Log) walk(ctx context.Context, from, limit int64, visit func(Batch)) error {
	var buf []byte
	for ctx.Err() == nil {
		var err error
		buf, err = l.read(buf[:0], from, limit, scanChunkBytes)
		for rest := buf; len(rest) > 0; {
			var b Batch
			b, rest, _ = NextBatch(rest)
			visit(b)
			from = b.NextOffset()
		}
		if err != nil || len(buf) == 0 {
			return err
		}
	}
	return ctx.Err()
}

// install replaces the log's state with a synced one, and closes the files that it no longer has.
func (l *Log) install(s *state) {
	l.mu.Lock()
	old := l.state.segments
	l.state, l.synced = *s, s.end()
	l.cuts++
	old = slices.DeleteFunc(slices.Clone(old), func(o segment) bool { return s.find(o.base) != nil })
	l.mu.Unlock()
	retire(old)
}

// trimFiles durably removes from the directory whatever the installed state s does not hold.
func (l *Log) trimFiles(s *state) error {
	if err := l.dir.removeWhere(func(n fileName) bool { return !s.owns(n) }); err != nil {
		return err
	}
	if active := s.active(); active != nil {
		return active.file.cutAndSync(active.size)
	}
	return nil
}
