package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/replog/replog"
)

const (
	group   = "readers"
	members = 2
)

// read has a group consume the topic to its end, and checks each record against its line.
func (d *demo) read(ctx context.Context) (err error) {
	if err := d.checkCount(ctx); err != nil {
		return err
	}
	consumers := make([]*replog.Consumer, members)
	for i := range consumers {
		consumer, joinErr := d.client.NewConsumer(replog.ConsumerConfig{Group: group, Topics: []string{topic}})
		if joinErr != nil {
			return joinErr
		}
		defer func() { err = errors.Join(err, consumer.Close()) }()
		consumers[i] = consumer
	}
	if err := awaitShares(ctx, consumers); err != nil {
		return err
	}
	counts, err := d.consume(ctx, consumers)
	if err != nil {
		return err
	}
	d.say("Group %q shared the partitions between %d consumers:", group, members)
	for i, consumer := range consumers {
		var numbers []int32
		for _, tp := range consumer.Assignment() {
			numbers = append(numbers, tp.Partition)
		}
		d.say("  member %d read %d from partitions %v", i+1, counts[i], numbers)
	}
	return nil
}

func (d *demo) checkCount(ctx context.Context) error {
	var stored int64
	for partition := range int32(partitions) {
		end, err := d.client.EndOffset(ctx, replog.TopicPartition{Topic: topic, Partition: partition})
		if err != nil {
			return err
		}
		stored += end.At
	}
	if stored != int64(len(d.lines)) {
		return fmt.Errorf("the topic holds %d records for %d lines", stored, len(d.lines))
	}
	return nil
}

// awaitShares is only for show. Without it, the first member might read everything before the
// second had joined.
func awaitShares(ctx context.Context, consumers []*replog.Consumer) error {
	for i := 0; i < len(consumers); {
		if len(consumers[i].Assignment()) == partitions/members {
			i++
			continue
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the group to share out the partitions: %w", ctx.Err())
		case <-time.After(time.Millisecond):
			i = 0
		}
	}
	return nil
}

// consume runs the consumers until every line has come back, and returns how many each has read.
func (d *demo) consume(ctx context.Context, consumers []*replog.Consumer) ([]int, error) {
	complete := errors.New("every line has come back")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	var mu sync.Mutex // Run handles partitions concurrently.
	v, counts := newVerifier(d.lines), make([]int, len(consumers))
	var running sync.WaitGroup
	for i, consumer := range consumers {
		running.Go(func() {
			stop(consumer.Run(ctx, func(_ context.Context, record replog.Record) error {
				mu.Lock()
				defer mu.Unlock()
				counts[i]++
				err := v.check(record)
				if err == nil && v.missing == 0 {
					stop(complete)
				}
				return err
			}))
		})
	}
	running.Wait()
	if err := context.Cause(ctx); !errors.Is(err, complete) {
		return nil, err
	}
	return counts, nil
}
