package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/replog/replog"
)

const placeForms = "earliest, latest, an offset, a time such as 2026-01-31T12:00:00Z, or an age such as 2h"

// place is where in a partition to read from. The zero value is the earliest record.
type place struct {
	latest bool
	time   time.Time
	offset *int64
}

func parsePlace(text string) (place, error) {
	if latest := strings.EqualFold(text, "latest"); latest || strings.EqualFold(text, "earliest") {
		return place{latest: latest}, nil
	}
	if offset, err := parseOffset(text); err == nil {
		return place{offset: &offset}, nil
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return place{time: t}, nil
	}
	if age, err := parseDuration(text); err == nil {
		return place{time: time.Now().Add(-age)}, nil
	}
	return place{}, errors.New("give " + placeForms)
}

// startPoint is for a place that is no offset.
func (p place) startPoint() replog.StartPoint {
	switch {
	case p.latest:
		return replog.Latest()
	case !p.time.IsZero():
		return replog.AtTime(p.time)
	}
	return replog.Earliest()
}

// find looks up the place in a partition, and the partition's end.
func (p place) find(ctx context.Context, c connection, tp replog.TopicPartition) (at, end replog.Offset, err error) {
	if end, err = c.EndOffset(ctx, tp); err != nil || p.latest {
		return end, end, err
	}
	if !p.time.IsZero() {
		at, err = c.OffsetAt(ctx, tp, p.time)
		return at, end, err
	}
	if at, err = c.StartOffset(ctx, tp); err != nil || p.offset == nil {
		return at, end, err
	}
	if *p.offset < at.At || *p.offset > end.At {
		err = fmt.Errorf("%v has no offset %d: choose %d to %d", tp, *p.offset, at.At, end.At)
	}
	return replog.Offset{At: *p.offset}, end, err
}

// partitions returns the chosen partitions of a topic, or all of them if none is chosen.
func (c connection) partitions(ctx context.Context, topic string, chosen []int32) ([]replog.TopicPartition, error) {
	ctx, cancel := c.request(ctx)
	defer cancel()
	info, err := c.DescribeTopic(ctx, topic)
	if err != nil {
		return nil, err
	}
	if len(chosen) == 0 {
		for _, p := range info.Partitions {
			chosen = append(chosen, p.Partition)
		}
	}
	partitions := make([]replog.TopicPartition, len(chosen))
	for i, n := range chosen {
		if int(n) >= len(info.Partitions) {
			return nil, fmt.Errorf("topic %q has no partition %d: choose 0 to %d", topic, n, len(info.Partitions)-1)
		}
		partitions[i] = replog.TopicPartition{Topic: topic, Partition: n}
	}
	return partitions, nil
}
