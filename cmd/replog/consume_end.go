package main

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/replog/replog"
)

// span is what is left to read of a partition.
type span struct {
	next, end int64
	topic     replog.TopicID
}

// resumeAt returns where a group with the given offset goes on. One that is of an earlier topic of
// the same name counts for nothing.
func (s span) resumeAt(committed replog.Offset) int64 {
	if committed.TopicID != s.topic && committed.TopicID != (replog.TopicID{}) {
		return 0
	}
	return committed.At
}

func findSpans(ctx context.Context, c connection, partitions []replog.TopicPartition, start place) (map[replog.TopicPartition]span, error) {
	found := make([]span, len(partitions))
	err := c.each(ctx, len(partitions), func(ctx context.Context, i int) error {
		next, end, err := start.find(ctx, c, partitions[i])
		found[i] = span{next.At, end.At, end.TopicID}
		return err
	})
	spans := map[replog.TopicPartition]span{}
	for i, tp := range partitions {
		spans[tp] = found[i]
	}
	return spans, err
}

// finishLine knows when --to-end has been reached. A nil one never is.
type finishLine struct {
	c     connection
	group string
	left  map[replog.TopicPartition]span // only partitions that are not finished
}

func (f *finishLine) reached() bool { return f != nil && len(f.left) == 0 }

func (f *finishLine) advance(tp replog.TopicPartition, next int64) {
	if s, ok := f.left[tp]; ok && next < s.end {
		f.left[tp] = span{next, s.end, s.topic}
	} else {
		delete(f.left, tp)
	}
}

// admit reports whether r is before the line, and if so counts it as read.
func (f *finishLine) admit(r replog.Record) bool {
	if f == nil {
		return true
	}
	s, ok := f.left[partitionOf(r)]
	f.advance(partitionOf(r), r.Offset+1)
	return ok && r.Offset < s.end
}

// outdated reports whether the line was drawn in a topic that has since been replaced.
func (f *finishLine) outdated(e *replog.TopicRecreatedError) bool {
	if f == nil {
		return false
	}
	s, ok := f.left[e.Partition]
	return ok && s.topic != e.NewID
}

// begin starts each partition at the group's offset, if it has one.
func (f *finishLine) begin(ctx context.Context) error {
	committed, err := f.committed(ctx)
	for tp, s := range f.left {
		if offset, ok := committed[tp]; ok && s.resumeAt(offset) <= s.end {
			s.next = s.resumeAt(offset)
		}
		f.advance(tp, s.next)
	}
	return err
}

func (f *finishLine) committed(ctx context.Context) (map[replog.TopicPartition]replog.Offset, error) {
	if f.group == "" {
		return nil, nil
	}
	ctx, cancel := f.c.request(ctx)
	defer cancel()
	return f.c.CommittedOffsets(ctx, f.group)
}

// check is for when no record comes. It finishes the partitions that other members have read, and
// those whose last records compaction, retention or an unclean election has removed. It fails if
// the cluster is gone.
func (f *finishLine) check(ctx context.Context) error {
	if f == nil {
		return nil
	}
	committed, err := f.committed(ctx)
	if err != nil {
		return err
	}
	partitions := slices.Collect(maps.Keys(f.left))
	next := make([]int64, len(partitions))
	err = f.c.each(ctx, len(partitions), func(ctx context.Context, i int) (err error) {
		s := f.left[partitions[i]]
		s.next = max(s.next, s.resumeAt(committed[partitions[i]]))
		next[i], err = f.nextRecord(ctx, partitions[i], s)
		return err
	})
	if err != nil {
		return err
	}
	for i, tp := range partitions {
		f.advance(tp, next[i])
	}
	return nil
}

// nextRecord returns the offset of the first record in s, or else one that is not below its end.
func (f *finishLine) nextRecord(ctx context.Context, tp replog.TopicPartition, s span) (int64, error) {
	for s.next < s.end {
		if end, err := f.c.EndOffset(ctx, tp); err != nil || end.TopicID == s.topic && end.At <= s.next {
			return s.end, err
		}
		found, err := f.c.Fetch(ctx, tp, replog.Offset{At: s.next}, replog.FetchOptions{MaxBytes: 1})
		switch {
		case err != nil && !errors.As(err, new(*replog.GapError)):
			return 0, err
		case len(found.Records) > 0:
			return found.Records[0].Offset, nil
		case found.Next.At <= s.next:
			return s.next, nil // A new leader has yet to learn what is committed.
		}
		s.next = found.Next.At
	}
	return s.next, nil
}
