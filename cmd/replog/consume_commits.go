package main

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/replog/replog"
)

const commitInterval = time.Second

// committer commits what has been written out. The consumer's own commits would also cover the
// records that consume polls and drops, past --max-records or --to-end. A nil one does nothing.
type committer struct {
	tried time.Time

	mu       sync.Mutex // The group's callbacks run beside the loop.
	consumer *replog.Consumer
	written  map[replog.TopicPartition]replog.Offset // and not yet committed
}

func newCommitter(cfg *replog.ConsumerConfig) *committer {
	c := &committer{tried: time.Now(), written: map[replog.TopicPartition]replog.Offset{}}
	cfg.ManualCommit = true
	if cfg.Partitions != nil {
		return c
	}
	cfg.OnLost = func(_ context.Context, lost []replog.TopicPartition) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, tp := range lost {
			delete(c.written, tp)
		}
	}
	forget := cfg.OnLost
	cfg.OnRevoked = func(ctx context.Context, revoked []replog.TopicPartition) {
		_ = c.commit(ctx) // If it fails, the next owner gets those records again.
		forget(ctx, revoked)
	}
	return c
}

func (c *committer) attach(consumer *replog.Consumer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.consumer = consumer
}

func (c *committer) add(records []replog.Record) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range records {
		c.written[partitionOf(r)] = r.Next()
	}
}

func (c *committer) commitIfDue(ctx context.Context, timeout time.Duration) {
	if c == nil || time.Since(c.tried) < commitInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = c.commit(ctx) // The offsets stay for the next, and the last one reports.
	c.tried = time.Now()
}

func (c *committer) commit(ctx context.Context) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	consumer, offsets := c.consumer, maps.Clone(c.written)
	c.mu.Unlock()
	if len(offsets) == 0 {
		return nil
	}
	// A partition that has gone to another member is that one's to commit.
	if err := consumer.CommitOffsets(ctx, offsets); err != nil && !errors.Is(err, replog.ErrNotOwner) {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.written, func(tp replog.TopicPartition, at replog.Offset) bool { return offsets[tp] == at })
	return nil
}
