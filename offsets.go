package replog

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/replica"
)

// StartOffset returns the place before a partition's first record.
func (c *Client) StartOffset(ctx context.Context, tp TopicPartition) (Offset, error) {
	return c.lookUpOffset(ctx, tp, replica.OffsetStart, 0)
}

// EndOffset returns the place after a partition's last committed record.
func (c *Client) EndOffset(ctx context.Context, tp TopicPartition) (Offset, error) {
	return c.lookUpOffset(ctx, tp, replica.OffsetEnd, 0)
}

// OffsetAt returns the place before the first committed record dated t or later, to the
// millisecond. If there is none it returns the partition's end.
func (c *Client) OffsetAt(ctx context.Context, tp TopicPartition, t time.Time) (Offset, error) {
	return c.lookUpOffset(ctx, tp, replica.OffsetAtTime, t.UnixMilli())
}

func (c *Client) lookUpOffset(ctx context.Context, tp TopicPartition, kind replica.OffsetKind, unixMilli int64) (Offset, error) {
	if err := checkPartition(tp); err != nil {
		return Offset{}, err
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	var offset Offset
	err := c.router.AtLeader(ctx, tp, 0, func(ctx context.Context, node protocol.Node, leader route.Leader) error {
		found, err := node.Offset(ctx, replica.OffsetRequest{Partition: leader.Partition, LeaderEpoch: leader.Epoch, Kind: kind, UnixMilli: unixMilli})
		if err == nil {
			offset = Offset{At: found.Offset, TopicID: leader.Partition.Topic, LeaderEpoch: found.LastEpoch}
		}
		return err
	})
	return offset, err
}

const (
	defaultFetchBytes = 1 << 20
	maxFetchWait      = time.Minute
)

// FetchOptions bounds a Client.Fetch.
type FetchOptions struct {
	// MaxWait is how long to wait for a record if there is none yet. Default: not at all. At most
	// a minute is waited.
	MaxWait time.Duration
	// MaxBytes is about how much to return. Records come in whole batches, and at least one batch
	// is returned however large it is. Default: 1 MiB.
	MaxBytes int
}

// FetchResult is what Client.Fetch found.
type FetchResult struct {
	Records []Record
	// Next is where to fetch from next. It may have moved even if there are no records.
	Next Offset
	// End is the offset after the partition's last committed record.
	End int64
}

// Fetch returns some of a partition's committed records from an offset on, and keeps no state. To
// read on and on, a Consumer is faster.
//
// With a *ForkError, *GapError or *TopicRecreatedError, the result's Next says where to go on.
func (c *Client) Fetch(ctx context.Context, tp TopicPartition, from Offset, opts FetchOptions) (FetchResult, error) {
	result := FetchResult{Next: from}
	if err := cmp.Or(checkPartition(tp), checkOffset(tp, from)); err != nil {
		return result, err
	}
	if opts.MaxWait < 0 || opts.MaxBytes < 0 {
		return result, fmt.Errorf("%w: MaxWait is %v and MaxBytes %d: neither can be negative", ErrInvalidConfig, opts.MaxWait, opts.MaxBytes)
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	next, end, err := consume.Once{
		Router: c.router, Codec: c.codec, Partition: tp, From: consume.Offset(from),
		MaxBytes: cmp.Or(opts.MaxBytes, defaultFetchBytes), MaxWait: min(opts.MaxWait, maxFetchWait),
	}.Read(ctx, func(run *consume.Run) { result.Records = appendRun(result.Records, run, run.Ahead) })
	result.Next, result.End = Offset(next), end
	return result, readError(err)
}

func checkPartition(tp TopicPartition) error {
	if tp.Partition < 0 {
		return fmt.Errorf("%w: topic %q: partition %d: partitions are numbered from 0", ErrInvalidConfig, tp.Topic, tp.Partition)
	}
	return replica.ValidateTopicName(tp.Topic)
}

func checkOffset(tp TopicPartition, o Offset) error {
	if o.At < 0 || o.LeaderEpoch < 0 {
		return fmt.Errorf("%w: partition %s: offset %d in leader epoch %d: neither can be negative", ErrInvalidConfig, tp, o.At, o.LeaderEpoch)
	}
	return nil
}
