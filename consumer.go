package replog

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/replog/replog/internal/consume"
)

// Consumer reads committed records, in order within each partition, and follows leaders as they
// change. One goroutine at a time may use Poll or Records. Any goroutine may call the rest, also
// from inside a Records loop, and none of those waits for the network.
type Consumer struct {
	reader                 *consume.Reader
	release                func()
	pollRecords, pollBytes int
	polling                atomic.Bool
}

var errPolling = fmt.Errorf("%w: another Poll or Records loop is running on this consumer: use one at a time", ErrInvalidConfig)

// NewConsumer returns a consumer, which starts fetching at once. It closes with the client.
func (c *Client) NewConsumer(cfg ConsumerConfig) (*Consumer, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	settings := consume.Config{Router: c.router, Codec: c.codec, Logger: c.logger, PrefetchBytes: cfg.PrefetchBytes}
	if !cfg.OutOfRange.nowhere {
		settings.OutOfRange = &cfg.OutOfRange.start
	}
	reader := consume.NewReader(settings)
	release, err := c.adopt(reader)
	if err != nil {
		_ = reader.Close() // never fails
		return nil, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(cfg.Topics))) {
		reader.Follow(name, cfg.Start.start)
	}
	for _, tp := range cfg.Partitions {
		reader.Add(tp, cfg.Start.start)
	}
	return &Consumer{reader: reader, release: release, pollRecords: cfg.MaxPollRecords, pollBytes: cfg.PrefetchBytes}, nil
}

// Poll waits for at least one record, and returns those at hand. It returns records or an error,
// never both, so a Poll that ctx ends has consumed nothing.
//
// Only ErrClosed is final. A *ForkError, *GapError or *TopicRecreatedError comes once, in its place
// among a partition's records, and reading goes on as the type describes. Failures that pass by
// themselves are retried; if one lasts until ctx ends, the error wraps it beside the context's.
func (c *Consumer) Poll(ctx context.Context) ([]Record, error) {
	if c.polling.Swap(true) {
		return nil, errPolling
	}
	defer c.polling.Store(false)
	var run consume.Run
	if err := c.reader.Take(ctx, &run, c.pollRecords); err != nil {
		return nil, readError(err)
	}
	var records []Record
	for bytes := 0; len(run.Records) > 0; {
		room := c.pollRecords - len(records) - len(run.Records)
		records = appendRun(records, &run, min(room, run.Ahead))
		if bytes += run.Bytes(); room == 0 || bytes >= c.pollBytes {
			break
		}
		c.reader.TakeMore(&run, room)
	}
	return records, nil
}

// Records yields records one by one until ctx ends. It ends after any error it yields, which is
// one that Poll could return; to read on, call it again.
//
// The record on which the loop is left is unfinished, and is the next that its partition gives.
// To be done with it, Seek to its Next.
func (c *Consumer) Records(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if c.polling.Swap(true) {
			yield(Record{}, errPolling)
			return
		}
		defer c.polling.Store(false)
		// Deferred so that a panic in the loop's body leaves its record unfinished too.
		unfinished := false
		defer func() {
			if unfinished {
				c.reader.Untake()
			}
		}()
		var run consume.Run
		var record Record
		for {
			// One at a time, so that a Seek or Pause holds from the very next record.
			if err := c.reader.Take(ctx, &run, 1); err != nil {
				yield(Record{}, readError(err))
				return
			}
			record.fill(&run, 0)
			if unfinished = true; !yield(record, nil) {
				return
			}
			unfinished = false
		}
	}
}

// Seek has a partition read from an offset on. No Poll that starts later returns what was fetched
// before. With Topics, it may be called before the partition shows in Assignment.
func (c *Consumer) Seek(tp TopicPartition, to Offset) error {
	if err := checkOffset(tp, to); err != nil {
		return err
	}
	return c.reader.Seek(tp, consume.At(consume.Offset(to)))
}

// SeekToTime is Seek to the first record dated t or later, or to the end if there is none.
func (c *Consumer) SeekToTime(tp TopicPartition, t time.Time) error {
	return c.reader.Seek(tp, consume.AtTime(t.UnixMilli()))
}

// Pause keeps partitions out of every Poll that starts later, until Resume. If one of them is not
// this consumer's, none is paused.
func (c *Consumer) Pause(partitions ...TopicPartition) error {
	return c.reader.SetPaused(partitions, true)
}

// Resume has paused partitions read again from where they stopped.
func (c *Consumer) Resume(partitions ...TopicPartition) error {
	return c.reader.SetPaused(partitions, false)
}

// Assignment returns the partitions being read, sorted, paused ones included. With Topics, those
// are the ones heard of so far.
func (c *Consumer) Assignment() []TopicPartition { return c.reader.Assignment() }

// Close stops fetching, and ends a running Poll with ErrClosed. It waits for no node, and is safe
// to repeat.
func (c *Consumer) Close() error {
	defer c.release()
	return c.reader.Close()
}
