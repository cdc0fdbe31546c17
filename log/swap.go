package log

import (
	"errors"
	"fmt"
	"slices"
)

// A swap puts a rewritten segment in the place of one or more others:
//
//  1. The synced draft is renamed to BASE.swap-NEXT-GENERATION.
//  2. A checkpoint that lists the new segment is written. This decides it.
//  3. The other old segments are removed, and then the file is renamed to BASE.log.
//
// Recovery repeats step 3 if the checkpoint lists the new segment, and otherwise removes the file.
// If the checkpoint is lost, step 3 may have begun, so it is repeated then too.
type swap struct{ base, next, generation int64 }

const swapKindFormat = "swap-%d-%d"

func swapOf(s *segment) swap { return swap{s.base, s.next, s.generation} }

func (w swap) name() fileName {
	return fileName{w.base, fileKind(fmt.Sprintf(swapKindFormat, w.next, w.generation))}
}

func (ls listing) swap() (swap, bool) {
	for _, n := range ls {
		if n.ofSegment() {
			continue
		}
		w := swap{base: n.offset}
		if _, err := fmt.Sscanf(string(n.kind), swapKindFormat, &w.next, &w.generation); err == nil && w.name() == n {
			return w, true
		}
	}
	return swap{}, false
}

// swap makes merged, whose draft is synced, take the place of group.
func (p *compactor) swap(group []survey, merged segment) error {
	l := p.log
	l.saving.take()
	defer l.saving.give()
	l.mu.Lock()
	next, err := l.state, p.check()
	if first := next.find(merged.base); err == nil && first == nil {
		err = errOvertaken
	} else if err == nil {
		merged.producers = first.producers
		next.segments = next.replaced(len(group), merged)
	}
	pending, end := prepareCheckpoint(&next), next.end()
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if err = l.syncTo(end); err == nil {
		err = l.decideSwap(swapOf(&merged), pending)
	}
	if err == nil {
		err = l.completeSwap(len(group), merged)
	}
	if err == nil {
		err = l.saved(pending)
	}
	return l.report(err)
}

// replaced returns the segments with merged in the place of the n that begin at its base.
func (s *state) replaced(n int, merged segment) []segment {
	i := s.segmentsBefore(merged.base)
	return slices.Concat(s.segments[:i], []segment{merged}, s.segments[i+n:])
}

func (l *Log) decideSwap(w swap, pending pendingCheckpoint) error {
	err := l.dir.rename(fileName{w.base, kindDraft}, w.name())
	if err == nil {
		err = l.save(pending)
	}
	if err != nil && harmless(err) {
		err = errors.Join(err, storageFailure(l.dir.abandonSwap(w)))
	}
	return err
}

// completeSwap has readers of the new segment wait until its file has its name.
func (l *Log) completeSwap(n int, merged segment) error {
	merged.file.changing = true
	l.mu.Lock()
	s := &l.state
	i := s.segmentsBefore(merged.base)
	old := s.segments[i : i+n]
	if s.segments = s.replaced(n, merged); i == len(s.segments)-1 {
		s.recent = recentBatches{}
	}
	l.cuts++
	l.mu.Unlock()
	retire(old)
	err := storageFailure(l.dir.finishSwap(swapOf(&merged)))

	c := l.dir.files
	c.mu.Lock()
	defer c.mu.Unlock()
	merged.file.changing, merged.file.err = false, err
	c.settled.Broadcast()
	return err
}

func (d *directory) finishSwap(w swap) error {
	if err := d.removeWhere(func(n fileName) bool { return n.ofSegment() && w.base < n.offset && n.offset < w.next }); err != nil {
		return err
	}
	return d.rename(w.name(), fileName{w.base, kindSegment})
}

func (d *directory) abandonSwap(w swap) error {
	if err := d.remove(w.name()); err != nil {
		return err
	}
	return d.sync()
}

func (r *recovery) swapDecided(w swap) bool {
	listed := r.state.find(w.base)
	return !r.checkpointed || listed != nil && swapOf(listed) == w
}

// resolveSwap finishes or undoes a swap that a crash interrupted.
func (r *recovery) resolveSwap() error {
	w, found := r.names.swap()
	if !found {
		return nil
	}
	resolve := r.dir.abandonSwap
	if r.swapDecided(w) {
		resolve = r.dir.finishSwap
	}
	err := r.dir.sync() // The checkpoint that decides must be durable.
	if err == nil {
		err = resolve(w)
	}
	if err == nil {
		r.names, err = r.dir.list()
	}
	return err
}
