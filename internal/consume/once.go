package consume

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// Once is a single read of one partition, which leaves no state behind.
type Once struct {
	Router    *route.Router
	Codec     *log.Codec
	Partition replica.TopicPartition
	From      Offset
	// MaxBytes ends the read after the batch that reaches it, as fetched and again as decompressed.
	MaxBytes int
	MaxWait  time.Duration
}

// Read calls each with the records found. It returns where to read next, which a *Jump also sets,
// and the partition's high watermark.
func (o Once) Read(ctx context.Context, each func(*Run)) (next Offset, end int64, err error) {
	leader, result, err := o.fetch(ctx)
	if jump, ok := errors.AsType[*Jump](err); ok {
		return jump.To, result.HighWatermark, err
	}
	if err != nil {
		return o.From, result.HighWatermark, err
	}
	next = o.From
	next.TopicID = leader.Partition.Topic
	s, damage := verify(result.Batches, next)
	if len(s.data) == 0 && damage != nil {
		return o.From, result.HighWatermark, fmt.Errorf("partition %s: %w", o.Partition, damage)
	}
	next, err = o.decode(s, next, each)
	return next, result.HighWatermark, err
}

func (o Once) fetch(ctx context.Context) (leader route.Leader, result replica.FetchResult, err error) {
	until := time.Now().Add(o.MaxWait)
	err = o.Router.AtLeader(ctx, o.Partition, o.MaxWait, func(ctx context.Context, node protocol.Node, l route.Leader) error {
		leader = l
		if err := o.checkTopic(ctx, l); err != nil {
			return err
		}
		results, err := node.Fetch(ctx, replica.FetchRequest{
			Partitions: []replica.FetchPartition{fetchPartition(l, o.From, o.MaxBytes)},
			MaxBytes:   o.MaxBytes, MaxWait: max(time.Until(until), 0),
		})
		if err != nil {
			return err
		}
		result = results[0]
		switch {
		case errors.Is(result.Err, replica.ErrOffsetOutOfRange):
			if gap := gapBefore(o.Partition, l, o.From, &result); gap != nil {
				return gap
			}
			return rangeError(o.Partition, o.From, &result)
		case result.Err == nil && result.Fork != nil:
			return &Jump{Fork, o.Partition, o.From, historyAt(o.From).common(o.From, *result.Fork, result.Start)}
		}
		return result.Err
	})
	return leader, result, err
}

// checkTopic fails unless From is in the leader's topic. It may be the cache that is behind.
func (o Once) checkTopic(ctx context.Context, leader route.Leader) error {
	if o.From.TopicID == (replica.TopicID{}) || o.From.TopicID == leader.Partition.Topic {
		return nil
	}
	t, err := o.Router.Reload(ctx, o.Partition.Topic)
	switch {
	case err != nil:
		return err
	case t.ID == o.From.TopicID:
		return replica.ErrNotLeader
	}
	return &Jump{Recreated, o.Partition, o.From, Offset{TopicID: t.ID}}
}

// decode hands out the records of s. A batch that cannot be read is an error only if it comes
// before any record, so that a caller gets records or an error and never both.
func (o Once) decode(s span, next Offset, each func(*Run)) (Offset, error) {
	run := Run{Partition: o.Partition, TopicID: next.TopicID, Ahead: s.records}
	for bytes, count := 0, 0; len(s.data) > 0 && bytes < o.MaxBytes && count < maxDecoded; {
		batch, rest, _ := log.NextBatch(s.data) // verified
		records, all, err := decode(o.Codec, run.Records[:0], o.Partition, batch, next.At)
		if err != nil && count == 0 {
			return next, err
		}
		if err != nil {
			break
		}
		s.data, count = rest, count+len(records)
		run.Records, run.LeaderEpoch = records, batch.LeaderEpoch()
		run.Ahead = max(min(run.Ahead-batch.Count(), maxDecoded-count), 0)
		each(&run)
		bytes += run.Bytes()
		if next.At, next.LeaderEpoch = batch.NextOffset(), run.LeaderEpoch; !all {
			next.At = records[len(records)-1].Offset + 1
		}
	}
	return next, nil
}
